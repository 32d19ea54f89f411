package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/ratchettest"
)

// echo ends with the value of the signal "paid" as its result, or with what it caught.
func echo(timeout time.Duration) handler {
	return func(_ context.Context, run *inbox.Run, _ order) error {
		value, err := inbox.Wait[string](run, "paid", timeout)
		if run.Catch(err) {
			return run.SetResult(err.Error())
		} else if err != nil {
			return err
		}
		return run.SetResult(value)
	}
}

func (in *instance) await(id string) inbox.Status {
	in.t.Helper()
	ctx, cancel := context.WithTimeout(in.t.Context(), 2*time.Minute)
	defer cancel()
	status, err := in.Await(ctx, id)
	if err != nil {
		in.t.Fatalf("%s is %+v: %v", id, status, err)
	}
	return status
}

func (in *instance) ends(id string, state inbox.State, result string) {
	in.t.Helper()
	if got := in.await(id); got.State != state || string(got.Result) != result {
		in.t.Errorf("%s ended as %s with %s (%s), want %s with %s", id, got.State, got.Result, got.Reason, state, result)
	}
}

func TestAProcessThatNeverRunsTheEngineDrivesItsEvents(t *testing.T) {
	server := newServer(t)
	ctx, client := t.Context(), declare(t, server, config{})
	if _, err := client.Get(ctx, "o0"); !errors.Is(err, ratchet.ErrNotFound) {
		t.Errorf("Get gives %v", err)
	}
	if err := client.Cancel(ctx, "o0"); !errors.Is(err, ratchet.ErrNotFound) {
		t.Errorf("Cancel gives %v", err)
	}
	events := orders("o", 20)
	must(t, errors.Join(client.Signal(ctx, "o0", "paid", "early"), client.Signal(ctx, "o0", "paid", "again")))
	client.add(events...)
	must(t, client.Cancel(ctx, "o1"))
	if status, err := client.Get(ctx, "o2"); err != nil || status.State != inbox.Queued {
		t.Errorf("o2 is %+v, %v", status, err)
	}

	one, two := start(t, server, config{Handle: echo(day)}), start(t, server, config{Handle: echo(day)})
	client.ends("o0", inbox.Done, `"early"`)
	client.ends("o1", inbox.Cancelled, "")
	one.reach("awaiting", events[2:]...)
	status, err := client.Get(ctx, "o2")
	if err != nil || !slices.Equal(status.At, []string{"wait for paid"}) || time.Until(status.Until) < day-time.Hour {
		t.Errorf("o2 is %+v, %v", status, err)
	}
	must(t, client.Cancel(ctx, "o2"))
	client.ends("o2", inbox.Cancelled, `"the event was cancelled"`)
	for _, event := range events[3:] {
		must(t, client.Signal(ctx, event.ID, "paid", event.ID))
		client.ends(event.ID, inbox.Done, `"`+event.ID+`"`)
	}

	must(t, client.Signal(ctx, "o3", "paid", "a repeat"))
	for _, late := range []error{client.Signal(ctx, "o2", "paid", "late"), client.Cancel(ctx, "o3")} {
		if !errors.Is(late, inbox.ErrEnded) {
			t.Errorf("too late, it gives %v", late)
		}
	}
	for _, in := range []*instance{one, two} {
		in.log.expect(t, "")
	}
	one.notes(notes.Waiting, 0)
	one.holdsOnlyEnds("inbox")
}

func TestALateSignalCuresADeadLetter(t *testing.T) {
	in := start(t, newServer(t), config{Handle: func(_ context.Context, run *inbox.Run, _ order) error {
		if err := run.Do("charge", nothing); err != nil {
			return err
		}
		amount, err := inbox.Wait[int](run, "paid", 10*time.Millisecond)
		return errors.Join(err, run.SetResult(amount))
	}})
	in.add(order{ID: "o"})
	if got := in.await("o"); got.State != inbox.Dead || got.Reason != "step wait for paid: the signal did not come in time" || !slices.Equal(got.Steps, []string{"charge"}) {
		t.Errorf("it is %+v", got)
	}
	must(t, errors.Join(in.Signal(t.Context(), "o", "paid", "mistyped"), in.Signal(t.Context(), "o", "paid", 12)))
	in.replay(in.notes(notes.Dead, 1)[0])
	in.reach("done", order{ID: "o"})
	in.ends("o", inbox.Done, "12")
	in.clean()
}

func TestAReplayTriesAWaitingEventNow(t *testing.T) {
	in := start(t, newServer(t), config{Handle: func(_ context.Context, run *inbox.Run, _ order) error {
		if run.MayHaveRun() {
			return nil
		}
		return inbox.Later(day, nil)
	}})
	in.add(order{ID: "o"})
	in.replay(in.notes(notes.Waiting, 1)[0])
	in.ends("o", inbox.Done, "")
	in.notes(notes.Waiting, 0)
}

// A lone event's steps go into its record, and those of twenty into a journal.
var batchSizes = []int{1, 20}

func TestACancelInterruptsAStepAndTheUndoingGetsANewContext(t *testing.T) {
	together(t, batchSizes, func(t *testing.T, count int) {
		var d diary
		in := start(t, ratchettest.NewServer(t), config{Timeout: time.Hour, Handle: func(ctx context.Context, run *inbox.Run, o order) error {
			err := run.Do("hang", func() error {
				d.write("hangs %s", o.ID)
				<-ctx.Done()
				return ctx.Err()
			})
			if run.Catch(err) {
				return errors.Join(run.Do("undo", ctx.Err), run.SetResult("undone"))
			}
			return err
		}})
		events := orders("o", count)
		in.add(events...)
		d.await(t, "hangs", count)
		for _, event := range events {
			must(t, in.Cancel(t.Context(), event.ID))
		}
		for _, event := range events {
			in.ends(event.ID, inbox.Cancelled, `"undone"`)
		}
		in.log.expect(t, "")
		in.clean()
	})
}

func TestACancelRacesTheLastSteps(t *testing.T) {
	type race struct {
		// in is the step during which the cancel comes.
		in     string
		events int
	}
	together(t, []race{{"pack", 1}, {"pack", 20}, {"ship", 1}, {"ship", 20}}, func(t *testing.T, r race) {
		server := ratchettest.NewServer(t)
		client := declare(t, server, config{})
		var d diary
		cfg := config{Handle: func(_ context.Context, run *inbox.Run, o order) (err error) {
			for _, step := range []string{"pack", "ship"} {
				if err == nil {
					err = run.Do(step, func() error {
						if d.write("%s;%s", o.ID, step); step == r.in {
							return client.Cancel(t.Context(), o.ID)
						}
						return nil
					})
				}
			}
			if run.Catch(err) {
				return run.Do("undo", func() error { d.write("%s;undo", o.ID); return nil })
			}
			return err
		}}
		start(t, server, cfg)
		start(t, server, cfg)
		events := orders("o", r.events)
		client.add(events...)
		for _, event := range events {
			if r.in == "pack" {
				client.ends(event.ID, inbox.Cancelled, "")
				d.expect(t, event.ID+";", "pack", "undo")
			} else {
				client.ends(event.ID, inbox.Done, "")
				d.expect(t, event.ID+";", "pack", "ship")
			}
		}
		client.clean()
	})
}

func TestACancelReachesAnEventBehindAKeyWhileEverySlotIsTaken(t *testing.T) {
	var d diary
	release := make(chan struct{})
	open := sync.OnceFunc(func() { close(release) })
	defer open()
	in := start(t, newServer(t), config{Order: byCustomer, Concurrency: 1, Handle: func(_ context.Context, _ *inbox.Run, o order) error {
		d.write("%s", o.ID)
		<-release
		return nil
	}})
	events := orders("v", 4)
	for i := range events {
		events[i].Customer, events[i].Version = "c", int64(i)
	}
	in.add(events...)
	d.await(t, "v", 1)
	must(t, in.Cancel(t.Context(), "v1"))
	in.ends("v1", inbox.Cancelled, "")
	open()
	in.ends("v3", inbox.Done, "")
	d.expect(t, "v", "0", "2", "3")
	in.clean()
}

// The signal is stored just after the Wait has looked for it, while the event is still claimed.
func TestASignalThatJustMissesItsWaitStillWakesTheEvent(t *testing.T) {
	server := newServer(t)
	client := declare(t, server, config{})
	cfg := config{Handle: func(ctx context.Context, run *inbox.Run, o order) error {
		err := echo(day)(ctx, run, o)
		return errors.Join(err, client.Signal(ctx, o.ID, "paid", "just after"))
	}}
	start(t, server, cfg)
	start(t, server, cfg)
	for _, count := range batchSizes {
		events := orders(fmt.Sprint("of", count, "-"), count)
		client.add(events...)
		for _, event := range events {
			client.ends(event.ID, inbox.Done, `"just after"`)
		}
	}
}

func TestASignalRacesItsTimeout(t *testing.T) {
	const timeout = 300 * time.Millisecond
	// Whichever is stored first counts, in this call and in every later one.
	together(t, []string{"before the last look", "before the catch", "after the catch"}, func(t *testing.T, when string) {
		server := ratchettest.NewServer(t)
		client := declare(t, server, config{})
		signalAt := func(point string, o order) {
			if point == when {
				if err := client.Signal(t.Context(), o.ID, "paid", 1); err != nil {
					t.Error(err)
				}
			}
		}
		var d diary
		cfg := config{Handle: func(_ context.Context, run *inbox.Run, o order) error {
			if run.MayHaveRun() {
				signalAt("before the last look", o)
			}
			_, err := inbox.Wait[int](run, "paid", timeout)
			if errors.Is(err, inbox.ErrTimeout) {
				signalAt("before the catch", o)
			}
			path := "ship"
			if run.Catch(err) {
				signalAt("after the catch", o)
				path = "refund"
			} else if err != nil {
				return err
			}
			return errors.Join(
				run.Do(path, func() error { d.write("%s;%s", o.ID, path); return nil }),
				run.Sleep("so that it is called again", 50*time.Millisecond), run.SetResult(path))
		}}
		start(t, server, cfg)
		start(t, server, cfg)
		events, want := orders("o", 10), "refund"
		if when == "before the last look" {
			want = "ship"
		}
		client.add(events...)
		for _, event := range events {
			client.ends(event.ID, inbox.Done, `"`+want+`"`)
			d.expect(t, event.ID+";", want)
		}
	})
}

func TestASignalThatNoEventTakesIsClearedUp(t *testing.T) {
	in := start(t, newServer(t), config{Retention: time.Second, Handle: new(diary).note})
	must(t, errors.Join(in.Signal(t.Context(), "never comes", "paid", secret), in.Signal(t.Context(), "o", "unread", secret)))
	in.add(order{ID: "o"})
	in.clean()
}
