package lfx

import (
	"context"
	"log/slog"
	"runtime"
	"strings"
	"time"

	"github.com/ratchet/ratchet"
)

// logSite stands for the source line of the lines below. Finding it anew costs as much as writing the line.
var logSite, _, _, _ = runtime.Caller(0)

// Log returns the Observe function that writes the lines which the platform's operators search for.
func (p *Platform) Log(t Type) func(context.Context, ratchet.Event) {
	label, services := strings.ReplaceAll(t.Name, "_", " "), IndexSink+" and "+AccessSink
	if t.GuardedBy != "" {
		services = IndexSink
	}
	processing := map[bool]string{false: "processing " + label + " update", true: "processing " + label + " delete"}
	sent := "successfully sent " + label + " " + services
	confirmed := map[bool]string{false: sent + " messages", true: sent + " delete messages"}
	idField := t.Name + "_id"

	return func(ctx context.Context, e ratchet.Event) {
		switch e.Stage {
		case ratchet.Started:
			p.info(ctx, processing[e.Removed], slog.String("key", e.Key))
		case ratchet.Waiting:
			p.info(ctx, "record waits", slog.String("key", e.Key), slog.String("cause", e.Cause))
		case ratchet.Confirmed:
			p.info(ctx, confirmed[e.Removed], slog.String(idField, e.ID))
		}
	}
}

func (p *Platform) info(ctx context.Context, text string, attrs ...slog.Attr) {
	if p.log.Enabled(ctx, slog.LevelInfo) {
		record := slog.NewRecord(time.Now(), slog.LevelInfo, text, logSite)
		record.AddAttrs(attrs...)
		_ = p.log.Handler().Handle(ctx, record) // as slog.Logger does
	}
}
