package proof

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/wire"
	"github.com/ratchet/ratchet/ratchettest"
)

func (w *world) notes() *notes.Store {
	client := wire.New(w.js.Conn())
	w.t.Cleanup(client.Close)
	return notes.New(store.Own(w.js, client, stateStream, statePrefix))
}

// awaitNotes waits until exactly these keys have a note of the status.
func (w *world) awaitNotes(status notes.Status, keys ...string) {
	w.t.Helper()
	stored := w.notes()
	ratchettest.Eventually(w.t, func() error {
		listed, err := stored.List(w.t.Context(), status)
		var got []string
		for _, note := range listed {
			got = append(got, note.Kind+"."+note.ID)
		}
		if err == nil && !slices.Equal(got, keys) {
			err = fmt.Errorf("%d records are %s (%.200s), want %v", len(got), status, strings.Join(got, " "), keys)
		}
		return err
	})
}

// awaitLetter waits for a book's dead letter to hold these bytes, and returns its reason.
func (w *world) awaitLetter(id string, value []byte) (reason string) {
	w.t.Helper()
	stored, ref := w.notes(), notes.Ref{Status: notes.Dead, Kind: "book", ID: id}
	ratchettest.Until(w.t, "there is a dead letter with the revision's bytes", func() bool {
		body, _, _ := stored.Body(w.t.Context(), ref)
		found, _ := stored.Find(w.t.Context(), ref)
		if len(found) == 1 {
			reason = found[0].Reason
		}
		return len(found) == 1 && bytes.Equal(body, value)
	})
	return reason
}

var malformed = []byte(`{"edition": "confidential"}`)

func TestMalformedRevisionIsADeadLetterAndTheLastGoodOneStays(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.putBooks(book{}, "b")
	w.drain()
	w.write(revision("book.b", malformed))
	w.putBooks(book{}, "next")
	if reason := w.awaitLetter("b", malformed); !strings.Contains(reason, "edition") || strings.Contains(reason, "confidential") {
		t.Errorf("the reason is %q: it should name the field and not the value", reason)
	}
	w.drain()
	if w.log.has("confidential") {
		t.Error("the value is in the log")
	}

	w.write(revision("book.b", nil))
	w.awaitLetter("b", nil)
	w.putBooks(book{Note: "mended"}, "b")
	w.drain()
	w.awaitNotes(notes.Dead)
}

func TestValueThatJustFitsMaxPayload(t *testing.T) {
	const limit = 64 << 10
	w := newWorld(t, ratchettest.MaxPayload(limit))
	w.start()
	value := bytes.Repeat([]byte("["), limit)
	w.write(revision("book.b", value))
	w.putBooks(book{}, "next")
	w.awaitLetter("b", value)
	w.drain()

	// This one is well formed, but its document is longer than it is, and can never be sent.
	value = fmt.Appendf(nil, `{"note":"%s"}`, strings.Repeat("n", limit-len(`{"note":""}`)))
	w.write(revision("book.large", value))
	w.awaitLetter("large", value)
	w.drain()
}

func TestDeletingARecordErasesItsDeadLetter(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.write(revision("book.b", malformed))
	w.awaitLetter("b", malformed)
	w.remove("book.b", "DEL")
	w.awaitNotes(notes.Dead)
	if _, kept, err := w.notes().Body(t.Context(), notes.Ref{Status: notes.Dead, Kind: "book", ID: "b"}); kept || err != nil {
		t.Errorf("its bytes are kept: %t, %v", kept, err)
	}
}

func TestMalformedChildStillFollowsItsParent(t *testing.T) {
	t.Parallel()
	for _, history := range []uint8{1, 20} {
		t.Run(fmt.Sprint("history ", history), func(t *testing.T) {
			t.Parallel()
			server := ratchettest.NewServer(t)
			w := newWorldOn(t, server, server, history)
			w.start()
			w.putShelf("s", shelf{})
			w.putBooks(book{Shelf: "s", Note: "secret"}, "b")
			w.drain()
			w.write(revision("book.b", malformed))
			w.awaitLetter("b", malformed)

			if history == 1 {
				w.forget("book.b") // its last good revision is gone, so it cannot be built without its note
			}
			w.putShelf("s", shelf{Private: true})
			w.drain()
			w.remove("shelf.s", "DEL")
			w.drain()
			w.awaitLetter("b", malformed)
		})
	}
}
