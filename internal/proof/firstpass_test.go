package proof

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/ratchettest"
)

// disturbFirstPass makes pulls that the server cannot serve, because the next message is over their byte limit.
// Each one costs a DeliverLastPerSubject consumer a key.
func (w *world) disturbFirstPass(pulls int) {
	w.t.Helper()
	for range pulls {
		reply, err := w.js.Conn().Request("$JS.API.CONSUMER.MSG.NEXT."+sourceStream+"."+program, []byte(`{"batch":1,"max_bytes":1,"expires":1000000000}`), time.Minute)
		w.must(err)
		if reply.Header.Get("Status") == "" {
			w.t.Fatal("the pull was served")
		}
	}
}

func (w *world) twoEditions(n int, note string) {
	w.t.Helper()
	w.putBooks(book{}, series("b", n)...)
	w.putBooks(book{Note: note}, series("b", n)...)
}

// This is the server's fault on its own, with no engine. If it fails, the server has been mended.
func TestServerSkipsKeysInADisturbedFirstPass(t *testing.T) {
	w := newWorld(t)
	w.twoEditions(100, "")
	consumer := w.oldConsumer()
	w.disturbFirstPass(10)

	w.putBooks(book{}, "last")
	delivered := map[string]bool{}
	for !delivered[revision("book.last", nil).Subject] {
		event, err := consumer.Next(jetstream.FetchMaxWait(time.Minute))
		w.must(err)
		w.must(event.Ack())
		delivered[event.Subject()] = true
	}
	t.Logf("the server delivered %d of 101 keys", len(delivered))
	if len(delivered) == 101 {
		t.Error("no key was skipped")
	}
}

func TestKeysSkippedInTheFirstPassAreFound(t *testing.T) {
	t.Parallel()
	t.Run("in a consumer that the old service made", func(t *testing.T) {
		w := newWorld(t)
		w.twoEditions(100, "")
		w.oldConsumer()
		w.disturbFirstPass(10)
		w.start()
		w.drain()
	})
	t.Run("after the instance that made it died", func(t *testing.T) {
		w := newWorld(t)
		w.twoEditions(100, "")
		proxy := w.server.Proxy()
		pulls := proxy.Hold(ratchettest.Published("$JS.API.CONSUMER.MSG.NEXT." + sourceStream))
		first := w.startBehind(proxy, withShortLease)
		w.awaitCaught("it is about to pull", pulls)
		first.kill()
		w.disturbFirstPass(10)
		w.start(withShortLease)
		w.drain()
	})
	t.Run("when another client disturbs it unseen", func(t *testing.T) {
		w := newWorld(t)
		w.twoEditions(100, "")
		proxy := w.server.Proxy()
		pulls := proxy.Hold(ratchettest.Published("$JS.API.CONSUMER.MSG.NEXT." + sourceStream))
		w.startBehind(proxy)
		w.awaitCaught("it is about to pull", pulls)
		w.disturbFirstPass(10)
		pulls.Release()
		w.drain()
	})
	// NATS 2.11 counts an event as unacknowledged for good if its key is purged before it is acknowledged.
	t.Run("with an event in flight whose key is purged", func(t *testing.T) {
		w := newWorld(t)
		w.twoEditions(100, "")
		proxy := w.server.Proxy()
		pulls := proxy.Hold(ratchettest.Published("$JS.API.CONSUMER.MSG.NEXT." + sourceStream))
		w.startBehind(proxy, withShortLease)
		w.awaitCaught("it is about to pull", pulls)
		consumer, err := w.js.Consumer(t.Context(), sourceStream, program)
		w.must(err)
		event, err := consumer.Next(jetstream.FetchMaxWait(time.Minute))
		w.must(err)
		w.must(event.DoubleAck(t.Context())) // the server tidies up only while nothing is acknowledged
		event, err = consumer.Next(jetstream.FetchMaxWait(time.Minute))
		w.must(err)
		w.remove(strings.TrimPrefix(event.Subject(), revision("", nil).Subject), "PURGE")
		w.disturbFirstPass(10)
		pulls.Release()
		w.drain()
	})
	t.Run("when large records reach its own byte limit", func(t *testing.T) {
		w := newWorld(t)
		w.putBooks(book{}, series("b", 24)...)
		w.putShelf("s", shelf{Private: true}) // so that the notes are not sent
		w.putBooks(book{Shelf: "s", Note: strings.Repeat("n", 800<<10)}, series("b", 24)...)
		w.start()
		w.drain()
	})
}
