package view_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/ratchettest"
	"github.com/ratchet/ratchet/view"
)

func TestUpdateBeforeCreateIsKeptAndAcknowledged(t *testing.T) {
	r := newRig(t)
	i := r.instance(view.Config{})
	i.run()
	r.publish(event("update", "a", 2, `{"balance":2}`), event("someone-else's", "", 0, "{}"))
	r.drained()
	models, _, err := i.List(t.Context(), "", 0)
	if got := get(t, i.View, "a"); got != "absent" || len(models) > 0 || err != nil {
		t.Errorf("readers see %q and %v, %v", got, models, err)
	}
	explained, err := i.core().Types()[0].Explain(t.Context(), "a")
	if err != nil || explained.State != "waiting" || !slices.Contains(explained.Facts, core.Fact{Name: "field balance", Value: "set at version 2 by event e2"}) {
		t.Errorf("explained as %+v, %v", explained, err)
	}
	r.publish(event("create", "a", 1, `{"name":"n","balance":1}`))
	r.drained()
	await(t, i.View, "a", "n@1 2@2")
	if diff := cmp.Diff(view.Stats{Applied: 1, Waiting: 1, Skipped: 1}, i.Stats()); diff != "" {
		t.Error(diff)
	}
}

func TestEnvelopesAsPeopleWriteThem(t *testing.T) {
	r := newRig(t)
	i := r.instance(view.Config{})
	i.run()
	r.publishText("\uFEFF" + ` {"eventID":17,"Type":"create","modelId":9007199254740993,"version":"9007199254740995","extra":[],"body":{"name":"n"}}` + "\n")
	r.publishText(`{"eventId":"e","type":"create","modelId":"zero","version":0,"createdAt":"2025-03-01T13:00:00+01:00","body":{"name":"n"}}`)
	r.publishText(`{"eventId":"f","type":"update","modelId":"z\u0065ro","version":2.0,"createdAt":null,"body":{"balance":1}}`)
	await(t, i.View, "9007199254740993", "n@9007199254740995 0@0")
	await(t, i.View, "zero", "n@0 1@2")
	if got, _ := i.Get(t.Context(), "zero"); got.CreatedAt != noon {
		t.Errorf("created at %v", got.CreatedAt)
	}
}

func TestBadEventsBecomeDeadLetters(t *testing.T) {
	r := newRig(t)
	i := r.instance(view.Config{MaxModelBytes: 1000})
	view.OnUpdate(i.View, "panic", func(e view.Event[fields]) account { return account{Name: view.Set(*e.Body.Name)} })
	i.run()
	const start = `{"eventId":"e","type":"update","modelId":"a",`
	reasons := map[string]string{
		``: "not a JSON object", `secret`: "not a JSON object", start: "not a JSON object",
		start + `"body":` + strings.Repeat("[", 1<<20-200):                                         "not a JSON object",
		`{"type":"update","modelId":"a","version":2,"body":{}}`:                                    "no event ID",
		`{"eventId":"e","type":"update","version":2,"body":{}}`:                                    "no model ID",
		`{"eventId":"e","modelId":"a","version":2,"body":{}}`:                                      "no type",
		`{"eventId":"e","type":"delete","version":2,"modelId":"` + strings.Repeat("x", 513) + `"}`: "longer than 512",
		`{"eventId":"e","type":"delete","version":2,"modelId":"a\ud800"}`:                          "model ID is not valid",
		`{"eventId":"e","type":"panic","modelId":"a","version":2,"body":{}}`:                       "nil pointer",
		start + `"body":{}}`:                                                           "no version",
		start + `"version":2.5,"body":{}}`:                                             "whole number",
		start + `"version":9223372036854775808,"body":{}}`:                             "whole number",
		start + `"version":-1,"body":{}}`:                                              "negative",
		start + `"version":2,"createdAt":"secret","body":{}}`:                          "RFC 3339",
		start + `"version":2}`:                                                         "no body",
		start + `"version":2,"body":{"balance":"secret"}}`:                             "field balance needs a whole",
		start + `"version":2,"body":{"balance":-1}}`:                                   "balance is negative",
		start + `"version":2,"body":{"name":"` + "\xff" + `"}}`:                        "UTF-8",
		start + `"version":2,"body":{"name":"` + strings.Repeat("secret", 200) + `"}}`: "MaxModelBytes",
	}
	r.publish(event("create", "a", 1, `{"name":"n"}`))
	for text := range reasons {
		r.publishText(text)
		r.publishText(text)
	}
	r.publish(event("update", "a", 3, `{"balance":3}`))
	r.drained()
	await(t, i.View, "a", "n@1 3@3")
	for _, letter := range i.letters(len(reasons)) {
		if want, ok := reasons[string(letter.Body)]; !ok || !strings.Contains(letter.Reason, want) || strings.Contains(letter.Reason, "secret") {
			t.Errorf("%.100s: got reason %q, want %q", letter.Body, letter.Reason, want)
		}
	}
	explained, err := i.core().Types()[0].Explain(t.Context(), "a")
	if text := fmt.Sprint(explained); err != nil || explained.State != "live" || !strings.Contains(text, "balance is negative") {
		t.Errorf("explained as %s, %v", text, err)
	}
}

func TestReplayOfACustomEnvelope(t *testing.T) {
	r := newRig(t)
	var stage atomic.Int32
	i := r.instance(view.Config{Subjects: []string{"events.ours.*"}, Envelope: func(m view.Message) (view.RawEvent, error) {
		if stage.Load() == 0 {
			panic("a bug")
		}
		version, err := strconv.ParseInt(m.Header.Get("Version"), 10, 64)
		if stage.Load() == 1 {
			err = errors.New("another bug")
		}
		return event("create", strings.TrimPrefix(m.Subject, "events.ours."), version, string(m.Data)), err
	}})
	var hooked atomic.Bool
	i.OnChange(func(context.Context, string, *view.Model[account]) error { hooked.Store(true); return nil })
	i.run()
	r.publishText("on another subject")
	_, err := r.js.PublishMsg(t.Context(), &nats.Msg{Subject: "events.ours.a", Header: nats.Header{"Version": {"4"}}, Data: []byte(`{"name":"n"}`)})
	must(t, err)
	r.drained()

	letter := i.letters(1)[0]
	stage.Store(1)
	i.replay(letter)
	ratchettest.Until(t, "the letter has the new reason", func() bool {
		found, _ := i.core().Notes().Find(t.Context(), letter.Ref)
		return slices.ContainsFunc(found, func(n notes.Note) bool { return n.Reason == "another bug" })
	})
	i.letters(1)
	stage.Store(2)
	i.replay(letter)
	await(t, i.View, "a", "n@4 0@0")
	i.letters(0)
	ratchettest.Until(t, "the hook has run", hooked.Load)
}

func TestIntakePausesWhileTheStoreIsDown(t *testing.T) {
	r := newRig(t)
	elsewhere := ratchettest.NewServer(t)
	store := &spy{Store: (&rig{js: elsewhere.Connect()}).store()}
	var reads atomic.Int64
	store.beforeLoad = func(ids []string) error { reads.Add(int64(len(ids))); return nil }
	i := r.instance(view.Config{Store: store})
	i.run()
	r.publish(event("create", "m0", 1, `{"name":"n"}`))
	r.drained()

	elsewhere.Stop()
	r.publish(event("update", "m0", 2, `{"balance":2}`))
	ratchettest.Until(t, "the store is down", i.core().Dependencies()[0].Down)
	// A paused queue fills its hands, and then takes no more.
	count := i.core().Queue("accounts").MaxHeld + 1000
	for n := range count {
		data, err := json.Marshal(event("create", fmt.Sprint("m", 1+n), 1, `{"name":"n"}`))
		must(t, err)
		_, err = r.js.PublishAsync("events.account", data)
		must(t, err)
		if n%1000 == 999 {
			<-r.js.PublishAsyncComplete()
		}
	}
	probed := reads.Load() + 3
	ratchettest.Until(t, "the store was probed", func() bool { return reads.Load() >= probed })
	if info := r.consumer(); info.NumPending < 500 || info.AckFloor.Stream != 1 || reads.Load() > 500 {
		t.Errorf("%d events are left in the stream and %d acknowledged, after %d reads; want a pause", info.NumPending, info.AckFloor.Stream, reads.Load())
	}

	elsewhere.Start()
	r.drained()
	await(t, i.View, "m0", "n@1 2@2")
	if got := i.Stats().Applied; got != int64(count+2) {
		t.Errorf("applied %d events of %d", got, count+2)
	}
	i.letters(0)
}

func TestOneModelThatFailsHoldsUpNoOthers(t *testing.T) {
	r := newRig(t)
	var cured atomic.Bool
	i := r.instance(view.Config{Store: &spy{Store: r.store(), beforeSave: func(ids []string) error {
		if slices.Contains(ids, "m7") && !cured.Load() {
			return errors.New("row is locked")
		}
		return nil
	}}})
	for n := range 50 {
		r.publish(event("create", fmt.Sprint("m", n), 1, `{"name":"n"}`))
	}
	i.run()
	ratchettest.Until(t, "the others are applied", func() bool { return i.Stats().Applied == 49 })
	if i.core().Dependencies()[0].Down() {
		t.Error("one model paused the view")
	}
	cured.Store(true)
	await(t, i.View, "m7", "n@1 0@0")
}

func TestRebuild(t *testing.T) {
	r := newRig(t)
	r.publish(event("create", "a", 1, `{"name":"n"}`), event("paid", "a", 2, `7`), event("create", "b", 1, `{}`), event("delete", "b", 2, "{}"))
	start := func(rate int64) (*instance, func()) {
		i := r.instance(view.Config{})
		if rate > 0 {
			view.OnUpdate(i.View, "paid", func(e view.Event[int64]) account { return account{Balance: view.Set(e.Body * rate)} })
		}
		return i, i.run()
	}
	i, stop := start(0)
	r.drained()
	await(t, i.View, "a", "n@1 0@0")

	// A new event type, and then a corrected handler.
	for _, rate := range []int64{100, 10} {
		stop()
		i, stop = start(rate)
		must(t, i.Rebuild(t.Context()))
		await(t, i.View, "a", fmt.Sprintf("n@1 %d@2", 7*rate))
		r.drained()
	}

	// A lost store, and a rebuild that is asked for by a process that does not run the view.
	must(t, r.js.DeleteKeyValue(t.Context(), "view_bank_accounts"))
	must(t, r.instance(view.Config{}).Rebuild(t.Context()))
	await(t, i.View, "a", "n@1 70@2")
	r.drained()
	await(t, i.View, "b", "absent")
	if i.Stats().Conflicts > 0 {
		t.Error("a rebuild reported conflicts")
	}
}

func TestRebuildSparesAnInterestStream(t *testing.T) {
	r := newRig(t)
	config := r.stream.CachedInfo().Config
	config.Retention = jetstream.InterestPolicy
	_, err := r.js.UpdateStream(t.Context(), config)
	must(t, err)
	if err := r.instance(view.Config{}).Rebuild(t.Context()); err == nil || !strings.Contains(err.Error(), "nothing to rebuild from") {
		t.Errorf("got %v", err)
	}
}

func TestRebuildReportsItsProgress(t *testing.T) {
	r := newRig(t)
	var stuck atomic.Bool
	i := r.instance(view.Config{Subjects: []string{"events.account"}, Store: &spy{Store: r.store(), beforeLoad: func(ids []string) error {
		if stuck.Load() && slices.Contains(ids, "b") {
			return errors.New("row is locked")
		}
		return nil
	}}})
	activities := i.core().Activities()
	rebuild := activities[slices.IndexFunc(activities, func(a core.Activity) bool { return a.Kind == "rebuild" })]
	reports := func(done, total uint64) {
		t.Helper()
		ratchettest.Eventually(t, func() error {
			// A redelivery counts once more in both.
			got, err := rebuild.Report(t.Context())
			if err == nil && (got.Total-got.Done != total-done || got.Done < done || (got.Summary == "") != (total == 0)) {
				err = fmt.Errorf("reported %+v, want %d of %d", got, done, total)
			}
			return err
		})
	}
	r.publish(event("create", "a", 1, `{}`), event("create", "b", 1, `{}`), event("create", "c", 1, `{}`))
	i.run()
	r.drained()
	reports(0, 0)

	stuck.Store(true)
	_, err := rebuild.Actions[0].Do(t.Context())
	must(t, err)
	reports(2, 3)
	stuck.Store(false)
	reports(0, 0)

	// A backlog of new events is no rebuild.
	stuck.Store(true)
	r.publish(event("update", "b", 2, `{}`))
	ratchettest.Until(t, "the event is held", func() bool { return r.consumer().NumAckPending == 1 })
	reports(0, 0)
}
