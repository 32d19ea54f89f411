package inbox_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/ratchettest"
)

// feed creates the stream ORDERS with these events.
func feed(t *testing.T, js jetstream.JetStream, events ...order) jetstream.Stream {
	t.Helper()
	stream, err := js.CreateOrUpdateStream(t.Context(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}})
	must(t, err)
	for _, event := range events {
		data, err := json.Marshal(event)
		must(t, err)
		_, err = js.Publish(t.Context(), "orders.placed", data)
		must(t, err)
	}
	return stream
}

func awaitAcks(t *testing.T, stream jetstream.Stream, delivered uint64, unacked int) {
	t.Helper()
	ratchettest.Eventually(t, func() error {
		consumer, err := stream.Consumer(t.Context(), "inbox_test_orders_ORDERS")
		if err != nil {
			return err
		}
		if info := consumer.CachedInfo(); info.Delivered.Stream != delivered || info.NumAckPending != unacked {
			return fmt.Errorf("%d are delivered and %d unacknowledged", info.Delivered.Stream, info.NumAckPending)
		}
		return nil
	})
}

func TestAnIDIsWorkedOnOnceFromAnySource(t *testing.T) {
	server := newServer(t)
	js := server.Connect()
	events := orders("o", 300)
	published := ratchettest.Duplicate(1, events[:200])
	stream := feed(t, js, published...)
	var d diary
	var callers sync.WaitGroup
	var in *instance
	for range 3 {
		in = declare(t, server, config{Handle: d.note})
		in.Consume("ORDERS", "orders.placed")
		in.Subscribe("placed", "workers")
		adder := in.run()
		for _, event := range events[100:250] {
			callers.Go(func() { adder.add(event) })
		}
	}
	for _, event := range events[200:] {
		must(t, js.Conn().Publish("placed", fmt.Appendf(nil, `{"id":%q}`, event.ID)))
	}
	callers.Wait()
	in.reach("done", events...)
	in.add(events...)
	awaitAcks(t, stream, uint64(len(published)), 0)
	in.clean()
	for _, event := range events {
		d.expect(t, event.ID+";", "")
	}
}

func TestAMessageIsAcknowledgedOnceStoredAndNoSooner(t *testing.T) {
	server := newServer(t)
	release := make(chan struct{})
	defer close(release)
	in := declare(t, server, config{Concurrency: 1, Handle: func(context.Context, *inbox.Run, order) error {
		<-release
		return nil
	}})
	in.Consume("ORDERS")
	stream := feed(t, server.Connect())
	gate := in.run().proxy.Hold(ratchettest.Published("ratchet.test.inbox."))
	feed(t, server.Connect(), orders("first", 1)...)
	ratchettest.Until(t, "the write is held", func() bool { return gate.Caught() > 0 })
	awaitAcks(t, stream, 1, 1)
	gate.Release()
	feed(t, server.Connect(), orders("o", 500)...)
	awaitAcks(t, stream, 501, 0) // with the handler stuck
}

func TestAMessageThatIsNoEventBecomesADeadLetter(t *testing.T) {
	server := newServer(t)
	js := server.Connect()
	feed(t, js)
	var d diary
	var fixed atomic.Bool
	in := declare(t, server, config{Handle: d.note, Decode: func(data []byte, o *order) error {
		if string(data) == "old format" && fixed.Load() {
			o.ID = "old"
			return nil
		}
		return ratchet.Decode(data, o)
	}})
	in.Consume("ORDERS")
	in.run()
	reasons := map[string]string{
		"old format":                   "not a JSON object",
		`{"note":"no ID"}`:             "needs an ID",
		`{"id":"v","version":"three"}`: "version",
		`{"id":"big","note":"` + strings.Repeat("x", 1<<20-22) + `"}`: "over the limit",
	}
	for message := range reasons {
		_, err := js.Publish(t.Context(), "orders.placed", []byte(message))
		must(t, err)
	}
	feed(t, js, order{ID: "good"})
	in.reach("done", order{ID: "good"})
	letters := in.notes(notes.Dead, len(reasons))
	fixed.Store(true)
	for _, letter := range letters {
		body, _, err := in.core().Notes().Body(t.Context(), letter.Ref)
		if want := reasons[string(body)]; err != nil || want == "" || !strings.Contains(letter.Reason, want) {
			t.Errorf("the letter of %.30q is %+v, %v", body, letter, err)
		}
		in.replay(letter)
	}
	in.reach("done", order{ID: "old"})
	in.notes(notes.Dead, len(reasons)-1)
}

func TestAddRefusesWhatItCannotStore(t *testing.T) {
	var d diary
	in := declare(t, newServer(t), config{Handle: d.note})
	in.run()
	for _, bad := range []order{{}, {ID: strings.Repeat("x", 161)}, {ID: "big", Note: strings.Repeat("x", 800<<10)}} {
		if err := in.Add(t.Context(), order{ID: "beside"}, bad); err == nil {
			t.Errorf("%.20q was accepted", bad.ID)
		}
	}
	odd := []order{{ID: strings.Repeat(".", 160)}, {ID: "*"}, {ID: "> \r\n\x00"}, {ID: "!0"}, {ID: "big", Note: strings.Repeat("x", 700<<10)}}
	in.add(odd...)
	in.reach("done", odd...)
	in.reach("", order{ID: "beside"})
	for _, event := range odd {
		d.expect(t, event.ID+";", "")
	}
}

func TestAnIDIsForgottenAfterTheRetention(t *testing.T) {
	var d diary
	in := start(t, newServer(t), config{Handle: d.note, Retention: time.Second})
	event := order{ID: "o"}
	in.add(event)
	d.await(t, "o;", 1)
	in.reach("", event)
	in.add(event)
	d.await(t, "o;", 2)
}

func TestRunReportsABadDeclaration(t *testing.T) {
	server := newServer(t)
	for _, cfg := range []config{{}, {Handle: new(diary).note, Rate: -1}, {Handle: new(diary).note, Concurrency: -1}} {
		if err := declare(t, server, cfg).engine.Run(t.Context()); err == nil || !strings.Contains(err.Error(), `inbox "orders"`) {
			t.Errorf("Run gives %v", err)
		}
	}
}

func TestAnEntityAddsItsEventBeforeItsMarkerAndDoesNotWaitForTheHandler(t *testing.T) {
	server := newServer(t)
	source, markers := server.Bucket("source", 1), server.Bucket("markers", 1)
	var d diary
	launch := func(handle handler) (*ratchettest.Proxy, func()) {
		proxy := server.Proxy()
		engine, err := ratchet.New(proxy.Connect(), ratchet.Config{
			Name: "test", Bucket: "source", Markers: "markers", Lease: time.Second, Logger: slog.New(slog.DiscardHandler),
		})
		must(t, err)
		orders := inbox.New(engine, config{Name: "orders", ID: func(o order) string { return o.ID }, Handle: handle})
		ratchet.Sync(engine, ratchet.Entity[order]{
			Name: "order", Prefix: "order.", Remove: func(*ratchet.Builder) error { return nil },
			Build: func(_ context.Context, b *ratchet.Builder, o order) error {
				if !b.Created() {
					return nil
				}
				return orders.Send(b, o)
			},
		})
		stop := ratchettest.Run(t, engine.Run)
		ratchettest.Eventually(t, engine.Ready)
		return proxy, stop
	}
	marked := func() error { _, err := markers.Get(t.Context(), "order.o"); return err }

	proxy, stop := launch(d.note)
	gate := proxy.Hold(ratchettest.Published("ratchet.test.inbox."))
	_, err := source.PutString(t.Context(), "order.o", `{"id":"o"}`)
	must(t, err)
	ratchettest.Until(t, "the event's write is held", func() bool { return gate.Caught() > 0 })
	proxy.Cut()
	stop()
	if marked() == nil {
		t.Fatal("the marker was written before the event")
	}

	launch(func(ctx context.Context, run *inbox.Run, o order) error {
		for marked() != nil && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond) // goes on only after the sync has
		}
		return d.note(ctx, run, o)
	})
	d.await(t, "o;", 1)
}
