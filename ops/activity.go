package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/ops/internal/text"
)

// reportLimit keeps an activity whose store is silent from holding up a whole status.
const reportLimit = 3 * time.Second

// An Activity is lasting work beside the flow of changes, such as a reindex or a database source.
type Activity struct {
	// Kind is also the command for its actions. Name tells those of one kind apart.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Summary is empty while there is nothing to tell.
	Summary string `json:"summary"`
	// Problem says what needs an operator, if anything does.
	Problem string `json:"problem,omitempty"`
	// Done and Total are the progress of what is under way. Total is 0 when nothing is.
	Done    uint64   `json:"done"`
	Total   uint64   `json:"total"`
	Facts   []Fact   `json:"facts,omitempty"`
	Actions []Action `json:"actions,omitempty"`
}

// Title names the activity, as in "Reindex products".
func (a Activity) Title() string { return strings.TrimSpace(text.Capital(a.Kind) + " " + a.Name) }

// Idle reports that the activity has nothing to tell.
func (a Activity) Idle() bool { return a.Summary == "" && a.Problem == "" && a.Total == 0 }

// An Action is something that an operator can have an activity do.
type Action struct {
	// Name is empty for the action that the kind itself names, as in "rebuild users".
	Name string `json:"name"`
	Help string `json:"help"`
	// Warning, if set, says what cannot be undone.
	Warning string `json:"warning,omitempty"`
}

// Activities returns what the program declares, with their actions and without their state. It does no I/O.
func (a *API) Activities() []Activity {
	var all []Activity
	for _, declared := range a.engine.Activities() {
		all = append(all, activityOf(declared))
	}
	return all
}

func activityOf(declared core.Activity) Activity {
	activity := Activity{Kind: declared.Kind, Name: declared.Name}
	for _, action := range declared.Actions {
		activity.Actions = append(activity.Actions, Action{action.Name, action.Help, action.Warning})
	}
	return activity
}

// Activity returns one activity with its state.
func (a *API) Activity(ctx context.Context, kind, name string) (Activity, error) {
	declared, err := a.activityNamed(ctx, kind, name)
	if err != nil {
		return Activity{}, err
	}
	return reportOf(ctx, declared)
}

// Act has an activity do one of its actions, and returns a line that says what happened. If the action has
// a warning, it first asks confirm, and returns ErrDeclined on false. confirm may be nil.
func (a *API) Act(ctx context.Context, kind, name, action string, confirm func(warning string) bool) (string, error) {
	declared, err := a.activityNamed(ctx, kind, name)
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(declared.Actions, func(candidate core.Action) bool { return candidate.Name == action })
	if i < 0 {
		return "", notFoundf("%s %s has no action %q", kind, name, action)
	}
	chosen := declared.Actions[i]
	if chosen.Warning != "" && confirm != nil && !confirm(chosen.Warning) {
		return "", ErrDeclined
	}
	return chosen.Do(ctx)
}

// AwaitActivity follows an activity until nothing is under way or it has a problem. progress may be nil.
func (a *API) AwaitActivity(ctx context.Context, kind, name string, progress func(Progress)) (Activity, error) {
	for {
		activity, err := a.Activity(ctx, kind, name)
		if err != nil || activity.Total == 0 || activity.Problem != "" {
			return activity, err
		}
		Progress{Phase: kind + " " + name, Done: activity.Done, Total: activity.Total}.report(progress)
		if !retry.Sleep(ctx, 250*time.Millisecond) {
			return activity, ctx.Err()
		}
	}
}

func (a *API) activityNamed(ctx context.Context, kind, name string) (core.Activity, error) {
	for _, declared := range a.engine.Activities() {
		if declared.Kind == kind && declared.Name == name {
			return declared, a.attach(ctx)
		}
	}
	return core.Activity{}, notFoundf("the program has no %s named %q", kind, name)
}

// activities reports on all. One that cannot be read has that as its problem.
func (a *API) activities(ctx context.Context) []Activity {
	ctx, cancel := context.WithTimeout(ctx, reportLimit)
	defer cancel()
	all := a.Activities()
	var reading sync.WaitGroup
	for i, declared := range a.engine.Activities() {
		reading.Go(func() {
			activity, err := reportOf(ctx, declared)
			if err != nil {
				activity.Problem = err.Error()
			}
			all[i] = activity
		})
	}
	reading.Wait()
	return all
}

func reportOf(ctx context.Context, declared core.Activity) (Activity, error) {
	activity := activityOf(declared)
	report, err := declared.Report(ctx)
	if err != nil {
		return activity, fmt.Errorf("cannot read its state: %w", err)
	}
	activity.Summary, activity.Problem, activity.Done, activity.Total = report.Summary, report.Problem, report.Done, report.Total
	for _, fact := range report.Facts {
		activity.Facts = append(activity.Facts, Fact{Name: fact.Name, Value: fact.Value})
	}
	return activity, nil
}
