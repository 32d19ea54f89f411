package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/view"
)

// ofEachKind is how many entities, views and inboxes the program has.
const ofEachKind = 20

// memo is a record, a view's event and an inbox's event in one.
type memo struct {
	EventID string `json:"eventId"`
	ModelID string `json:"modelId"`
	Type    string `json:"type"`
	Version int    `json:"version"`
	Body    string `json:"body"`
}

type memoModel struct {
	Text view.Field[string] `json:"text"`
}

func init() {
	children["many types"] = func(ctx context.Context, args []string) {
		js := newRig().connect(args[0])
		engine := must(ratchet.New(js, ratchet.Config{Name: "bench", Bucket: "memos", Logger: quiet}))
		sink := ratchet.NewRequestSink(engine, "index", func([]byte) error { return nil })
		for i := range ofEachKind {
			n := strconv.Itoa(i)
			ratchet.Sync(engine, ratchet.Entity[memo]{
				Name: "entity" + n, Prefix: "memo" + n + ".", Remove: func(*ratchet.Builder) error { return nil },
				Build: func(_ context.Context, b *ratchet.Builder, m memo) error {
					b.Send(sink, ratchet.Message{Subject: "done", Data: []byte(m.Body)})
					return nil
				},
			})
			models := view.New[memoModel](engine, view.Config{Name: "view" + n, Stream: "MEMOS" + n})
			view.OnCreate(models, "written", func(e view.Event[string]) memoModel { return memoModel{view.Set(e.Body)} })
			inbox.New(engine, inbox.Config[memo]{
				Name: "inbox" + n, ID: func(m memo) string { return m.EventID },
				Handle: func(_ context.Context, run *inbox.Run, m memo) error {
					if _, err := inbox.Step(run, "measure", func() (int, error) { return len(m.Body), nil }); err != nil {
						return err
					}
					return js.Conn().Publish("done", nil)
				},
			}).Consume("MEMOS" + n)
		}
		check(engine.Run(ctx))
	}
}

// manyTypes starts one engine on a backlog for each of its entities, views and inboxes.
func manyTypes(backlog, size int) func(*rig) []figure {
	return func(r *rig) []figure {
		server, n := r.server(), scaled(backlog)
		js := r.connect(server.URL())
		must(js.CreateKeyValue(r.ctx, jetstream.KeyValueConfig{Bucket: "memos"}))
		for i := range ofEachKind {
			must(js.CreateStream(r.ctx, jetstream.StreamConfig{Name: fmt.Sprint("MEMOS", i), Subjects: []string{fmt.Sprint("memos.", i)}}))
			for k := range n {
				data := fmt.Appendf(nil, `{"eventId":%q,"modelId":%[1]q,"type":"written","version":1,"body":"%s"}`, uuid(i, k), strings.Repeat("x", size))
				must(js.PublishAsync(fmt.Sprint("memos.", i), data))
				must(js.PublishAsync(fmt.Sprintf("$KV.memos.memo%d.%s", i, uuid(i, k)), data))
				if k%50 == 49 {
					<-js.PublishAsyncComplete()
				}
			}
		}
		<-js.PublishAsyncComplete()
		var done atomic.Int64
		must(js.Conn().Subscribe("done", func(m *nats.Msg) {
			done.Add(1)
			_ = m.Respond(nil) // only the sink waits for one
		}))

		start := time.Now()
		engine := r.child("many types", server.URL())
		until("the entities and inboxes", func() bool { return done.Load() >= int64(2*ofEachKind*n) })
		for i := range ofEachKind {
			until("the views", func() bool {
				models, err := js.Stream(r.ctx, fmt.Sprint("KV_view_bench_view", i))
				return err == nil && models.CachedInfo().State.Msgs == uint64(n)
			})
		}
		return []figure{{"peak memory", engine.peakMiB(), "MiB"}, {"rate", perSecond(3*ofEachKind*n, time.Since(start)), "/s"}}
	}
}
