package openfga

import (
	"context"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/openfga/go-sdk/client"

	"github.com/ratchet/ratchet"
)

// defaultMaxTuples is how many tuples OpenFGA takes in one request, unless it is set up otherwise.
const defaultMaxTuples = 100

// writer makes objects hold what they should.
type writer struct {
	*Reader
	maxTuples atomic.Int64
}

func newWriter(reader *Reader) *writer {
	w := &writer{Reader: reader}
	w.maxTuples.Store(defaultMaxTuples)
	return w
}

// write sends edits as one request, and sets the outcome of each that is not plainly applied.
func (w *writer) write(ctx context.Context, edits []edit) {
	if len(edits) == 0 {
		return
	}
	request := requestOf(edits)
	repeated, err := w.request(ctx, request)
	cause := faultOf(err)
	switch {
	case repeated && err == nil:
		err = ratchet.ErrQueued // the first try may yet be applied, after a later change
	case repeated || cause == faultOfStore:
	case cause == faultOfSize:
		w.shrink(len(request.Deletes) + len(request.Writes))
	case len(edits) > 1:
		// One object fails the whole request, and the error does not always say which.
		w.write(ctx, edits[:len(edits)/2])
		w.write(ctx, edits[len(edits)/2:])
		return
	case cause == faultOfTuple:
		err = ratchet.Permanent(edits[0].refusal())
	}
	if err != nil {
		for _, e := range edits {
			*e.outcome = err
		}
	}
}

// request also reports whether the client sent it more than once, which it does unasked after a lost reply.
//
// It does not ask OpenFGA to ignore duplicate and missing tuples: a refusal shows that the edit is out of date.
func (w *writer) request(ctx context.Context, request client.ClientWriteRequest) (repeated bool, _ error) {
	var tries atomic.Int32
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { tries.Add(1) }})
	_, err := w.client.Write(ctx).Body(request).Execute()
	return tries.Load() > 1, tidy(err)
}

// shrink has the retries, and all later requests, take half as many tuples as one that was too large.
func (w *writer) shrink(refused int) {
	if half := int64(max(refused/2, 1)); half < w.maxTuples.Load() {
		w.maxTuples.Store(half)
	}
}
