package proof

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
	"github.com/ratchet/ratchet/view"
)

// loans is a second program, with a view and two inboxes that are given the same events.
type loans struct {
	*ratchet.Engine
	view *view.View[lent]

	mu      sync.Mutex
	handled map[string]bool
}

type lent struct {
	Note view.Field[string] `json:"note"`
}

type loan struct {
	ID string `json:"modelId"`
}

func (w *world) startLoans(js jetstream.JetStream) *loans {
	engine, err := ratchet.New(js, ratchet.Config{Name: "loans", Logger: slog.New(slog.NewTextHandler(&w.log, nil))})
	w.must(err)
	l := &loans{Engine: engine, view: view.New[lent](engine, view.Config{Name: "lent", Stream: "LOANS"}), handled: map[string]bool{}}
	view.OnCreate(l.view, "lent", func(e view.Event[string]) lent { return lent{view.Set(e.Body)} })
	declare := func(name string) *inbox.Inbox[loan] {
		return inbox.New(engine, inbox.Config[loan]{
			Name: name, ID: func(e loan) string { return e.ID },
			Handle: func(_ context.Context, _ *inbox.Run, e loan) error {
				l.mu.Lock()
				defer l.mu.Unlock()
				l.handled[name+e.ID] = true
				return nil
			},
		})
	}
	declare("consumed").Consume("LOANS")
	declare("subscribed").Subscribe("announced", "loans")
	ratchettest.Run(w.t, engine.Run)
	ratchettest.Eventually(w.t, engine.Ready)
	return l
}

// lend publishes events and waits until the view and the inboxes have them all.
func (w *world) lend(l *loans, note string, ids ...string) {
	w.t.Helper()
	var events []*nats.Msg
	for _, id := range ids {
		event := fmt.Appendf(nil, `{"eventId":%q,"modelId":%[1]q,"type":"lent","version":1,"body":%q}`, id, note)
		events = append(events, &nats.Msg{Subject: "loans", Data: event})
		w.must(w.js.Conn().Publish("announced", event))
	}
	w.write(events...)
	for _, id := range ids {
		ratchettest.Eventually(w.t, func() error {
			model, err := l.view.Get(w.t.Context(), id)
			l.mu.Lock()
			defer l.mu.Unlock()
			if err != nil || model.Data.Note.Value() != note || !l.handled["consumed"+id] || !l.handled["subscribed"+id] {
				return fmt.Errorf("%s has not arrived everywhere: %d are handled, and the errors are %s", id, len(l.handled), fmt.Sprint(err, l.Ready()))
			}
			return nil
		})
	}
}

func TestMirrorsOfOurStreamsLoseNothing(t *testing.T) {
	w := newWorld(t)
	w.server.Stream("LOANS", "loans")
	l := w.startLoans(w.server.Connect())
	w.awaitReady(w.start())
	for _, name := range []string{"RATCHET_INBOX_loans", "RATCHET_STATE_loans", "RATCHET_JOBS_loans", stateStream, sourceStream} {
		// The second never gets a message, and so is as far behind as a mirror can be.
		for suffix, start := range map[string]uint64{"_BACKUP": 0, "_BEHIND": 1 << 40} {
			if !strings.Contains(name, "JOBS") || start > 0 { // a mirror would take the jobs of a work queue
				_, err := w.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: name + suffix, Mirror: &jetstream.StreamSource{Name: name, OptStartSeq: start}})
				w.must(err)
			}
		}
	}
	w.lend(l, "note", series("l", 1500)...)
	for _, private := range []bool{false, true, false, true} {
		w.putShelf("s", shelf{Private: private})
		w.putBooks(book{Shelf: "s", Note: "secret"}, series("b", 100)...)
		w.remove("book.b7", "DEL")
		w.drain()
	}
	w.neverBackwards()
}

func TestAMirroredBucketIsFollowed(t *testing.T) {
	w := newWorld(t)
	w.putBooks(book{Shelf: "s", Note: "secret"}, series("b", 50)...)
	_, err := w.js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "copy", History: 5, Mirror: &jetstream.StreamSource{Name: sourceBucket}})
	w.must(err)
	mirrored := func(cfg *ratchet.Config) { cfg.Bucket = "copy" }
	w.awaitReady(w.start(mirrored))
	w.awaitReady(w.start(mirrored))
	w.putShelf("s", shelf{})
	w.converge()
	w.putShelf("s", shelf{Private: true})
	w.remove("book.b7", "DEL")
	w.converge()
}

func TestThroughALeafNode(t *testing.T) {
	t.Parallel()
	hub, leaf := ratchettest.NewLeaf(t)
	w := newWorldOn(t, hub, leaf, 20)
	hub.Stream("LOANS", "loans")
	const large = 800 << 10
	engine := w.start()
	w.putShelf("s", shelf{})
	w.write(revision("shelf.s", fmt.Appendf(nil, `{"edition":%d,"padding":%q}`, w.edition, strings.Repeat("x", large))))
	w.putBooks(book{Shelf: "s"}, series("b", 20)...)
	w.lend(w.startLoans(leaf.Connect()), strings.Repeat("x", 768<<10-100), "large") // the most that an inbox takes
	w.drain()

	const waiting = 2500 // with such IDs, their list is above max_payload
	w.putBooks(book{Shelf: "missing"}, series(strings.Repeat("w", 450), waiting)...)
	w.drain()
	api := ops.New(engine.Engine)
	ratchettest.Eventually(t, func() error {
		status, err := api.Status(t.Context())
		if err == nil && status.Waiting.Total != waiting {
			err = fmt.Errorf("%d records wait", status.Waiting.Total)
		}
		return err
	})
	page, err := api.WaitingRecords(t.Context(), ops.Query{})
	if err != nil || page.Total != waiting {
		t.Errorf("%d are listed: %v", page.Total, err)
	}
	w.putShelf("missing", shelf{})
	w.drain()
}

// limited is an account that demands a size of every stream.
type limited struct {
	*ratchettest.Server
	t *testing.T
}

func (l limited) Bucket(name string, history uint8) jetstream.KeyValue {
	kv, err := l.Connect().CreateKeyValue(l.t.Context(), jetstream.KeyValueConfig{Bucket: name, History: history, MaxBytes: 4 << 20})
	if err != nil {
		l.t.Fatal(err)
	}
	return kv
}

func TestWithinTheLimitsOfAServerAndAnAccount(t *testing.T) {
	t.Parallel()
	streamLimit := "disk_max_stream_bytes: 20MB"
	if os.Getenv("RATCHET_TEST_NATS_SERVER") != "" {
		streamLimit = "" // NATS 2.11.5 holds the whole account to it
	}
	server := ratchettest.NewServer(t, ratchettest.JetStreamConfig("limits {max_request_batch: 16, max_ack_pending: 300}"), ratchettest.ServerConfig(`
		accounts {APP {users: [{user: app}], jetstream {max_file: 400MB, max_bytes_required: true, max_ack_pending: 100, `+streamLimit+`}}}
		no_auth_user: app`))
	w := newWorldOn(t, limited{server, t}, server, 20)
	w.putShelf("s", shelf{})
	w.putBooks(book{Shelf: "s"}, series("b", 600)...)
	engine := w.start()
	w.drain()
	w.putShelf("s", shelf{Private: true})
	w.drain()
	w.awaitReady(engine)

	_, err := w.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "LOANS", Subjects: []string{"loans"}, MaxBytes: 20 << 20})
	w.must(err)
	l := w.startLoans(server.Connect())
	w.lend(l, "note", series("l", 600)...)
	w.lend(l, strings.Repeat("x", 500_000), series("large", 35)...) // more than the view's bucket was made for
}

func TestPullsOrAcksThatKeepFailingMakeAnInstanceUnready(t *testing.T) {
	t.Parallel()
	for denied, config := range map[string]string{
		"$JS.API.CONSUMER.MSG.NEXT." + sourceStream + "." + program: "",
		"$JS.ACK." + sourceStream + "." + program + ".>":            "",
		"$JS.ACK._.>": "feature_flags {js_ack_fc_v2: true}",
	} {
		t.Run(denied, func(t *testing.T) {
			if config != "" && os.Getenv("RATCHET_TEST_NATS_SERVER") != "" {
				t.Skip("js_ack_fc_v2 needs the embedded server's version")
			}
			w := newWorld(t, ratchettest.ServerConfig(config+fmt.Sprintf(`
				authorization {users: [{user: admin}, {user: app, password: app, permissions {publish {deny: [%q]}}}]}
				no_auth_user: admin`, denied)))
			w.putBooks(book{}, "b")
			engine := w.startOn(w.server.Connect(nats.UserInfo("app", "app")))
			ratchettest.Eventually(t, func() error {
				if err := engine.Ready(); err == nil || !strings.Contains(err.Error(), "may publish to "+strings.TrimSuffix(denied, ">")) {
					return errors.Join(errors.New("the instance does not say what to allow"), err)
				}
				return nil
			})
		})
	}
}

func TestAnInstanceIsReadyAgainOnceItsAcksArrive(t *testing.T) {
	w := newWorld(t)
	engine := w.start()
	acks := engine.Hold(ratchettest.Published("$JS.ACK."))
	w.putBooks(book{}, "b")
	ratchettest.Until(t, "Ready says why", func() bool { return strings.Contains(fmt.Sprint(engine.Ready()), "acknowledgements do not reach") })
	acks.Release()
	w.awaitReady(engine)
	w.drain()
}
