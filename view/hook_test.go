package view_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ratchettest"
	"github.com/ratchet/ratchet/view"
)

// index is what a hook keeps in step.
type index struct {
	mu   sync.Mutex
	seen map[string][]string
}

func (x *index) hook(_ context.Context, id string, m *view.Model[account]) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.seen == nil {
		x.seen = map[string][]string{}
	}
	x.seen[id] = append(x.seen[id], describe(m))
	return nil
}

func (x *index) calls(id string) []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Clone(x.seen[id])
}

func (x *index) await(t *testing.T, id, want string) {
	t.Helper()
	ratchettest.Eventually(t, func() error {
		if calls := append([]string{"absent"}, x.calls(id)...); calls[len(calls)-1] != want {
			return fmt.Errorf("the hook saw %s as %q, want %q last", id, calls[1:], want)
		}
		return nil
	})
}

func TestHookHearsOnlyOfWhatReadersSee(t *testing.T) {
	r, x := newRig(t), &index{}
	i := r.instance(view.Config{})
	i.OnChange(x.hook)
	i.run()
	created := event("create", "a", 1, `{"name":"n"}`)
	for _, e := range []view.RawEvent{event("update", "a", 2, `{"balance":2}`), created, created, event("delete", "a", 3, "{}"), event("update", "a", 4, `{"balance":4}`)} {
		r.publish(e)
		r.drained()
	}
	if got := x.calls("a"); !slices.Equal(got, []string{"n@1 2@2", "absent"}) {
		t.Errorf("the hook saw %q", got)
	}
}

func TestHookSurvivesACrashAfterTheWrite(t *testing.T) {
	for _, eventIsGone := range []bool{false, true} {
		t.Run(fmt.Sprint("event is gone: ", eventIsGone), func(t *testing.T) {
			r, x := newRig(t), &index{}
			proxy := r.Proxy()
			doomed, reached := newInstance(t, proxy.Connect(), view.Config{}), make(chan struct{})
			doomed.OnChange(func(ctx context.Context, _ string, _ *view.Model[account]) error {
				proxy.Cut()
				close(reached)
				<-ctx.Done()
				return ctx.Err()
			})
			stop := doomed.run()
			r.publish(event("create", "a", 1, `{"name":"n"}`))
			<-reached
			stop()
			if eventIsGone {
				must(t, r.stream.Purge(t.Context()))
			}

			survivor := r.instance(view.Config{})
			survivor.OnChange(x.hook)
			survivor.run()
			x.await(t, "a", "n@1 0@0")
		})
	}
}

func TestHookRunsAfterAWriteWhoseAnswerWasLost(t *testing.T) {
	r, x := newRig(t), &index{}
	i := r.instance(view.Config{Store: &spy{Store: r.store(), afterSave: func([]string) error { return errors.New("timeout") }}})
	i.OnChange(x.hook)
	i.run()
	r.publish(event("create", "a", 1, `{"name":"n"}`))
	x.await(t, "a", "n@1 0@0")
}

func TestFailingSlowAndPanickingHooksHoldUpNoOthers(t *testing.T) {
	r, x := newRig(t), &index{}
	var cured atomic.Bool
	release := make(chan struct{})
	i := r.instance(view.Config{})
	i.OnChange(func(ctx context.Context, id string, m *view.Model[account]) error {
		switch {
		case id == "slow":
			<-release
		case cured.Load():
		case id == "failing":
			return errors.New("index is down")
		case id == "panicking":
			panic("secret")
		}
		return x.hook(ctx, id, m)
	})
	for _, id := range []string{"slow", "failing", "panicking", "good"} {
		r.publish(event("create", id, 1, `{"name":"n"}`))
	}
	i.run()
	x.await(t, "good", "n@1 0@0")
	r.publish(event("update", "good", 2, `{"balance":2}`), event("update", "failing", 2, `{"balance":2}`))
	x.await(t, "good", "n@1 2@2")
	await(t, i.View, "failing", "n@1 2@2")
	close(release)
	r.drained()

	letter := i.letters(1)[0]
	if letter.ID != "panicking#hook" || strings.Contains(letter.Reason, "secret") {
		t.Errorf("got dead letter %+v", letter)
	}
	cured.Store(true)
	i.replay(letter)
	x.await(t, "failing", "n@1 2@2")
	x.await(t, "panicking", "n@1 0@0")
	i.letters(0)
}

func TestLaterCallClearsTheHooksDeadLetter(t *testing.T) {
	r := newRig(t)
	i := r.instance(view.Config{})
	i.OnChange(func(_ context.Context, _ string, m *view.Model[account]) error {
		if m != nil && m.Data.Name.Value() == "bad" {
			return ratchet.Permanent(errors.New("the index refuses it"))
		}
		return nil
	})
	i.run()
	long := strings.Repeat("é", 200)
	for _, id := range []string{"updated", "deleted", "applied", "still bad", long} {
		r.publish(event("create", id, 1, `{"name":"bad"}`))
	}
	i.letters(5)
	r.publish(event("update", "updated", 2, `{"name":"n"}`), event("update", long, 2, `{"name":"n"}`),
		event("delete", "deleted", 2, `{}`), event("update", "still bad", 2, `{"balance":2}`))
	must(t, i.Apply(t.Context(), event("update", "applied", 2, `{"name":"n"}`)))
	r.drained()
	if letter := i.letters(1)[0]; letter.ID != "still bad#hook" {
		t.Errorf("left %+v", letter)
	}
}

func TestOvertakenFailureLeavesNoDeadLetter(t *testing.T) {
	r, x := newRig(t), &index{}
	rival, i := declare(nil, view.Config{Store: r.store()}), r.instance(view.Config{})
	i.OnChange(func(ctx context.Context, id string, m *view.Model[account]) error {
		if m.Data.Name.Value() == "bad" {
			return ratchet.Permanent(errors.Join(errors.New("refused"), rival.Apply(ctx, event("update", id, 2, `{"name":"n"}`))))
		}
		return x.hook(ctx, id, m)
	})
	i.run()
	r.publish(event("create", "a", 1, `{"name":"bad"}`))
	x.await(t, "a", "n@2 0@0")
	r.drained()
	i.letters(0)
}

func TestInstanceThatWasCutOffTellsTheHookOfNoOldModel(t *testing.T) {
	r, x := newRig(t), &index{}
	written, resume := make(chan struct{}), make(chan struct{})
	proxy := r.Proxy()
	cutOff := newInstance(t, proxy.Connect(), view.Config{Store: &spy{Store: r.store(), afterSave: func([]string) error {
		proxy.Cut()
		close(written)
		<-resume
		return nil
	}}})
	cutOff.OnChange(x.hook)
	stop := cutOff.run()
	term := cutOff.core().Env().Lease.Term()
	r.publish(event("create", "a", 1, `{"name":"old"}`))
	<-written

	survivor := r.instance(view.Config{})
	survivor.OnChange(x.hook)
	survivor.run()
	r.publish(event("update", "a", 2, `{"name":"new"}`))
	x.await(t, "a", "new@2 0@0")
	ratchettest.Until(t, "the lease has lapsed", func() bool { return !term.Holds() })
	before := len(x.calls("a"))
	close(resume)
	stop()
	if late := x.calls("a")[before:]; slices.Contains(late, "old@1 0@0") {
		t.Errorf("after the newer model, the hook saw %q", late)
	}
}
