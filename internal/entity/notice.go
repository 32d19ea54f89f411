package entity

import (
	"time"

	"github.com/ratchet/ratchet/internal/reconcile"
)

// Notice is what the audit has every instance know. It is not changed once it is given to Notify.
type Notice struct {
	// Read is when it was read from the state stream.
	Read time.Time
	// Lost is when the state was found to be lost. An older revision without a state may have been synced,
	// and a state whose last send is older may be from a backup.
	Lost time.Time
	// Healing says that no pass has been through all records since then.
	Healing bool
	// Audited is when the last whole pass ended. It has left to the consumer what that had yet to deliver.
	Audited time.Time
	// Collected is the time of the newest revision whose state may have been collected,
	// and Incarnation is above every one that a collected state has used.
	Collected   time.Time
	Incarnation uint64
	// Lookups' answers from before Forgotten are not believed, nor those from before the time of their key's hash.
	Forgotten     time.Time
	ForgottenKeys map[uint32]time.Time

	// Mixed says that instances of different builds run, and Deployed is when the newest of them started.
	Mixed    bool
	Deployed time.Time
	// Destinations lists those of all live instances. It is nil while they are not known.
	Destinations []string
}

// Notify replaces the notice.
func (s *Syncer) Notify(n *Notice) { s.notice.Store(n) }

// mayBeCollected reports whether a revision without a state may be older than one that has been forgotten.
func (s *Syncer) mayBeCollected(r reconcile.Revision) bool {
	n := s.notice.Load()
	return time.Since(n.Read) > s.config.Lease || !time.Unix(0, r.Written).After(n.Collected)
}
