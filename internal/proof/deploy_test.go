package proof

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ratchettest"
)

// release is one version of a small program, whose messages say what its builder did.
type release struct {
	t      *testing.T
	server *ratchettest.Server
	bucket jetstream.KeyValue
	sink   *ratchettest.Sink
}

func newRelease(t *testing.T) release {
	t.Helper()
	t.Parallel()
	server := ratchettest.NewServer(t)
	return release{t, server, server.Bucket("shop", 5), ratchettest.NewSink(t, server.Connect().Conn(), "out.>")}
}

func (r release) start(bucket string, types ...string) (engine *ratchet.Engine, stop func()) {
	engine, err := ratchet.New(r.server.Connect(), ratchet.Config{Name: "shop", Bucket: bucket, Lease: shortLease, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		r.t.Fatal(err)
	}
	sink := ratchet.NewRequestSink(engine, "out", ratchettest.Confirm)
	for _, name := range types {
		send := func(b *ratchet.Builder) error {
			b.Send(sink, ratchet.Message{
				Subject: "out." + name,
				Data:    fmt.Appendf(nil, "%s created=%t deleted=%t #%d", b.ID(), b.Created(), b.Deleted(), b.Incarnation()),
			})
			return nil
		}
		ratchet.Sync(engine, ratchet.Entity[struct{}]{
			Name: name, Prefix: name + ".", Remove: send,
			Build: func(_ context.Context, b *ratchet.Builder, _ struct{}) error { return send(b) },
		})
	}
	return engine, ratchettest.Run(r.t, engine.Run)
}

func (r release) put(key string) {
	if _, err := r.bucket.PutString(r.t.Context(), key, "{}"); err != nil {
		r.t.Fatal(err)
	}
}

func (r release) await(text string) {
	r.t.Helper()
	ratchettest.Until(r.t, text, func() bool {
		return slices.ContainsFunc(r.sink.Applied(), func(m ratchettest.Message) bool { return strings.HasPrefix(string(m.Data), text) })
	})
}

func TestAnOldInstanceThatRestartsInARolloutDoesNotStopANewType(t *testing.T) {
	r := newRelease(t)
	r.start("shop", "order", "customer")
	r.put("customer.early")
	r.await("early")
	old, stop := r.start("shop", "order")
	ratchettest.Eventually(t, old.Ready)
	r.put("customer.during")
	r.await("during")
	stop()
	r.put("customer.after")
	r.await("after")
}

func TestAProgramOfTheSameNameOnAnotherBucketStaysUnready(t *testing.T) {
	r := newRelease(t)
	first, _ := r.start("shop", "order")
	ratchettest.Eventually(t, first.Ready)
	r.server.Bucket("other", 1)
	second, _ := r.start("other", "order")
	ratchettest.Until(t, "the second says why", func() bool {
		return strings.Contains(fmt.Sprint(second.Ready()), "syncs another bucket")
	})
	r.put("order.o1")
	r.await("o1")
}

func TestIncarnationsDifferWithoutMarkers(t *testing.T) {
	r := newRelease(t)
	r.start("shop", "order")
	r.put("order.o1")
	r.await("o1 created=true deleted=false #0")
	r.put("order.o1")
	r.await("o1 created=false deleted=false #0")
	if err := r.bucket.Delete(t.Context(), "order.o1"); err != nil {
		t.Fatal(err)
	}
	r.await("o1 created=false deleted=true #0")
	r.put("order.o1")
	r.await("o1 created=true deleted=false #1")
}
