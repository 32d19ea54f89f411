package ops

import (
	"context"
	"errors"
	"time"

	"github.com/ratchet/ratchet/internal/audit"
	"github.com/ratchet/ratchet/internal/entity"
)

// A Sink is what one sink of the synced entities is owed.
type Sink struct {
	Name string `json:"name"`
	// Owed counts the records in its backlog. They leave it up to 1,000 at a time.
	Owed uint64 `json:"owed"`
	// Oldest is when the oldest of them was last queued; zero if there is none.
	Oldest time.Time `json:"oldest,omitzero"`
}

// Audit is the state of the background pass that finds and mends what the sync has missed.
type Audit struct {
	// Ended is when the last whole pass did, Checked how many records it built, and Mended what it put right, by kind.
	Ended   time.Time         `json:"ended,omitzero"`
	Checked uint64            `json:"checked"`
	Mended  map[string]uint64 `json:"mended,omitempty"`
	// Unbuilt counts the records that it could not build, and so could not check.
	Unbuilt uint64 `json:"unbuilt,omitempty"`
	// Next is when the next pass is due. Cause says why one is asked for or under way, and Done and Total how far it is.
	Next  time.Time `json:"next,omitzero"`
	Cause string    `json:"cause,omitempty"`
	Done  uint64    `json:"done,omitempty"`
	Total uint64    `json:"total,omitempty"`
	// Vanished counts the records whose removal waits for [API.ConfirmVanished], since VanishedSince.
	Vanished      uint64    `json:"vanished"`
	VanishedSince time.Time `json:"vanished_since,omitzero"`
}

// HandBack says whether another program could take the consumer over now, and miss nothing.
type HandBack struct {
	Safe bool `json:"safe"`
	// Stranded says what is acknowledged and not yet done, which only this program knows of.
	Stranded string `json:"stranded,omitempty"`
}

// describeSync fills in what a status says of synced entities.
func (a *API) describeSync(ctx context.Context, status *Status) error {
	syncer := entity.Declared(a.engine)
	if syncer == nil {
		return nil
	}
	for _, sink := range syncer.Sinks() {
		owed, err := sink.Owed(ctx)
		if err != nil {
			return err
		}
		status.Sinks = append(status.Sinks, Sink{sink.Name(), owed.Records, owed.Oldest})
	}
	ledger, err := audit.Declared(a.engine).Ledger(ctx)
	if err != nil {
		return err
	}
	status.Audit = &Audit{Next: ledger.Next, Vanished: ledger.Vanished.Count, VanishedSince: ledger.Vanished.Since}
	if last := ledger.Last; last != nil {
		status.Audit.Ended, status.Audit.Checked, status.Audit.Mended, status.Audit.Unbuilt = last.Ended, last.Done, last.Mended, last.Unbuilt
	}
	for _, pass := range ledger.Passes {
		switch pass.Mode {
		case audit.Resync:
			status.Resyncs = append(status.Resyncs, resyncProgress(pass))
		case audit.Mend:
			status.Audit.Cause, status.Audit.Done, status.Audit.Total = string(pass.Cause), pass.Done, pass.Total
		case audit.Refresh:
		}
	}
	if a.engine.Config().Markers != "" {
		status.HandBack, err = a.handBack(ctx, syncer, status)
	}
	return err
}

func (a *API) handBack(ctx context.Context, syncer *entity.Syncer, status *Status) (*HandBack, error) {
	unfinished, err := syncer.Unfinished(ctx)
	if err != nil {
		return nil, err
	}
	counts, err := a.engine.Notes().Counts(ctx)
	var stranded string
	switch {
	case unfinished:
		stranded = "records are owed to a sink, or are to be tried again"
	case counts.Waiting.Total() > 0:
		stranded = "records wait"
	case len(status.Resyncs) > 0:
		stranded = "a resync is unfinished"
	case status.Audit.Vanished > 0:
		stranded = "records have vanished"
	}
	return &HandBack{stranded == "", stranded}, err
}

// A Removal is a record that has vanished.
type Removal struct {
	Key string `json:"key"`
	// Reason is "key gone", "bucket recreated", "lookup gone" or "no longer built".
	Reason string `json:"reason"`
}

// Vanished returns how many records the audit would have removed, had that not looked like an accident, and calls visit
// for each until that returns false. The count includes the children that would follow, which are not visited.
func (a *API) Vanished(ctx context.Context, visit func(Removal) bool) (uint64, error) {
	if _, err := a.syncer(ctx, nil); err != nil {
		return 0, err
	}
	auditor := audit.Declared(a.engine)
	ledger, err := auditor.Ledger(ctx)
	if err != nil || ledger.Vanished.Count == 0 || visit == nil {
		return ledger.Vanished.Count, err
	}
	return ledger.Vanished.Count, auditor.EachVanished(ctx, ledger.Vanished, func(page []audit.Removal) bool {
		for _, removal := range page {
			if !visit(Removal{removal.Key, string(removal.Why)}) {
				return false
			}
		}
		return true
	})
}

// ConfirmVanished has the service remove the records that have vanished, if they are no more than count.
// It reads each from the source again, so one that has come back stays.
func (a *API) ConfirmVanished(ctx context.Context, count uint64) error {
	if _, err := a.syncer(ctx, nil); err != nil {
		return err
	}
	err := audit.Declared(a.engine).Confirm(ctx, count)
	if errors.Is(err, audit.ErrChanged) {
		return errors.New("nothing was removed: more records have vanished meanwhile, so look at them again")
	}
	return err
}
