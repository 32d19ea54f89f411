package inbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ratchet/ratchet/internal/retry"
)

var (
	errExited = retry.Permanent(errors.New("the handler ended its goroutine"))
	errStray  = retry.Permanent(errors.New("the handler returned while a step ran: use Parallel for steps side by side"))
)

// host is what an attempt needs of its surroundings: an instance, or a Simulator.
type host interface {
	now() time.Time
	// leaving reports whether the event should go on elsewhere, so that no step may start here.
	leaving() bool
	// keep makes a step durable that has just been added to the record. It reports false if the event is no longer ours.
	keep(s step) bool
	// signal returns the value of a signal to the event, or nil if there is none yet.
	signal(name string) ([]byte, error)
	// cancelled reports whether the event has been asked to cancel.
	cancelled() bool
	// skipped reports a step that was started after its handler had returned.
	skipped(step string)
}

// attempt is one try of an event. It has no I/O of its own. It calls the handler once, and at once again
// after a cancel has ended a call's context or Catch has stored a failure.
type attempt struct {
	*limits
	host host
	id   string
	// room is how many bytes the event and its steps may take.
	room int

	// mu guards the record and the current call, since steps may run side by side.
	mu     sync.Mutex
	record *record
	call   *call
}

// call is one call of the handler.
type call struct {
	*attempt
	root   Run
	ctx    context.Context //nolint:containedctx // it is the handler's, and ends with the call
	endCtx context.CancelFunc
	// repeated says that the handler may have been called before.
	repeated bool

	passed []string
	// active counts the steps that have been entered, and exposed those that run and that a cancel may interrupt.
	active, exposed int
	left            sync.WaitGroup
	// restart has every further step end the call, so that another begins.
	restart, returned bool
	// undone says that a cancel was caught.
	undone  bool
	result  []byte
	mistake error
	err     error
}

// run returns when the event has ended, failed or been suspended. Then call conclude, even if the goroutine is exiting.
func (a *attempt) run(ctx context.Context, handle func(context.Context, *Run) error) {
	if a.host.leaving() || !a.record.begun() && a.cancelled() {
		return
	}
	for a.callOnce(ctx, handle) {
		continue
	}
}

func (a *attempt) callOnce(ctx context.Context, handle func(context.Context, *Run) error) (again bool) {
	c := &call{attempt: a, err: errExited}
	c.ctx, c.endCtx = context.WithTimeout(ctx, a.timeout)
	a.mu.Lock()
	c.root, c.repeated = Run{call: c, crashed: a.record.Crashed}, a.record.begun()
	a.call = c
	a.record.Tries++
	a.record.Due, a.record.Sleeps, a.record.Awaits = 0, nil, nil
	a.mu.Unlock()
	defer func() { again = c.end() }()
	c.err = handle(c.ctx, &c.root)
	return false
}

// end waits for any step that outlives the handler, and reports whether to call that again.
func (c *call) end() (again bool) {
	if c.err != nil && errors.Is(c.ctx.Err(), context.DeadlineExceeded) {
		c.err = fmt.Errorf("timed out after %s: %w", c.timeout, c.err)
	}
	c.mu.Lock()
	c.returned = true
	if c.active > 0 {
		c.mistake = errStray
	}
	c.mu.Unlock()
	c.endCtx()
	c.left.Wait()
	return c.restart && c.mistake == nil && (c.err != nil || c.root.halt.err != nil) && !c.host.leaving()
}

// cancelled reports whether the event has been asked to cancel, which the record then remembers.
func (a *attempt) cancelled() bool {
	a.mu.Lock()
	known := a.record.has(cancelMark)
	a.mu.Unlock()
	if known || !a.host.cancelled() {
		return known
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.record.markCancelled()
	return true
}

// interrupt ends the context of steps that a cancel has overtaken. The steps that undo them get a new one.
func (a *attempt) interrupt() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c := a.call; c != nil && c.exposed > 0 {
		c.restart = true
		c.endCtx()
	}
}

// verdict is how an attempt ended.
type verdict struct {
	// state is Queued for an event that should go on at once.
	state State
	// cause groups the events that are Waiting, and reason says why one is Waiting or Dead.
	cause, reason string
	// putOff says that a Waiting event did not fail.
	putOff bool
	result []byte
}

// conclude judges the last call, and puts the time of the next try into the record.
func (a *attempt) conclude() verdict {
	c := a.call
	switch {
	case c == nil && a.record.withdrawn():
		return verdict{state: Cancelled}
	case c == nil:
		return verdict{state: Queued}
	case c.mistake != nil:
		return verdict{state: Dead, reason: "the handler: " + c.mistake.Error()}
	}
	halt, err := c.root.halt, c.err
	if err == nil {
		err = halt.err // a handler cannot finish by ignoring a step's error
	}
	switch {
	case halt.kind == stopped, c.restart && err != nil:
		a.record.Due, a.record.Sleeps, a.record.Awaits = 0, nil, nil
		return verdict{state: Queued}
	case halt.kind == paused:
		return verdict{state: a.record.pause()}
	case c.endsCancelled(err):
		return verdict{state: Cancelled, result: c.result}
	case err == nil:
		return verdict{state: Done, result: c.result}
	}
	return a.fail(halt, err)
}

func (c *call) endsCancelled(err error) bool {
	if halt := c.root.halt; halt.err != nil {
		return errors.Is(halt.err, ErrCancelled) && halt.skipped == "" && (errors.Is(err, ErrCancelled) || !retry.IsPermanent(err))
	}
	return c.undone && (err == nil || errors.Is(err, ErrCancelled))
}

func (a *attempt) fail(halt halt, err error) verdict {
	where, text := "the handler", err.Error()
	if halt.step != "" {
		where = "step " + halt.step
	}
	if halt.skipped != "" && halt.kind == failed {
		text += " (step " + halt.skipped + " was skipped: call Catch before a step that follows an error)"
	} else if halt.skipped != "" {
		text += " (step " + halt.skipped + " was skipped)"
	}
	put, putOff := errors.AsType[later](err)
	switch {
	case retry.IsPermanent(err), errors.Is(halt.err, ErrCancelled):
		return verdict{state: Dead, reason: where + ": " + text}
	case putOff:
		a.record.wakeBy(a.host.now().Add(max(put.delay, retry.Quick.First)))
		return verdict{state: Waiting, cause: put.Error(), reason: where + ": " + text, putOff: true}
	case a.lastChance():
		return verdict{state: Dead, reason: fmt.Sprintf("%s failed %d times: %s", where, a.maxFailures, text)}
	}
	a.record.Failures++
	a.record.wakeBy(a.host.now().Add(retry.Stored.Delay(a.record.Failures)))
	return verdict{state: Waiting, cause: "retrying " + where, reason: where + ": " + text}
}

func (a *attempt) lastChance() bool { return a.record.Failures+1 == a.maxFailures }

// Later returns an error that has the handler called again after delay, in place of the usual backoff.
// It does not count towards MaxFailures, and the event's waiting note gives why as its cause.
func Later(delay time.Duration, why error) error {
	if why == nil {
		why = errors.New("put off by its handler")
	}
	return later{why, delay}
}

type later struct {
	error
	delay time.Duration
}

func (l later) Unwrap() error { return l.error }
