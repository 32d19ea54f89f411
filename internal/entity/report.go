package entity

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/codes"

	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/telemetry"
)

// logTexts are a kind's log messages.
type logTexts struct {
	label, idField, span string
	update, removal      string
	// sent maps sentKey to its message.
	sent *sync.Map
}

type sentKey struct {
	live  bool
	sinks [4]*Sink
}

func newLogTexts(name string) logTexts {
	label := strings.ReplaceAll(name, "_", " ")
	return logTexts{
		label: label, idField: name + "_id", span: "sync " + name, sent: new(sync.Map),
		update: "processing " + label + " update", removal: "processing " + label + " delete",
	}
}

func (t logTexts) sentText(w *work) string {
	key, n := sentKey{live: w.next.Live}, 0
	for i := range w.sends {
		if sink := w.sends[i].sink; !sink.quiet && n < len(key.sinks) && !slices.Contains(key.sinks[:n], sink) {
			key.sinks[n] = sink
			n++
		}
	}
	if text, ok := t.sent.Load(key); ok {
		return text.(string) //nolint:forcetypeassert // stored below
	}
	names := make([]string, n)
	for i := range names {
		names[i] = key.sinks[i].Name()
	}
	words := []string{"successfully sent", t.label, strings.Join(names, " and "), "messages"}
	if !key.live {
		words[3] = "delete messages"
	}
	text := strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
	t.sent.Store(key, text)
	return text
}

func (b *batch) logProcessing(ctx context.Context, w *work) {
	text := w.kind.texts.update
	if w.next.Deleted && w.next.Reason == "" {
		text = w.kind.texts.removal
	}
	if w.sending || w.next.Seen != w.prior.Seen {
		b.logEach(ctx, time.Now(), text, slog.String("key", w.item.Key))
	}
	for _, warning := range w.warnings {
		b.log.WarnContext(ctx, warning.text, append([]any{"key", w.item.Key}, warning.args...)...)
	}
}

// report logs, counts and traces how a work ended.
func (b *batch) report(ctx context.Context, w *work, now time.Time) {
	if w.kind == nil || w.ending == postponed {
		return
	}
	counts, key, deliveries := w.kind.counts, slog.String("key", w.item.Key), len(w.item.Deliveries)
	if w.ending == unchanged {
		counts.Count(telemetry.Superseded, deliveries)
		return
	}
	counts.Count(telemetry.Superseded, max(deliveries-1, 0))
	prior, next := &w.prior, &w.next
	dead := next.Reason != "" && (next.Seen != prior.Seen || next.Reason != prior.Reason || w.renotes())
	if dead {
		counts.Count(telemetry.Dead, 1)
		b.log.LogAttrs(ctx, slog.LevelWarn, "record is a dead letter", key, slog.String("reason", next.Reason))
	}
	switch {
	case retry.IsPermanent(w.err):
	case w.err != nil:
		counts.Count(telemetry.Retried, 1)
		if tried(w.err) {
			b.log.LogAttrs(ctx, slog.LevelWarn, "record will be tried again", key, slog.Int("attempt", next.Attempts), slog.String("error", w.err.Error()))
		}
	case next.Waits != "" && (next.Waits != prior.Waits || next.Seen != prior.Seen):
		counts.Count(telemetry.Waiting, 1)
		b.log.LogAttrs(ctx, slog.LevelInfo, "record waits", key, slog.String("cause", next.Waits))
	case w.sending:
		counts.Count(telemetry.Applied, 1)
		if prior.Seen != next.Seen && deliveries > 0 || prior.Dirty {
			counts.Confirmed(ctx, now.Sub(time.Unix(0, next.Seen.Time)))
		}
	case !dead:
		counts.Count(telemetry.Superseded, min(deliveries, 1))
	}
	if len(w.sends) > 0 {
		b.reportSends(ctx, w, now)
	}
}

func (b *batch) reportSends(ctx context.Context, w *work, now time.Time) {
	defer w.span.End()
	if w.err != nil {
		w.span.SetStatus(codes.Error, w.err.Error())
		return
	}
	if key := new(w.item.Key); w.next.Live {
		for i := range w.sends {
			w.sends[i].sink.dependency.Proven.Store(key)
		}
	}
	b.logEach(ctx, now, w.kind.texts.sentText(w), slog.String(w.kind.texts.idField, w.id))
}

// logSite stands for the source line of logEach's lines. Finding it anew costs as much as writing the line.
var logSite, _, _, _ = runtime.Caller(0)

// logEach logs one of the lines that every record gets.
func (b *batch) logEach(ctx context.Context, now time.Time, text string, attr slog.Attr) {
	if b.log.Enabled(ctx, slog.LevelInfo) {
		record := slog.NewRecord(now, slog.LevelInfo, text, logSite)
		record.AddAttrs(attr)
		_ = b.log.Handler().Handle(ctx, record) // as slog.Logger does
	}
}
