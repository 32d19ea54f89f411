// Package health keeps the reasons why an instance cannot work, and logs them as they come and go.
package health

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ratchet/ratchet/internal/retry"
)

// Board holds the current problem of each part of an instance.
type Board struct {
	log *slog.Logger

	mu       sync.Mutex
	problems map[string]error
}

// NewBoard returns a board with no problems.
func NewBoard(log *slog.Logger) *Board { return &Board{log: log, problems: map[string]error{}} }

// ErrStarting marks a part that has not begun yet. It is not logged.
var ErrStarting = errors.New("starting")

// Report sets a part's problem, or clears it with nil.
func (b *Board) Report(part string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.problems[part]
	if err == nil {
		delete(b.problems, part)
		if old != nil && !errors.Is(old, ErrStarting) {
			b.log.Info("working again", "part", part)
		}
		return
	}
	b.problems[part] = err
	if !errors.Is(err, ErrStarting) && (old == nil || old.Error() != err.Error()) {
		b.log.Warn("not ready", "part", part, "error", err.Error())
	}
}

// Err joins the current problems.
func (b *Board) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	var problems []string
	for _, part := range slices.Sorted(maps.Keys(b.problems)) {
		problems = append(problems, part+": "+b.problems[part].Error())
	}
	if problems == nil {
		return nil
	}
	return errors.New(strings.Join(problems, "; "))
}

// Persist repeats try until it works, showing its failures as part's problem. It fails only when ctx ends.
func (b *Board) Persist(ctx context.Context, part string, try func() error) error {
	for attempt := 1; ; attempt++ {
		err := try()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if err == nil {
			// Work that never failed says nothing about the work that is still failing.
			if attempt > 1 {
				b.Report(part, nil)
			}
			return nil
		}
		b.Report(part, err)
		if !retry.Sleep(ctx, retry.Quick.Delay(attempt)) {
			return ctx.Err()
		}
	}
}
