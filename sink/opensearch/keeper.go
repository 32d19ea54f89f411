package opensearch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ratchet/ratchet/internal/coalesce"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/retry"
)

const (
	// maxInterval is the longest time between two looks at OpenSearch.
	maxInterval = 2 * time.Second
	// requestTimeout bounds one step.
	requestTimeout = 30 * time.Second
	// indexPatience is how long a write waits for the first index to be made.
	indexPatience = 5 * time.Second
)

var errNoIndex = errors.New("the alias has no index of this program yet: status says why")

// keeper brings a family in line with what the program declares. Every instance runs one. All that must outlast
// a process is in OpenSearch's aliases or in NATS, and every step is safe to repeat and to race.
type keeper struct {
	engine   *core.Engine
	name     string
	family   family
	declared definition
	fillers  []filler
	log      *slog.Logger
	wake     chan struct{}
	// sharedLook is look for many callers.
	sharedLook func(context.Context) error

	// viewNames is set while declaring.
	viewNames []string
	seen      atomic.Pointer[sight]
	// hookFailure is the last failure of a view's bulk, until one works.
	hookFailure atomic.Pointer[hookFailure]
	report      atomic.Pointer[report]

	// The rest is used only by run. served says that the alias was ours earlier.
	served    bool
	retiredAt map[member]time.Time
}

// sight is a look at OpenSearch.
type sight struct {
	situation
	at time.Time
}

// A filler puts the documents of some types into a new index.
type filler interface {
	// fill is called at intervals, until it has been complete for an index that is live. It must not wait for the filling.
	// replaces is the live index, if that is another.
	fill(ctx context.Context, index, replaces member, among peers) (progress, error)
}

// progress is how far an index is filled.
type progress struct {
	Done  uint64 `json:"done,omitempty"`
	Total uint64 `json:"total,omitempty"`
	// Complete says that every record was offered to the index, since every instance has written to it.
	Complete bool `json:"complete,omitempty"`
	// Lacking counts the documents that the index refused, or that could not be built.
	Lacking uint64 `json:"lacking,omitempty"`
	// Rechecking says that Lacking may be too low.
	Rechecking bool `json:"rechecking,omitempty"`
}

func newKeeper(engine *core.Engine, name string, f family, declared definition) *keeper {
	k := &keeper{
		engine: engine, name: name, family: f, declared: declared,
		log: engine.Config().Logger.With("sink", name), wake: make(chan struct{}, 1),
	}
	k.sharedLook = coalesce.Func(refreshRest, func(ctx context.Context) error {
		_, err := k.look(ctx)
		return err
	})
	k.seen.Store(&sight{})
	k.report.Store(&report{Phase: starting})
	engine.AddToHeartbeat(k.heartbeatPart(), k.heartbeat)
	engine.Go(func(stop, _ context.Context) { k.run(stop) })
	return k
}

func (k *keeper) interval() time.Duration { return min(k.engine.Env().Lease.Interval(), maxInterval) }

// look reads the family's layout, and so decides where the instance writes.
func (k *keeper) look(ctx context.Context) (situation, error) {
	began := time.Now()
	l, err := k.family.observe(ctx)
	if err != nil {
		return situation{}, err
	}
	fits := func(m member) bool { return m.exists() && k.family.definition(m) == k.declared.hash }
	now := &sight{situation{layout: l, liveFits: fits(l.live), nextFits: fits(l.next)}, began}
	for old := k.seen.Load(); old.at.Before(began) && !k.seen.CompareAndSwap(old, now); {
		old = k.seen.Load()
	}
	return now.situation, nil
}

// awaitTargets returns the indexes to write to. It looks for itself in a process whose engine does not run.
func (k *keeper) awaitTargets(ctx context.Context) (first, second member, err error) {
	seen := k.seen.Load()
	if first, second = seen.targets(); first.exists() && time.Since(seen.at) < 2*k.interval() {
		return first, second, nil
	}
	for began := time.Now(); ; {
		if err := k.sharedLook(ctx); err != nil {
			return member{}, member{}, err
		}
		if first, second = k.seen.Load().targets(); first.exists() {
			return first, second, nil
		}
		if time.Since(began) > indexPatience || !retry.Sleep(ctx, refreshRest) {
			return member{}, member{}, errNoIndex
		}
	}
}

// readersTarget returns the live index's target, as of a moment ago.
func (k *keeper) readersTarget(ctx context.Context) (string, error) {
	if seen := k.seen.Load(); !seen.live.exists() || time.Since(seen.at) > k.interval() {
		if err := k.sharedLook(ctx); err != nil {
			return "", err
		}
	}
	if live := k.seen.Load().live; live.exists() {
		return live.target(), nil
	}
	return "", errNoIndex
}

// bulk writes to one index, and has the keeper look at once if that is gone.
func (k *keeper) bulk(ctx context.Context, index string, writes []write) []error {
	errs := k.family.bulk(ctx, k.family.writer(index), writes)
	if slices.Contains(errs, errIndexGone) {
		select {
		case k.wake <- struct{}{}:
		default:
		}
	}
	return errs
}

func (k *keeper) run(ctx context.Context) {
	for ctx.Err() == nil {
		changed, err := k.tend(ctx)
		if ctx.Err() != nil {
			return
		}
		k.noteError(err)
		if changed && err == nil {
			continue
		}
		if !retry.Sleep(ctx, k.interval()/8) {
			return
		}
		select {
		case <-ctx.Done():
		case <-k.wake:
		case <-time.After(k.interval() * 7 / 8):
		}
	}
}

func (k *keeper) noteError(err error) {
	if err == nil {
		return
	}
	r := *k.report.Load()
	if r.Error != err.Error() {
		k.log.Warn("cannot keep the index", "error", err.Error())
	}
	r.Error = err.Error()
	k.report.Store(&r)
}

// tend takes one step, and reports whether it changed the layout.
func (k *keeper) tend(ctx context.Context) (changed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	s, err := k.look(ctx)
	if err != nil {
		return false, err
	}
	k.served = k.served || s.live.exists()
	if k.atRest(s) {
		return false, nil
	}
	// Heartbeats are read second, so an instance that is not among them will see at least this layout.
	among, err := k.peers(ctx)
	if err != nil {
		return false, err
	}
	s.agreed = among.all(func(p peer) bool { return p.Definition == k.declared.hash })
	if k.nameTaken(s) {
		if s.accident, err = k.family.empty(ctx); err != nil {
			return false, err
		}
	}
	if changed, err = k.take(ctx, s, among); changed && err != nil && k.overtaken(ctx, s) {
		return true, nil
	}
	if changed || err != nil {
		return changed, err
	}
	return k.deleteRetired(ctx, s.retired, among)
}

func (k *keeper) atRest(s situation) bool {
	last := k.report.Load()
	return s.step() == rest && len(s.retired)+len(s.foreign) == 0 && last.Phase == serving && last.Index == s.live.target() && last.Error == ""
}

// nameTaken reports whether an index stands where the alias should be.
func (k *keeper) nameTaken(s situation) bool {
	return slices.Equal(s.foreign, []string{k.family.alias})
}

// overtaken reports whether a step failed because another instance took one first.
func (k *keeper) overtaken(ctx context.Context, before situation) bool {
	now, err := k.look(ctx)
	return err == nil && (now.live != before.live || now.next != before.next)
}

func (k *keeper) take(ctx context.Context, s situation, among peers) (changed bool, err error) {
	switch s.step() {
	case create:
		if err := k.family.create(ctx, k.declared); err != nil {
			return true, fmt.Errorf("cannot make the index: %w", err)
		}
		k.log.Info("made an index")
		return true, nil
	case abandon:
		k.log.Info("giving up the next index: not every instance declares it", "index", s.next.name)
		return true, k.family.abandon(ctx, s.next)
	case promoteAtOnce:
		return true, k.family.promote(ctx, s.layout)
	case restoreAlias:
		k.log.Warn("putting the alias back", "index", s.unaliased[0].name)
		return true, k.family.restoreAlias(ctx, s.unaliased[0])
	case retireUnaliased:
		return true, k.family.retire(ctx, s.unaliased[0])
	case awaitRollout:
		k.report.Store(&report{Phase: rollingOut, Index: s.live.target()})
		return false, nil
	case fill:
		return k.fillNext(ctx, s, among)
	}
	return false, k.fillLive(ctx, s, among)
}

func (k *keeper) progress(ctx context.Context, index, replaces member, among peers) (progress, error) {
	sum := progress{Complete: true}
	for _, f := range k.fillers {
		p, err := f.fill(ctx, index, replaces, among)
		if err != nil {
			return progress{}, err
		}
		sum = progress{sum.Done + p.Done, sum.Total + p.Total, sum.Complete && p.Complete, sum.Lacking + p.Lacking, sum.Rechecking || p.Rechecking}
	}
	return sum, nil
}

// fillLive follows the filling of an index that had to go live empty.
func (k *keeper) fillLive(ctx context.Context, s situation, among peers) error {
	r := report{Phase: serving, Index: s.live.target(), Foreign: s.foreign}
	if last := k.report.Load(); last.Phase != serving || last.Index != r.Index {
		var err error
		if r.progress, err = k.progress(ctx, s.live, member{}, among); err != nil {
			return err
		}
		if !r.Complete {
			r.Phase = fillingLive
		}
	}
	k.report.Store(&r)
	return nil
}

// fillNext moves the alias once the next index is complete, and nothing is lost by it that an operator has not accepted.
func (k *keeper) fillNext(ctx context.Context, s situation, among peers) (changed bool, err error) {
	r := report{Phase: fillingNext, Index: s.next.target()}
	if r.progress, err = k.progress(ctx, s.next, s.live, among); err != nil {
		return false, err
	}
	r.Complete = r.Complete && among.all(func(p peer) bool { return p.writes(s.next) })
	confirmed, err := k.confirmed(ctx, s.next)
	if err != nil {
		return false, err
	}
	// An index that took the name after we had the alias was made by a stray write, and is no one's to keep.
	if !k.served || !k.nameTaken(s) {
		r.Foreign = s.foreign
	}
	if r.Complete && !confirmed && (r.Lacking > 0 || len(r.Foreign) > 0) {
		r.Phase = held
	}
	k.report.Store(&r)
	if !r.Complete || r.Phase == held || r.Rechecking && !confirmed {
		return false, nil
	}
	if err := k.family.refreshOnly(ctx, s.next.name); err != nil {
		return false, err
	}
	if err := k.family.promote(ctx, s.layout); err != nil {
		return true, fmt.Errorf("cannot move the alias: %w", err)
	}
	k.log.Info("moved the alias", "index", s.next.name)
	return true, k.family.refreshOnly(ctx, s.next.name)
}

// deleteRetired deletes an index once nobody writes to it, and searches that began on it have had time to end.
func (k *keeper) deleteRetired(ctx context.Context, retired []member, among peers) (changed bool, err error) {
	known := k.retiredAt
	k.retiredAt = map[member]time.Time{}
	for _, m := range retired {
		k.retiredAt[m] = time.Now()
		if since, ok := known[m]; ok {
			k.retiredAt[m] = since
		}
	}
	for m, since := range k.retiredAt {
		if time.Since(since) < k.engine.Config().Settle || !among.all(func(p peer) bool { return !p.writes(m) }) {
			continue
		}
		if err := k.forget(ctx, m); err != nil {
			return false, err
		}
		k.log.Info("deleting a retired index", "index", m.name)
		return true, k.family.delete(ctx, m)
	}
	return false, nil
}
