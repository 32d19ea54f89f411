package opensearch

import (
	"context"
	"errors"
	"slices"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/audit"
	"github.com/ratchet/ratchet/internal/coalesce"
	"github.com/ratchet/ratchet/internal/entity"
)

// sinks deliver entities to an index. The next index has a sink of its own, so that it cannot hold up the live one.
// The audit fills a new index, which has no fingerprints.
type sinks struct {
	keeper *keeper
	live   *ratchet.Sink

	// replacement compares the two indexes of replacing. Only the keeper uses it.
	replacement *entity.Replacement
	replacing   [2]member
}

func newSinks(e *ratchet.Engine, k *keeper) *sinks {
	s := &sinks{keeper: k}
	s.live = ratchet.NewBatchSink(e, k.name, s.send)
	live, next := entity.SinkOf(s.live), entity.SinkOf(ratchet.NewBatchSink(e, k.name+" (next)", s.send))
	live.SetTarget(func() string {
		first, _ := k.seen.Load().targets()
		return first.target()
	})
	next.CopyOf(live)
	next.SetTarget(func() string {
		_, second := k.seen.Load().targets()
		return second.target()
	})
	live.SetReaders(entity.Readers{Target: k.readersTarget, Refresh: coalesce.Func(refreshRest, k.family.refresh)})
	return s
}

func (s *sinks) send(ctx context.Context, changes []ratchet.Change) []error {
	writes := make([]write, len(changes))
	for i, c := range changes {
		writes[i] = write{id: documentID(c.Type, c.ID), version: c.Version, removed: c.Removed}
		if !c.Removed {
			writes[i].document = c.Messages[len(c.Messages)-1].Data
		}
	}
	errs := s.keeper.bulk(ctx, s.keeper.family.indexOf(entity.Target(ctx)), writes)
	for i, err := range errs {
		if conflict, ok := errors.AsType[conflictError](err); ok {
			errs[i] = ratchet.VersionConflict(conflict.stored)
		}
	}
	return errs
}

func (s *sinks) fill(ctx context.Context, index, replaces member, among peers) (progress, error) {
	auditor, sink := audit.Declared(s.keeper.engine), entity.SinkOf(s.live)
	if auditor == nil {
		return progress{Complete: true}, nil
	}
	ledger, err := auditor.Ledger(ctx)
	if err != nil {
		return progress{}, err
	}
	covers := func(p audit.Pass) bool {
		return p.Mode == audit.Mend && slices.Contains(p.Destinations, sink.Destination(index.target()))
	}
	if ledger.Last == nil || !covers(*ledger.Last) {
		if i := slices.IndexFunc(ledger.Passes, covers); i >= 0 {
			return progress{Done: ledger.Passes[i].Done, Total: ledger.Passes[i].Total}, nil
		}
		return progress{}, nil
	}
	// The pass has queued every record, which is not to say that the index has them.
	p := progress{Done: ledger.Last.Done, Total: ledger.Last.Done}
	if !replaces.exists() {
		owed, err := sink.Owed(ctx)
		p.Complete = owed.Records == 0 || owed.Oldest.After(ledger.Last.Ended)
		p.Done -= min(p.Done, owed.Records)
		return p, err
	}
	if !among.leading || !among.all(func(p peer) bool { return p.writes(index) }) {
		return p, nil
	}
	if pair := [2]member{replaces, index}; s.replacing != pair {
		s.replacing, s.replacement = pair, sink.Replacement(replaces.target(), index.target())
	}
	shortfall, err := s.replacement.Update(ctx)
	p.Complete, p.Lacking = shortfall.Read && shortfall.Behind == 0, shortfall.Lacking
	p.Done -= min(p.Done, shortfall.Behind+shortfall.Lacking)
	return p, err
}
