package opensearch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ratchet/ratchet/internal/core"
)

// activity shows the index in status. It reads only heartbeats, so a command needs no access to OpenSearch.
func (k *keeper) activity() core.Activity {
	return core.Activity{
		Kind: "index", Name: k.name, Report: k.describe,
		Actions: []core.Action{{
			Name: "confirm", Help: "Move the alias to the new index, although that lacks documents",
			Warning: "Readers lose the documents that the new index lacks. The index that they use now is deleted, " +
				"unless it is another's and only has the alias.",
			Do: k.confirm,
		}},
	}
}

// leadingReport returns the report of the first instance that has one, with the error of any.
func (k *keeper) leadingReport(ctx context.Context) (report, error) {
	among, err := k.peers(ctx)
	var r report
	for _, p := range among.list {
		// An instance of the old build does not know that a change of definition is waiting for it to stop.
		if r.Phase == "" || r.Phase == starting || p.Report.Phase == rollingOut {
			failure := r.Error
			r = p.Report
			r.Error = cmp.Or(failure, r.Error)
		}
		r.Error = cmp.Or(r.Error, p.Report.Error)
	}
	if err == nil && r.Phase == held {
		// The heartbeat is older than a confirmation just given.
		var confirmed bool
		if confirmed, err = k.confirmed(ctx, member{name: k.family.indexOf(r.Index)}); confirmed {
			r.Phase = fillingNext
		}
	}
	return r, err
}

func (k *keeper) describe(ctx context.Context) (core.Report, error) {
	r, err := k.leadingReport(ctx)
	if err != nil {
		return core.Report{}, err
	}
	index := k.family.indexOf(r.Index)
	var out core.Report
	switch r.Phase {
	case "":
		out.Summary = "no running instance declares it"
	case starting:
		out.Summary = "looking for its index"
	case serving:
		out.Summary = "serving " + index
		if len(r.Foreign) > 0 {
			out.Problem = "readers also see " + strings.Join(r.Foreign, ", ") + ", which this program does not write: take the alias off it"
		}
	case fillingLive:
		out.Summary = "filling " + index + ": searches may miss documents until that is done"
	case rollingOut:
		out.Summary = "the mapping or settings have changed: a new index is filled once every instance declares the same"
	case fillingNext:
		out.Summary = "filling " + index + ", to which the alias then moves"
	case held:
		out.Summary, out.Problem = index+" is filled, and the alias has not moved", k.whyHeld(r)
	}
	if slices.Contains([]phase{fillingLive, fillingNext, held}, r.Phase) {
		out.Done, out.Total = r.Done, max(r.Total, r.Done, 1)
	}
	out.Problem = cmp.Or(r.Error, out.Problem)
	return out, nil
}

func (k *keeper) whyHeld(r report) string {
	var reasons []string
	if r.Lacking > 0 {
		reasons = append(reasons, fmt.Sprintf("it lacks %d of the documents (see the dead letters), so cure them", r.Lacking))
	}
	if len(r.Foreign) > 0 {
		reasons = append(reasons, "readers use "+strings.Join(r.Foreign, ", ")+", which this program did not make, so remove that")
	}
	return strings.Join(reasons, "; ") + ", or run: index confirm " + k.name
}

func (k *keeper) confirm(ctx context.Context) (string, error) {
	r, err := k.leadingReport(ctx)
	if err != nil {
		return "", err
	}
	if r.Phase != held {
		return "", errors.New("no move of the alias is held, so there is nothing to confirm")
	}
	index := k.family.indexOf(r.Index)
	return "The alias will move to " + index + ".", k.setMark(ctx, index, confirmedMark, nil)
}
