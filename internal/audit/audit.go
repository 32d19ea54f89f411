// Package audit finds and mends whatever the sync has missed.
//
// A pass goes through our own state and the source, builds each record, and has the sync send what differs from the
// sinks' fingerprints. Events make the sync quick, and the pass makes it certain. It runs on one instance at a time,
// behind live work, and stores how far it has come in the Ledger.
package audit

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ratchet/ratchet/internal/bucket"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
)

const (
	// After a pass the audit rests restFactor times as long as it worked, at least two leases and at most maxRest.
	restFactor = 50
	maxRest    = 24 * time.Hour
	// A pass that mends waits while the consumer has more than busyBacklog to deliver, but not beyond maxYield.
	busyBacklog = 1000
	maxYield    = 10 * time.Minute
)

// Auditor is an engine's audit.
type Auditor struct {
	engine *core.Engine
	syncer *entity.Syncer
	env    queue.Env
	lease  time.Duration

	// mu guards what the last poll found.
	mu     sync.Mutex
	ledger Ledger
	fleet  fleet

	// walk is the last pass that this instance worked on, with what it remembers of it. Only runPasses uses it.
	walk *walk
	// unstable lists the types whose Build has been named in the log.
	unstable []string
}

// Of returns the audit of an engine that has entities, and declares it on first use.
func Of(e *core.Engine) *Auditor { return core.Extension(e, newAuditor) }

// Declared returns the engine's audit, or nil if it has no entities.
func Declared(e *core.Engine) *Auditor { return core.Extension[*Auditor](e, nil) }

func newAuditor(e *core.Engine) *Auditor {
	a := &Auditor{engine: e, syncer: entity.Of(e), env: e.Env(), lease: e.Config().Lease}
	reader := a.syncer.Reader()
	reader.Before, reader.OnGap = a.poll, a.onGap
	a.syncer.Queue().Tasks[releasedTask] = a.importResync
	a.syncer.Queue().Go(a.runPasses)
	e.Go(func(stop, _ context.Context) {
		for retry.Sleep(stop, a.pollEvery()) {
			if err := a.poll(stop); err != nil && stop.Err() == nil {
				a.env.Log.Debug("could not read the audit's record", "error", err.Error())
			}
		}
	})
	e.AddToHeartbeat(heartbeatPart, a.describeBuild)
	a.addGauges()
	return a
}

func (a *Auditor) pollEvery() time.Duration { return min(a.lease/10, time.Second) }

func (a *Auditor) onGap(ctx context.Context, gap bucket.Gap, through uint64) error {
	_, err := a.update(ctx, func(l *Ledger) error {
		switch gap {
		case bucket.FirstPass:
			l.mend(FirstPass).AfterRevision = through
		case bucket.NewType:
			l.mend(NewType)
		case bucket.Takeover:
			l.resync(Takeover)
		}
		return nil
	})
	return err
}

// poll reads the ledger, asks for a pass at any sign of trouble, and tells the sync what it must know.
func (a *Auditor) poll(ctx context.Context) error {
	read := time.Now()
	fleet, err := a.readFleet(ctx)
	if err != nil {
		return err
	}
	ledger, err := a.update(ctx, func(l *Ledger) error {
		// Each is called whatever the others find.
		if found := []bool{a.noteLosses(l), l.noteFleet(fleet), l.noteDue()}; !slices.Contains(found, true) {
			return errUnchanged
		}
		return nil
	})
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ledger, a.fleet = ledger, fleet
	var audited time.Time
	if ledger.Last != nil {
		audited = ledger.Last.Ended
	}
	a.syncer.Notify(&entity.Notice{
		Audited: audited,
		Read:    read, Lost: ledger.Lost, Healing: ledger.Last == nil || ledger.Last.Began.Before(ledger.Lost) || ledger.Last.Deferred > 0,
		Collected: ledger.Floor.Revision, Incarnation: ledger.Floor.Incarnation,
		Forgotten: ledger.Forgotten, ForgottenKeys: ledger.ForgottenKeys,
		Mixed: fleet.mixed, Deployed: fleet.deployed, Destinations: fleet.destinations,
	})
	return nil
}

func (a *Auditor) noteLosses(l *Ledger) (found bool) {
	if epoch := a.engine.Epoch(a.env.State); epoch.Began.After(l.StateEpoch) {
		l.StateEpoch, found = epoch.Began, true
		if epoch.Loss != "" {
			// The seconds are above any count of removals that the lost states had.
			l.Lost, l.Floor.Incarnation = epoch.Began, max(l.Floor.Incarnation, uint64(epoch.Began.Unix())) //nolint:gosec // a time after 1970
			l.mend(StateLost).Requeue = true
		}
	}
	if epoch := a.engine.Epoch(a.env.Jobs); epoch.Began.After(l.JobsEpoch) {
		l.JobsEpoch, found = epoch.Began, true
		if epoch.Loss != "" {
			l.mend(JobsLost).Requeue = true
		}
	}
	return found
}

func (l *Ledger) noteFleet(f fleet) bool {
	if f.signature == "" || f.signature == l.Fleet {
		return false
	}
	l.Fleet = f.signature
	if i := slices.IndexFunc(l.Passes, func(p Pass) bool { return p.Mode == Mend }); i < 0 || !l.Passes[i].Began.IsZero() {
		l.mend(NewBuild)
	}
	return true
}

func (l *Ledger) noteDue() bool {
	if time.Now().Before(l.Next) || slices.ContainsFunc(l.Passes, func(p Pass) bool { return p.Mode == Mend }) {
		return false
	}
	l.mend(Routine)
	return true
}

func (a *Auditor) polled() (Ledger, fleet) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.ledger, a.fleet
}

// next returns the pass to work on: a refresh before a resync before one that mends.
func (l *Ledger) next() *Pass {
	for _, mode := range []Mode{Refresh, Resync, Mend} {
		for i := range l.Passes {
			if p := &l.Passes[i]; p.Mode == mode && !time.Now().Before(p.NotBefore) {
				return p
			}
		}
	}
	return nil
}

// errInterrupted ends the work on a pass that is cancelled, overtaken or taken over, or whose instance is stopping.
var errInterrupted = errors.New("the pass was interrupted")

func (a *Auditor) runPasses(stop, work context.Context) {
	for failures := 0; retry.Sleep(stop, a.pollEvery()/2); {
		switch err := a.runNext(stop, work); {
		case stop.Err() != nil:
		case err == nil, errors.Is(err, errInterrupted):
			failures = 0
		default:
			failures++
			a.env.Log.Warn("the audit failed and will go on", "error", err.Error())
			retry.Sleep(stop, min(retry.Stored.Delay(failures), a.lease))
		}
	}
}

// runNext works on the next pass, if one is ready and this instance is the one to.
func (a *Auditor) runNext(stop, work context.Context) error {
	me := a.env.Lease.Instance
	polled, fleet := a.polled()
	mine := func(l *Ledger) bool { return l.Owner == me || !slices.Contains(fleet.newest, l.Owner) }
	if polled.next() == nil || !mine(&polled) || !slices.Contains(fleet.newest, me) || a.engine.Ready() != nil {
		return nil
	}
	position, err := a.syncer.Reader().Position(stop)
	if err != nil || !position.Ours {
		return err
	}
	var pass *Pass
	ledger, err := a.update(stop, func(l *Ledger) error {
		if pass = l.next(); pass == nil || !mine(l) || !pass.mayStart(position) {
			return errInterrupted
		}
		if pass.Began.IsZero() {
			pass.Began = time.Now()
			pass.Destinations, _ = a.syncer.Destinations()
		}
		l.Owner = me
		return nil
	})
	if err != nil {
		return err
	}
	if a.walk == nil || a.walk.ID != pass.ID || a.walk.Cursor != pass.Cursor {
		a.walk = a.newWalk(ledger, *pass)
	}
	a.walk.position = position
	if err := a.walk.run(stop, work); err != nil {
		if !errors.Is(err, errInterrupted) {
			a.walk = nil
		}
		return err
	}
	a.walk = nil
	return a.poll(stop)
}

func (p *Pass) mayStart(consumer bucket.Position) bool {
	if p.Mode != Mend || !p.Began.IsZero() {
		return true
	}
	return consumer.Done >= p.AfterRevision && (consumer.Pending <= busyBacklog || time.Since(p.Asked) > maxYield)
}

func (a *Auditor) addGauges() {
	add := func(name, unit, description string, read func(*Ledger) float64) {
		a.engine.AddGauge(core.Gauge{Name: name, Unit: unit, Description: description, Observe: func(_ context.Context, observe core.Observer) {
			if ledger, _ := a.polled(); ledger.Version != 0 {
				observe(read(&ledger))
			}
		}})
	}
	add("ratchet.vanished", "{record}", "Records whose removal waits for an operator.", func(l *Ledger) float64 { return float64(l.Vanished.Count) })
	add("ratchet.audit.mended", "{record}", "Records that the audit has put right, in all of its passes.", func(l *Ledger) float64 { return float64(l.Mended) })
	add("ratchet.audit.age", "s", "Time since the audit's last whole pass ended.", func(l *Ledger) float64 {
		if l.Last == nil {
			return time.Since(l.StateEpoch).Seconds()
		}
		return time.Since(l.Last.Ended).Seconds()
	})
}

// MendedTotal returns how many records the pass has put right.
func (t *Tally) MendedTotal() (total uint64) {
	for _, count := range t.Mended {
		total += count
	}
	return total
}
