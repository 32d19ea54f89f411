package audit

import (
	"context"
	"maps"
	"slices"
	"time"

	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/store"
)

const (
	// maxForgotten bounds the keys that the ledger names. Past it, every answer is forgotten.
	maxForgotten = 1000
	// forgetFor is longer than a lookup keeps any answer.
	forgetFor = 6 * time.Minute
)

// Ask has a pass that mends start soon. Like the other requests, it needs only Attach.
func (a *Auditor) Ask(ctx context.Context, cause Cause) error {
	_, err := a.update(ctx, func(l *Ledger) error {
		l.mend(cause)
		return nil
	})
	return err
}

// StartResync has every record of the named types (none means all) sent again, at most perSecond a second
// if that is above 0. It returns the operator's unfinished resync instead, if there is one.
func (a *Auditor) StartResync(ctx context.Context, types []string, perSecond int) (pass Pass, _ error) {
	_, err := a.update(ctx, func(l *Ledger) error {
		if i := slices.IndexFunc(l.Passes, byOperator); i >= 0 {
			pass = l.Passes[i]
			return errUnchanged
		}
		p := l.resync(Operator)
		p.Types, p.Rate, l.Forgotten = types, perSecond, time.Now()
		pass = *p
		return nil
	})
	return pass, err
}

func byOperator(p Pass) bool { return p.Mode == Resync && p.Cause == Operator }

// CancelResync ends the operator's unfinished resync, and reports whether there was one.
func (a *Auditor) CancelResync(ctx context.Context) (cancelled bool, _ error) {
	_, err := a.update(ctx, func(l *Ledger) error {
		i := slices.IndexFunc(l.Passes, byOperator)
		cancelled = i >= 0
		if !cancelled {
			return errUnchanged
		}
		pass := l.Passes[i]
		pass.Cancelled, pass.Ended = true, time.Now()
		l.end(pass)
		return nil
	})
	return cancelled, err
}

// KeyChanged has every instance forget a lookup's answer, and the records that used it built again.
func (a *Auditor) KeyChanged(ctx context.Context, hash uint32) error {
	_, err := a.update(ctx, func(l *Ledger) error {
		now := time.Now()
		heard := now.Add(2 * a.pollEvery()) // by every instance
		maps.DeleteFunc(l.ForgottenKeys, func(_ uint32, at time.Time) bool { return now.Sub(at) > forgetFor })
		if l.ForgottenKeys == nil || len(l.ForgottenKeys) >= maxForgotten {
			if len(l.ForgottenKeys) > 0 {
				l.Forgotten = now
			}
			l.ForgottenKeys = map[uint32]time.Time{}
		}
		l.ForgottenKeys[hash] = now

		// A pass takes keys only until it is due, so that a stream of changes cannot put it off for ever.
		i := slices.IndexFunc(l.Passes, func(p Pass) bool { return p.Mode == Refresh && p.NotBefore.After(heard) && len(p.Keys) < maxForgotten })
		switch {
		case i >= 0:
			l.Passes[i].Keys = append(l.Passes[i].Keys, hash)
		case l.waitingRefreshes() < maxRefreshes:
			pass := newPass(Refresh, KeyChanged)
			pass.Keys, pass.NotBefore = []uint32{hash}, heard.Add(a.pollEvery())
			l.Passes = append(l.Passes, pass)
		case !slices.ContainsFunc(l.Passes, func(p Pass) bool { return p.Mode == Mend && p.NotBefore.After(heard) }):
			l.mend(KeyChanged).NotBefore = heard.Add(a.lease)
		}
		return nil
	})
	return err
}

// maxRefreshes is how many may be queued before one pass that looks at everything is cheaper.
const maxRefreshes = 8

func (l *Ledger) waitingRefreshes() (count int) {
	for _, p := range l.Passes {
		if p.Mode == Refresh {
			count++
		}
	}
	return count
}

// What the first release stores of its scans: a task, its progress, and the proof that a first pass needs none.
const (
	releasedTask     = "resync"
	releasedProgress = "resync."
	releasedProof    = "firstpass"
)

// releasedResync is the data of such a task, or its progress.
type releasedResync struct {
	ID        string   `json:"id"`
	Cause     Cause    `json:"cause"`
	Types     []string `json:"types"`
	Rate      int      `json:"rate"`
	Through   uint64   `json:"through"`
	After     uint64   `json:"after"`
	Done      uint64   `json:"done"`
	Finished  bool     `json:"finished"`
	Cancelled bool     `json:"cancelled"`
}

func (r releasedResync) ended() bool { return r.Finished || r.Cancelled }

// importResync turns a scan that the first release has left into a pass, which goes on from where that stopped.
func (a *Auditor) importResync(ctx context.Context, data []byte, _ time.Time) (time.Duration, error) {
	var scan releasedResync
	if err := json.Unmarshal(data, &scan); err != nil {
		return 0, err
	}
	progress, err := a.env.State.GetFresh(ctx, releasedProgress+store.Token(scan.ID))
	if err != nil {
		return 0, err
	}
	_ = json.Unmarshal(progress[0].Data, &scan) // without it, the scan has not begun
	if _, err := a.update(ctx, func(l *Ledger) error {
		switch {
		case scan.ended():
			return errUnchanged
		case scan.Cause == Operator, scan.Cause == Takeover:
			p := l.resync(scan.Cause)
			p.ID, p.Types, p.Rate, p.Cursor, p.Done = scan.ID, scan.Types, scan.Rate, scan.After, scan.Done
		default:
			l.mend(scan.Cause).AfterRevision = scan.Through
		}
		return nil
	}); err != nil || progress[0].Seq == 0 {
		return 0, err
	}
	_, err = a.env.State.Delete(ctx, progress[0].Seq)
	return 0, err
}
