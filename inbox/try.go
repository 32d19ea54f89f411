package inbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/codes"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/telemetry"
)

const maxProblem = 500

var errExited = retry.Permanent(errors.New("the handler ended its goroutine"))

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

// try calls the handler once, in a slot that it then frees.
func (b *batch) try(work context.Context, t *task) {
	ctx, span := b.tracer.Start(work, b.name, t.key, t.Trace)
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	run := &Run{batch: b, task: t, ctx: ctx, work: work, mayHaveRun: t.Crashed || t.Tries > 0}
	err := errExited
	defer func() {
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("timed out after %s: %w", b.timeout, err)
		}
		cancel()
		b.slots.Release(1)
		b.conclude(t, run, err)
		if t.outcome == telemetry.Dead || t.outcome == telemetry.Retried {
			span.SetStatus(codes.Error, t.outcome.String())
		}
		span.End()
		b.hand(t)
	}()
	if run.proceed() != nil {
		err = nil
		return
	}
	err = b.typed.call(ctx, run, &t.record)
}

// conclude puts how a try ended into the task, for the commit to store.
func (b *batch) conclude(t *task, run *Run, err error) {
	t.Tries++
	if err == nil {
		err = run.halt // a handler cannot finish by ignoring a step's error
	}
	where := "the handler"
	if run.current != "" {
		where = "step " + run.current
	}
	put, putOff := errors.AsType[later](err)
	switch {
	case errors.Is(run.halt, errSuspended):
		t.outcome = telemetry.Skipped
	case err == nil:
		t.outcome = telemetry.Applied
	case retry.IsPermanent(err):
		b.bury(t, where+": "+err.Error())
	case putOff:
		b.delay(t, telemetry.Waiting, max(put.delay, retry.Quick.First), put.Error(), where+": "+err.Error())
	case t.Failures+1 == b.maxFailures:
		b.bury(t, fmt.Sprintf("%s failed %d times: %s", where, b.maxFailures, err))
	default:
		t.Failures++
		b.delay(t, telemetry.Retried, retry.Stored.Delay(t.Failures), "retrying "+where, where+": "+err.Error())
	}
}

// bury makes the whole record the dead letter's bytes: a replay then repeats no finished step,
// and discarding the letter leaves nothing behind.
func (b *batch) bury(t *task, reason string) {
	kept := t.record
	kept.Ticket, kept.Failures, kept.Problem, kept.Untidy = "", 0, "", true
	letter := b.note(notes.Dead, t.key, reason, "")
	letter.Body = kept.encode()
	letter.Preamble = len(letter.Body) - len(kept.data)
	t.outcome, t.letter = telemetry.Dead, &letter
}

func (b *batch) delay(t *task, outcome telemetry.Outcome, delay time.Duration, cause, reason string) {
	t.outcome, t.Due = outcome, time.Now().Add(delay).UnixMilli()
	t.waiting = new(b.note(notes.Waiting, t.key, cause, notes.Clip(reason, maxProblem)))
}
