package view

import (
	"context"
	"fmt"

	"github.com/ratchet/ratchet/internal/core"
)

// Rebuild has the view read its stream again from the start. It returns at once: the running instances do the
// work, and go on with it after a restart. Readers keep their models meanwhile, but new events wait their turn.
// The command "rebuild VIEW" does the same, and shows the progress.
//
// It restores an emptied store, fills in a field or an event type that was added later, and replaces the values
// that a since corrected handler gave. It removes nothing, and can bring back only what the stream still holds.
func (v *View[M]) Rebuild(ctx context.Context) error {
	if v.err != nil {
		return v.err
	}
	if v.config.Stream == "" {
		return fmt.Errorf("view %s has no stream: pass its events to Apply again", v.config.Name)
	}
	return v.consumer().Rewind(ctx)
}

func (v *View[M]) rebuildActivity() core.Activity {
	start := func(ctx context.Context) (string, error) {
		if err := v.Rebuild(ctx); err != nil {
			return "", err
		}
		return fmt.Sprintf("View %s reads stream %s again from its start.", v.config.Name, v.config.Stream), nil
	}
	return core.Activity{
		Kind: "rebuild", Name: v.config.Name, Report: v.reportRebuild,
		Actions: []core.Action{{Help: "Have the view read its stream again. Readers keep their models, and new events wait.", Do: start}},
	}
}

// reportRebuild also shows a new view's first reading of its stream, which is the same work.
func (v *View[M]) reportRebuild(ctx context.Context) (core.Report, error) {
	done, total, err := v.consumer().CatchUp(ctx)
	if total == 0 {
		return core.Report{}, err
	}
	return core.Report{Summary: "reading past events", Done: done, Total: total}, nil
}
