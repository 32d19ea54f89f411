package openfga

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	sdk "github.com/openfga/go-sdk"
	"github.com/openfga/go-sdk/client"

	"github.com/ratchet/ratchet"
)

var notes = Type{Name: "note", Relations: []string{"owner", "viewer"}}

// rig is a sink with no engine, and the requests that it makes of a real store.
type rig struct {
	*realStore
	writer *writer
	// around, if set, is called in place of each write request's round trip.
	around func(send func() (*http.Response, error)) (*http.Response, error)

	mu     sync.Mutex
	reads  int
	writes []sdk.WriteRequest
}

func newRig(store *realStore, config client.ClientConfiguration) *rig {
	r := &rig{realStore: store}
	config.HTTPClient = &http.Client{Transport: r}
	r.writer = newWriter(NewReader(store.connect(config), notes))
	return r
}

func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	send := func() (*http.Response, error) { return http.DefaultTransport.RoundTrip(request) }
	if !strings.HasSuffix(request.URL.Path, "/write") {
		r.mu.Lock()
		r.reads++
		r.mu.Unlock()
		return send()
	}
	body, _ := io.ReadAll(request.Body) // it is in memory
	request.Body = io.NopCloser(bytes.NewReader(body))
	var write sdk.WriteRequest
	if err := json.Unmarshal(body, &write); err != nil {
		return nil, err
	}
	r.mu.Lock()
	r.writes = append(r.writes, write)
	r.mu.Unlock()
	if r.around != nil {
		return r.around(send)
	}
	return send()
}

// send returns the outcomes, and starts the counts of requests anew.
func (r *rig) send(changes ...ratchet.Change) []error {
	r.reads, r.writes = 0, nil
	return r.writer.send(r.Context(), changes)
}

func (r *rig) apply(changes ...ratchet.Change) {
	r.Helper()
	for _, err := range r.send(changes...) {
		must(r.T, err)
	}
}

// requests returns each write request as "-deletes+writes".
func (r *rig) requests() string {
	var sizes []string
	for _, w := range r.writes {
		sizes = append(sizes, fmt.Sprintf("-%d+%d", len(w.GetDeletes().TupleKeys), len(w.GetWrites().TupleKeys)))
	}
	return strings.Join(sizes, " ")
}

func note(id string, tuples ...Tuples) ratchet.Change {
	data, err := encode(tuples)
	if err != nil {
		panic(err)
	}
	return ratchet.Change{Type: "note", ID: id, Messages: []ratchet.Message{{Data: data}}}
}

func removal(id string) ratchet.Change { return ratchet.Change{Type: "note", ID: id, Removed: true} }

func numbered(prefix string, n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprint(prefix, i))
	}
	return texts
}
