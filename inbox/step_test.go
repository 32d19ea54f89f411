package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/internal/notes"
)

func nothing() error { return nil }

// threeSteps passes a result along, and lets middle decide how the second step ends.
func threeSteps(d *diary, middle func(context.Context) error) handler {
	return func(ctx context.Context, run *inbox.Run, o order) error {
		first, err := inbox.Step(run, "one", func() ([]string, error) {
			d.write("one %t", run.MayHaveRun())
			return []string{o.Note}, nil
		})
		if err != nil {
			return err
		}
		if err := run.Do("two", func() error {
			d.write("two %t", run.MayHaveRun())
			return middle(ctx)
		}); err != nil {
			return err
		}
		return run.Do("three", func() error {
			d.write("three %t %s", run.MayHaveRun(), first)
			return nil
		})
	}
}

func TestAFailedStepIsRetriedAloneAndSaysWhy(t *testing.T) {
	var d diary
	var cured atomic.Bool
	in := start(t, newServer(t), config{Handle: threeSteps(&d, func(context.Context) error {
		if cured.Load() {
			return nil
		}
		return errors.New("the bank is closed")
	})})
	events := orders("o", 1)
	began := time.Now()
	in.add(events...)
	if note := in.notes(notes.Waiting, 1)[0]; note.ID != "o0" || note.Cause != "retrying step two" || note.Reason != "step two: the bank is closed" {
		t.Errorf("the note is %+v", note)
	}
	d.await(t, "two ", 3)
	if took := time.Since(began); took < 1500*time.Millisecond {
		t.Errorf("three tries took %s: no backoff", took)
	}
	cured.Store(true)
	in.reach("done", events...)
	d.expect(t, "one ", "false")
	d.expect(t, "two false", "")
	d.expect(t, "three ", "false ["+secret+"]")
	in.clean()
}

func TestAStepCanSayThatItHadNoEffect(t *testing.T) {
	var d diary
	var tries atomic.Int32
	outcomes := []error{errors.New("no answer"), inbox.NoEffect(errors.New("refused")), inbox.NoEffect(nil)}
	in := start(t, newServer(t), config{Handle: threeSteps(&d, func(context.Context) error { return outcomes[tries.Add(1)-1] })})
	in.add(orders("o", 1)...)
	in.reach("done", orders("o", 1)...)
	d.expect(t, "two ", "false", "true", "false")
}

func TestAStepThatTimedOutIsToldSo(t *testing.T) {
	var d diary
	var tries atomic.Int32
	in := start(t, newServer(t), config{Timeout: time.Second, Handle: threeSteps(&d, func(ctx context.Context) error {
		if tries.Add(1) == 1 {
			<-ctx.Done()
			return ctx.Err()
		}
		return nil
	})})
	in.add(orders("o", 1)...)
	in.reach("done", orders("o", 1)...)
	d.expect(t, "two ", "false", "true")
}

func TestAReplayRepeatsNoFinishedStep(t *testing.T) {
	var d diary
	var cured atomic.Bool
	in := start(t, newServer(t), config{Order: byCustomer, Handle: threeSteps(&d, func(context.Context) error {
		if cured.Load() {
			return nil
		}
		return ratchet.Permanent(errors.New("no such account"))
	})})
	event := order{ID: "a b.ü", Customer: "c", Note: secret}
	in.add(event)
	in.reach("dead", event)
	letter := in.notes(notes.Dead, 1)[0]
	body, _, err := in.core().Notes().Body(t.Context(), letter.Ref)
	if err != nil || letter.ID != event.ID || letter.Reason != "step two: no such account" || !strings.Contains(string(body), secret) {
		t.Errorf("the letter is %+v with %s, %v", letter, body, err)
	}
	in.add(event) // a duplicate revives nothing
	in.replay(letter)
	d.await(t, "two ", 2)
	in.reach("dead", event)
	cured.Store(true)
	in.replay(letter)
	in.reach("done", event)
	d.expect(t, "one ", "false")
	d.expect(t, "two ", "false", "true", "true")
	d.expect(t, "three ", "false ["+secret+"]")
	in.clean()
}

func TestMistakesFailOnlyTheirOwnEvent(t *testing.T) {
	mistakes := map[string]func(*inbox.Run) error{
		"panic with a value of type string": func(*inbox.Run) error { panic(secret) },
		"step s: panic: runtime error":      func(run *inbox.Run) error { return run.Do("s", func() error { return []error{}[len(run.ID())] }) },
		"ended its goroutine":               func(*inbox.Run) error { runtime.Goexit(); return nil },
		"must be used once":                 func(run *inbox.Run) error { return errors.Join(run.Do("s", nothing), run.Do("s", nothing)) },
		"while another ran":                 func(run *inbox.Run) error { return run.Do("s", func() error { return run.Do("t", nothing) }) },
		"step s failed 2 times: ignored": func(run *inbox.Run) error {
			_ = run.Do("s", func() error { return errors.New("ignored") })
			_ = run.Do("t", func() error { panic("a step ran after one that failed") })
			return nil
		},
		"cannot be stored as JSON": func(run *inbox.Run) error {
			_, err := inbox.Step(run, "s", func() (chan int, error) { return nil, nil })
			return err
		},
		"over the limit of 917504 bytes": func(run *inbox.Run) error {
			_, err := inbox.Step(run, "s", func() (string, error) { return strings.Repeat("x", 1<<20), nil })
			return err
		},
	}
	in := start(t, newServer(t), config{MaxFailures: 2, Concurrency: 1, Handle: func(_ context.Context, run *inbox.Run, o order) error {
		if mistake := mistakes[o.ID]; mistake != nil {
			return mistake(run)
		}
		return nil
	}})
	good := orders("good", 5)
	var bad []order
	for reason := range mistakes {
		bad = append(bad, order{ID: reason})
	}
	in.add(append(bad, good...)...)
	in.reach("done", good...)
	in.reach("dead", bad...)
	for _, letter := range in.notes(notes.Dead, len(bad)) {
		if !strings.Contains(letter.Reason, letter.ID) || strings.Contains(letter.Reason, secret) {
			t.Errorf("the reason is %q, want %q in it", letter.Reason, letter.ID)
		}
		must(t, in.core().Notes().Remove(t.Context(), letter.Ref))
	}
	in.clean() // a discarded letter leaves nothing behind
}

func TestASleepSurvivesRestarts(t *testing.T) {
	const nap = 3 * time.Second
	server := newServer(t)
	var d diary
	cfg := config{Handle: func(ctx context.Context, run *inbox.Run, o order) error {
		began, err := inbox.Step(run, "begin", func() (time.Time, error) { return time.Now(), nil })
		if err = errors.Join(err, run.Sleep("nap", nap)); err != nil {
			return fmt.Errorf("wrapped: %w", err)
		}
		if slept := time.Since(began); slept < nap-time.Millisecond {
			t.Errorf("slept for %s", slept)
		}
		return d.note(ctx, run, o)
	}}
	events := orders("o", 20)
	first := start(t, server, cfg)
	first.add(events...)
	first.reach("sleeping", events[0])
	first.add(events...)
	first.stop()
	server.Restart()
	second := start(t, server, cfg)
	second.reach("done", events...)
	for _, event := range events {
		d.expect(t, event.ID+";", "")
	}
	second.clean()
}

func TestLaterIsNoFailure(t *testing.T) {
	var open atomic.Bool
	var d diary
	in := start(t, newServer(t), config{MaxFailures: 1, Handle: func(_ context.Context, run *inbox.Run, _ order) error {
		if d.write("%t", run.MayHaveRun()); open.Load() {
			return nil
		}
		return inbox.Later(50*time.Millisecond, errors.New("no API key is set"))
	}})
	in.add(orders("o", 1)...)
	d.await(t, "true", 3)
	if note := in.notes(notes.Waiting, 1)[0]; note.Cause != "no API key is set" {
		t.Errorf("the note is %+v", note)
	}
	open.Store(true)
	in.reach("done", orders("o", 1)...)
	d.expect(t, "false", "")
	in.clean()
}

func TestLargeResultsAndManySteps(t *testing.T) {
	in := start(t, newServer(t), config{Handle: func(_ context.Context, run *inbox.Run, _ order) error {
		for i := range 40 {
			want := strings.Repeat("x", i*i*10)
			got, err := inbox.Step(run, fmt.Sprint("s", i), func() (string, error) { return want, nil })
			if err != nil {
				return err
			}
			if got != want {
				t.Errorf("step %d has %d bytes", i, len(got))
			}
		}
		return run.Sleep("so that they are read back", 200*time.Millisecond)
	}})
	in.add(orders("o", 5)...)
	in.reach("done", orders("o", 5)...)
	in.clean()
}
