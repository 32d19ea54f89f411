package view_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/ratchettest"
	"github.com/ratchet/ratchet/view"
	"github.com/ratchet/ratchet/view/natskv"
	"github.com/ratchet/ratchet/view/storage"
)

var (
	quiet = slog.New(slog.DiscardHandler)
	noon  = time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)
)

type account struct {
	Name    view.Field[string] `json:"name"`
	Balance view.Field[int64]  `json:"balance"`
}

type fields struct {
	Name    *string `json:"name"`
	Balance *int64  `json:"balance"`
}

func (f fields) Validate() error {
	if f.Balance != nil && *f.Balance < 0 {
		return errors.New("balance is negative")
	}
	return nil
}

func setFields(e view.Event[fields]) (a account) {
	if e.Body.Name != nil {
		a.Name = view.Set(*e.Body.Name)
	}
	if e.Body.Balance != nil {
		a.Balance = view.Set(*e.Body.Balance)
	}
	return a
}

func declare(engine *ratchet.Engine, config view.Config) *view.View[account] {
	config.Name = "accounts"
	v := view.New[account](engine, config)
	view.OnCreate(v, "create", setFields)
	view.OnUpdate(v, "update", setFields)
	view.OnDelete(v, "delete")
	return v
}

func event(eventType, modelID string, version int64, body string) view.RawEvent {
	return view.RawEvent{
		ID: fmt.Sprint("e", version), Type: eventType, ModelID: modelID, Version: version,
		Time: noon.Add(time.Duration(version) * time.Second), Body: json.RawMessage(body),
	}
}

// describe puts a model in a form that is easy to compare.
func describe(m *view.Model[account]) string {
	if m == nil {
		return "absent"
	}
	return fmt.Sprintf("%s@%d %d@%d", m.Data.Name.Value(), m.Data.Name.Version(), m.Data.Balance.Value(), m.Data.Balance.Version())
}

func get(t *testing.T, v *view.View[account], id string) string {
	t.Helper()
	m, err := v.Get(t.Context(), id)
	if errors.Is(err, ratchet.ErrNotFound) {
		return describe(nil)
	} else if err != nil {
		return err.Error()
	}
	return describe(&m)
}

func await(t *testing.T, v *view.View[account], id, want string) {
	t.Helper()
	ratchettest.Eventually(t, func() error {
		if got := get(t, v, id); got != want {
			return fmt.Errorf("%s is %q, want %q", id, got, want)
		}
		return nil
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a server with a stream of events.
type rig struct {
	*ratchettest.Server
	t      *testing.T
	js     jetstream.JetStream
	stream jetstream.Stream
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return newSerialRig(t)
}

func newSerialRig(t *testing.T) *rig {
	r := &rig{Server: ratchettest.NewServer(t), t: t}
	r.js = r.Connect()
	r.stream = r.Stream("EVENTS", "events.>")
	return r
}

func (r *rig) store() *natskv.Store {
	return natskv.New(r.js, natskv.Config{Bucket: "view_bank_accounts"})
}

// instance is one process of a program with a view.
type instance struct {
	*view.View[account]
	t      *testing.T
	engine *ratchet.Engine
}

func newInstance(t *testing.T, js jetstream.JetStream, config view.Config) *instance {
	engine, err := ratchet.New(js, ratchet.Config{Name: "bank", Logger: quiet, Lease: 2 * time.Second})
	must(t, err)
	config.Stream = "EVENTS"
	return &instance{declare(engine, config), t, engine}
}

func (r *rig) instance(config view.Config) *instance { return newInstance(r.t, r.Connect(), config) }

func (i *instance) run() (stop func()) {
	stop = ratchettest.Run(i.t, i.engine.Run)
	ratchettest.Eventually(i.t, i.engine.Ready)
	return stop
}

func (i *instance) core() *core.Engine { return core.Of(i.engine) }

// letters waits until there are n dead letters, and returns them with their bytes.
func (i *instance) letters(n int) (letters []notes.Note) {
	i.t.Helper()
	ctx, kept := i.t.Context(), i.core().Notes()
	ratchettest.Eventually(i.t, func() error {
		listed, err := kept.List(ctx, notes.Dead)
		if err == nil {
			letters, err = kept.Read(ctx, listed...)
		}
		if err == nil && len(letters) != n {
			err = fmt.Errorf("got dead letters %+v, want %d", letters, n)
		}
		return err
	})
	for n, letter := range letters {
		body, _, err := kept.Body(ctx, letter.Ref)
		must(i.t, err)
		letters[n].Body = body
	}
	return letters
}

func (i *instance) replay(letter notes.Note) {
	must(i.t, i.core().Queue(letter.Queue).Enqueue(i.t.Context(), 0, queue.Request{Key: letter.Key, Reason: queue.Replay}))
}

func (r *rig) publish(events ...view.RawEvent) {
	r.t.Helper()
	for _, e := range events {
		data, err := json.Marshal(e)
		must(r.t, err)
		r.publishText(string(data))
	}
}

func (r *rig) publishText(text string) {
	r.t.Helper()
	_, err := r.js.Publish(r.t.Context(), "events.account", []byte(text))
	must(r.t, err)
}

func (r *rig) consumer() *jetstream.ConsumerInfo {
	consumer, err := r.stream.Consumer(r.t.Context(), "view_bank_accounts")
	must(r.t, err)
	return consumer.CachedInfo()
}

// drained waits until every event is acknowledged.
func (r *rig) drained() {
	r.t.Helper()
	ratchettest.Until(r.t, "every event is acknowledged", func() bool {
		// A consumer learns of a message some time after its publisher has the answer.
		info, last := r.consumer(), uint64(0)
		filter := ">"
		if len(info.Config.FilterSubjects) > 0 {
			filter = info.Config.FilterSubjects[0]
		}
		if message, err := r.stream.GetLastMsgForSubject(r.t.Context(), filter); err == nil {
			last = message.Sequence
		}
		return info.Delivered.Stream >= last && info.NumPending == 0 && info.NumAckPending == 0
	})
}

// spy is a real store with a test's hands on it.
type spy struct {
	storage.Store
	beforeLoad, beforeSave, afterSave func(ids []string) error
	saved                             atomic.Int64
}

func (s *spy) Load(ctx context.Context, ids []string) ([]storage.Record, error) {
	if err := call(s.beforeLoad, ids); err != nil {
		return nil, err
	}
	return s.Store.Load(ctx, ids)
}

func (s *spy) Save(ctx context.Context, records []storage.Record) ([]storage.Result, error) {
	var ids []string
	for _, record := range records {
		ids = append(ids, record.ID)
	}
	if err := call(s.beforeSave, ids); err != nil {
		return nil, err
	}
	s.saved.Add(int64(len(records)))
	results, err := s.Store.Save(ctx, records)
	return results, errors.Join(err, call(s.afterSave, ids))
}

func call(f func([]string) error, ids []string) error {
	if f == nil {
		return nil
	}
	return f(ids)
}
