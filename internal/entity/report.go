package entity

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/codes"

	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/telemetry"
)

// Stage is ratchet.Stage.
type Stage int

// The stages.
const (
	Started Stage = iota
	Waiting
	Confirmed
)

// Event is ratchet.Event.
type Event struct {
	Stage   Stage
	Key, ID string
	Removed bool
	Cause   string
}

func (b *batch) observe(ctx context.Context, w *work, event Event) {
	if w.kind.Observe == nil {
		return
	}
	event.Key, event.ID = w.key, w.id
	if err := func() (err error) {
		defer retry.Recover(&err)
		w.kind.Observe(ctx, event)
		return nil
	}(); err != nil {
		b.log.WarnContext(ctx, "Observe failed", "key", w.key, "error", err.Error())
	}
}

func (b *batch) reportStart(ctx context.Context, w *work) {
	if w.lost {
		b.log.WarnContext(ctx, "the record's stored state is unreadable, so it is synced anew", "key", w.key)
	}
	sends := w.sendsNow()
	if sends && !w.stored.Dirty || w.Next.Seen != w.stored.Seen {
		b.observe(ctx, w, Event{Stage: Started, Removed: w.Next.Deleted && w.Next.Reason == ""})
	}
	if sends {
		for _, warning := range w.builder.warnings {
			b.log.WarnContext(ctx, warning.text, append([]any{"key", w.key}, warning.args...)...)
		}
	}
}

// report logs, counts and traces how a work ended.
func (b *batch) report(ctx context.Context, w *work, now time.Time) {
	counts, key, deliveries := w.kind.counts, slog.String("key", w.key), len(w.item.Deliveries)
	if w.ending == unchanged {
		counts.Count(telemetry.Superseded, deliveries)
		return
	}
	counts.Count(telemetry.Superseded, max(deliveries-1, 0))
	stored, next, err := &w.stored, &w.Next, w.lastError()
	news := next.Seen != stored.Seen
	dead := next.Reason != "" && (news || next.Reason != stored.Reason || w.renotes())
	if dead {
		counts.Count(telemetry.Dead, 1)
		b.log.LogAttrs(ctx, slog.LevelWarn, "record is a dead letter", key, slog.String("reason", next.Reason))
	}
	switch {
	case err != nil:
		counts.Count(telemetry.Retried, 1)
		if w.err == nil || w.in.Tried {
			b.log.LogAttrs(ctx, slog.LevelWarn, "record will be tried again", key, slog.Int("attempt", w.attempts()), slog.String("error", err.Error()))
		}
	case next.Dirty: // it counts when the last sink has it
	case next.Waits != "" && (next.Waits != stored.Waits || news):
		counts.Count(telemetry.Waiting, 1)
		b.log.LogAttrs(ctx, slog.LevelDebug, "record waits", key, slog.String("cause", next.Waits))
		b.observe(ctx, w, Event{Stage: Waiting, Cause: next.Waits})
	case w.Action != reconcile.Keep && (news && !dead || stored.Dirty || w.sendsNow()):
		counts.Count(telemetry.Applied, 1)
		if news && deliveries > 0 || stored.Dirty {
			counts.Confirmed(ctx, now.Sub(time.Unix(0, next.Seen.Written)))
		}
	case !dead:
		counts.Count(telemetry.Superseded, min(deliveries, 1))
	}
	if !next.Dirty && len(w.sinks) > 0 && w.Action != reconcile.Keep && (w.sendsNow() || stored.Dirty) {
		b.observe(ctx, w, Event{Stage: Confirmed, Removed: !next.Live})
	}
	if w.asked.onlyAudit && w.asked.force < reconcile.Resync && (w.finding > Unnoted && !w.finding.spared() || w.asked.requeue && w.stored.Dirty) {
		b.mended[w.finding].Add(1)
	}
	if w.span != nil {
		if err != nil {
			w.span.SetStatus(codes.Error, err.Error())
		}
		w.span.End()
	}
}

func (w *work) attempts() int {
	attempts := w.Next.Attempts
	for i := range w.sinks {
		attempts = max(attempts, w.sinks[i].holding.Attempts)
	}
	return attempts
}
