package openfga

import (
	"cmp"
	"context"
	"errors"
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
	// limit is how many tuples the server is thought to take in one request.
	limit atomic.Int64
}

func newWriter(reader *Reader) *writer {
	w := &writer{Reader: reader}
	w.limit.Store(defaultMaxTuples)
	return w
}

// errRepeated is for a write that worked, but whose first try may yet be applied, after a later change.
// As an error it puts the record in doubt, so that the engine sends it again when that can no longer happen.
var errRepeated = errors.New("the client had to repeat a write to OpenFGA")

// write sends edits as one request, and sets the outcome of each that fails.
func (b *batch) write(ctx context.Context, edits []edit) {
	if len(edits) == 0 {
		return
	}
	request := requestOf(edits)
	repeated, err := b.request(ctx, request)
	switch cause := faultOf(err); {
	case repeated:
		err = cmp.Or(err, errRepeated)
	case err == nil:
		return
	case cause == faultOfStore:
	case cause == faultOfSize:
		b.shrink(len(request.Deletes) + len(request.Writes))
	case len(edits) > 1:
		// One object fails the whole request, and the error does not always say which.
		b.write(ctx, edits[:len(edits)/2])
		b.write(ctx, edits[len(edits)/2:])
		return
	case cause == faultOfTuple && len(edits[0].writes) > 0:
		edits[0].invalid = edits[0].refusal()
		b.refuse(ctx, edits[0])
		return
	}
	for _, e := range edits {
		*e.outcome = err
	}
}

func (b *batch) writeInSteps(ctx context.Context, e edit) {
	for _, step := range e.steps(b.maxTuples) {
		if b.write(ctx, []edit{step}); *e.outcome != nil {
			return
		}
	}
}

// refuse makes e's record a dead letter once its deletes are made: an invalid tuple must not keep a revoked one alive.
func (b *batch) refuse(ctx context.Context, e edit) {
	e.writes = nil
	if b.writeInSteps(ctx, e); *e.outcome == nil {
		*e.outcome = ratchet.Permanent(e.invalid)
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
	if half := int64(max(refused/2, 1)); half < w.limit.Load() {
		w.limit.Store(half)
	}
}
