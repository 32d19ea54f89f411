package proof

import (
	"slices"
	"strings"
	"testing"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestChildrenFirstWaitOutsideTheConsumerAndOutsideMemory(t *testing.T) {
	w := newWorld(t)
	w.putBooks(book{Shelf: "late", Note: "n"}, series("b", 4500)...) // more than the consumer lets be pending
	w.putShelf("unrelated", shelf{})
	first := w.start()
	w.drain()
	first.stop()

	w.start()
	w.putShelf("late", shelf{})
	w.drain()
	w.awaitNotes(notes.Waiting)
}

func TestChildrenFollowTheirParent(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.start()
	w.putShelf("s", shelf{})
	w.putShelf("other", shelf{})
	w.putBooks(book{Shelf: "s", Note: "secret"}, series("b", 30)...)
	w.drain()
	for _, change := range []func(){
		func() { w.putShelf("s", shelf{Private: true}) },
		func() { w.putShelf("s", shelf{}) },
		func() { w.remove("shelf.s", "DEL") },
		func() { w.putShelf("s", shelf{Private: true}) },
		func() { w.putBooks(book{Shelf: "other", Note: "moved"}, "b0", "b1") },
		func() { w.putShelf("s", shelf{Withdrawn: "today"}) },
		func() { w.remove("shelf.other", "PURGE") },
		func() { w.putShelf("s", shelf{}) },
	} {
		change()
		w.drain()
	}
	w.neverBackwards()
}

func TestOnlyWhatIsSharedResendsChildren(t *testing.T) {
	w := newWorld(t)
	w.putShelf("s", shelf{})
	engine := w.start()
	w.drain()
	engine.stop()
	engine = w.start()
	w.putBooks(book{Shelf: "s"}, "b")
	w.drain()
	w.putShelf("s", shelf{})
	w.drain()
	engine.stop()
	if sent := history(w.index, "book.b"); len(sent) != 1 {
		t.Errorf("the book was sent as %q", sent)
	}
}

func TestLateMappings(t *testing.T) {
	w := newWorld(t)
	w.putBooks(book{Publisher: "late"}, series("waits", 500)...)
	w.putBooks(book{Sponsor: "later"}, series("goes", 500)...)
	first := w.start()
	w.drain()
	first.stop()
	if asked := w.directory.Received(); asked > 100 {
		t.Errorf("the directory was asked %d times about two names", asked)
	}

	w.start()
	w.list("late", "later")
	w.drain()
	w.awaitNotes(notes.Waiting)
}

func TestDirectoryOutageDoesNotDropAnOptionalMapping(t *testing.T) {
	w := newWorld(t)
	w.list("sponsor")
	w.directory.SetMode(ratchettest.Failing)
	w.start()
	w.putBooks(book{Sponsor: "sponsor"}, "b")
	ratchettest.Until(t, "the lookup is tried again", func() bool { return w.directory.Received() >= 3 })
	w.directory.SetMode(ratchettest.Healthy)
	w.drain()
	if sent := history(w.index, "book.b"); slices.ContainsFunc(sent, func(d string) bool { return !strings.Contains(d, "SPONSOR") }) {
		t.Errorf("the book was sent as %q", sent)
	}
}
