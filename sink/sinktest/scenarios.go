package sinktest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

// lateValue marks the request that is kept back.
const lateValue = "keptback"

func lifecycle(w *world) {
	w.put("note.a", "first")
	w.start()
	w.put("task.a", "sameid")
	w.put("note.b", "second")
	w.put("note.c", "third")
	w.converge()

	w.put("note.a", "edited")
	w.remove("note.b")
	w.put("note.c", unsent)
	w.remove("note.neverwritten")
	w.converge()

	w.remove("note.a")
	w.put("note.b", "second")
	w.put("note.c", "back")
	w.finish()
}

// await finds a sink that confirms a change before the store has it.
func await(w *world) {
	w.start()
	caller := w.declare(w.nats.Connect(), w.store.Addr)
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	for _, value := range []string{"first", "second", "second", unsent, "third"} {
		must(w.T, caller.Await(ctx, "note.a", w.put("note.a", value)))
		must(w.T, w.holds("note.a", w.want["note.a"]))
	}
}

func refusal(w *world) {
	if w.store.Refused == "" {
		w.Skip("Store.Refused is not set")
	}
	w.churn(0)
	w.put("note.bad", w.store.Refused)
	w.put("note.after", "good")
	w.start()
	w.converge()

	api := w.operate()
	deadLetters := func(want ...string) (letters []ops.Note) {
		ratchettest.Eventually(w.T, func() error {
			page, err := api.DeadLetters(w.Context(), ops.Query{})
			letters = page.Items
			if err == nil && !slices.EqualFunc(letters, want, func(n ops.Note, key string) bool { return n.Key == key }) {
				err = fmt.Errorf("the dead letters are %v, want those of %v", letters, want)
			}
			return err
		})
		return letters
	}
	ratchettest.Eventually(w.T, func() error {
		explained, err := api.Explain(w.Context(), "note.after")
		if err == nil && explained.State != ops.Live {
			err = fmt.Errorf("a record that the store holds is explained as %s", explained.State)
		}
		return err
	})
	if reason := deadLetters("note.bad")[0].Reason; strings.Contains(reason, w.store.Refused) {
		w.Errorf("a dead letter's reason quotes the record: %s", reason)
	}
	w.put("note.bad", "cured")
	deadLetters()
	w.finish()
}

func outage(w *world) {
	only := w.start()
	w.churn(0)
	w.converge()
	w.churn(1)
	only.store.setCut(true)
	w.churn(2)
	ratchettest.Until(w.T, "the sink has tried again", func() bool { return only.store.refused.Load() > 5 })
	w.churn(3)
	only.store.setCut(false)
	w.finish()
}

func lostReplies(w *world) {
	only := w.start()
	w.churn(0)
	request := only.store.catch(w.T, lateValue, true)
	request.release()
	w.put("note.unheard", lateValue)
	w.wait("the store's answer", request.answered)
	w.churn(1)
	w.finish()
}

func lateEdit(w *world) { lateRequest(w, func() { w.put("note.a", "newest") }) }

func lateRemoval(w *world) { lateRequest(w, func() { w.remove("note.a") }) }

// lateRequest has a request fail for the client, and reach the store after a newer change.
func lateRequest(w *world, overtake func()) {
	only := w.start()
	w.put("note.a", "first")
	w.converge()
	request := only.store.catch(w.T, lateValue, true)
	w.put("note.a", lateValue)
	w.wait("the request", request.caught)
	overtake()
	w.converge()
	w.land(request)
	w.finish()
}

// land lets a request that was kept back reach the store.
func (w *world) land(request *trap) {
	request.release()
	w.wait("the store's answer", request.answered)
	if w.store.Versioned {
		must(w.T, w.holds("note.a", w.want["note.a"]))
	}
}

func frozenEdit(w *world) { instanceFrozen(w, func() { w.put("note.a", "newest") }) }

func frozenRemoval(w *world) { instanceFrozen(w, func() { w.remove("note.a") }) }

// instanceFrozen stops an instance as it writes, until another has taken over and written something newer.
func instanceFrozen(w *world, overtake func()) {
	frozen := w.start()
	w.put("note.a", "first")
	w.converge()
	request := frozen.store.catch(w.T, lateValue, false)
	w.put("note.a", lateValue)
	w.wait("the request", request.caught)
	frozen.nats.Freeze()

	w.start()
	overtake()
	w.churn(0)
	w.converge()
	w.land(request)
	frozen.nats.Restore()
	w.finish()
}

func instanceKilled(w *world) {
	victim := w.start()
	w.churn(0)
	request := victim.store.catch(w.T, lateValue, false)
	w.put("note.a", lateValue)
	w.churn(1)
	w.wait("the request", request.caught)
	victim.nats.Cut()
	victim.store.setCut(true)
	w.start()
	w.churn(2)
	w.finish()
}

func storeKilled(w *world) {
	if w.store.Kill == nil {
		w.Skip("Store.Kill is not set")
	}
	w.start()
	w.churn(0)
	w.converge()
	w.churn(1)
	restart := w.store.Kill()
	w.churn(2)
	restart()
	w.finish()
}

// repair has a second deployment write to the same store, behind the first one's back.
func repair(w *world) {
	if w.store.SkipVerify {
		w.Skip("Store.SkipVerify is set")
	}
	w.start()
	w.put("note.missing", "first")
	w.put("note.stale", "first")
	w.put("note.right", "first")
	w.finish()

	other := newWorld(w.T, w.store)
	intruder := other.start()
	other.put("note.missing", "other")
	other.put("note.stale", "other")
	other.put("task.stray", "other")
	other.converge()
	other.remove("note.missing")
	other.converge()
	intruder.stop()

	report, err := w.operate().Verify(w.Context(), ops.VerifyOptions{Repair: true, Confirm: func(uint64) bool { return true }})
	must(w.T, err)
	if report.Missing != 1 || report.Stale != 1 || report.Stray != 1 {
		w.Errorf("verify reports %+v, want one missing, one stale and one stray", report)
	}
	w.want["task.stray"] = ""
	w.finish()
}
