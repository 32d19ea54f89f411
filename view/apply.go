package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/telemetry"
)

// applyModels is how many models Apply holds in memory at once.
const applyModels = 1000

// RejectedError lists the events of a call to Apply that can never take effect. All the others have.
type RejectedError struct {
	// Reasons is keyed by an event's position in the call. No reason holds an event's data.
	Reasons map[int]error
}

func (e *RejectedError) Error() string {
	positions := slices.Sorted(maps.Keys(e.Reasons))
	if len(positions) == 0 {
		return "no event was rejected"
	}
	return fmt.Sprintf("%d rejected; event %d: %v", len(positions), positions[0], e.Reasons[positions[0]])
}

// Apply takes events from another broker. It is safe for concurrent use, and needs no running engine.
// Pass many events at once for speed.
//
// With nil, acknowledge them all: each is stored, superseded, or of an unknown type. With a [*RejectedError],
// send the listed ones to your broker's dead letters and acknowledge the rest. After any other error, have
// them all delivered again.
//
// Apply returns only after the hook has run. It runs it for a duplicate's model too, since a redelivery is
// the only sign that the process may have died before the hook. Any failure of the hook is returned.
func (v *View[M]) Apply(ctx context.Context, events ...RawEvent) error {
	if err := cmp.Or(v.err, v.checkHandlers()); err != nil {
		return err
	}
	var targets []*target
	byID := map[string]*target{}
	changes := make([]*change, len(events))
	rejected := map[int]error{}
	for i, e := range events {
		if v.skips(e.Type) {
			continue
		}
		c, err := v.prepare(&opened{e, checkEnvelope(e, e.Version != 0)})
		if err != nil {
			rejected[i] = err
			continue
		}
		t := byID[c.modelID]
		if t == nil {
			t = &target{id: c.modelID}
			byID[t.id], targets = t, append(targets, t)
		}
		changes[i], t.changes = c, append(t.changes, c)
	}
	var hookErr error
	for chunk := range slices.Chunk(targets, applyModels) {
		if err := v.write(ctx, chunk); err != nil {
			return fmt.Errorf("view %s: %w", v.config.Name, err)
		}
		for _, t := range chunk {
			v.count(t)
		}
		if v.running.Load() {
			if err := v.requestChecks(ctx, chunk); err != nil {
				return fmt.Errorf("view %s: %w", v.config.Name, err)
			}
			v.findHookLetters(ctx, chunk)
		}
		if err := v.announceAll(ctx, chunk); hookErr == nil {
			hookErr = err
		}
	}
	if hookErr != nil {
		return hookErr
	}
	for i, c := range changes {
		if c != nil && c.rejected != nil {
			rejected[i] = c.rejected
		}
	}
	if len(rejected) > 0 {
		v.counts.Count(telemetry.Dead, len(rejected))
		return &RejectedError{rejected}
	}
	return nil
}

// announceAll tries every model's hook, and returns the first failure.
func (v *View[M]) announceAll(ctx context.Context, targets []*target) error {
	var group errgroup.Group
	group.SetLimit(hooksAtOnce)
	for _, t := range targets {
		if v.hook == nil || !t.accepted() {
			continue
		}
		group.Go(func() error {
			err := errOvertaken
			for errors.Is(err, errOvertaken) {
				err = v.announce(ctx, t)
			}
			if err != nil {
				return fmt.Errorf("view %s: hook for model %q: %w", v.config.Name, t.id, err)
			}
			return nil
		})
	}
	return group.Wait()
}
