package entity

import (
	"slices"

	"github.com/ratchet/ratchet/internal/store"
)

// version identifies a source revision. Its time only tells the revisions of a recreated bucket from those
// of the old one: whenever number and time do not agree on an order, the source itself is asked.
type version struct {
	Revision uint64 `json:"r"`
	Time     int64  `json:"t"`
}

func versionOf(entry store.Entry) version { return version{entry.Seq, entry.Time.UnixNano()} }

// follows reports whether v is the same as other, or plainly newer.
func (v version) follows(other version) bool {
	return v == other || v.Revision > other.Revision && v.Time >= other.Time
}

// state is what is stored for one record. It is written as a claim, before the work that it describes.
// That work has been done once the claim's ticket no longer lists the key, unless Dirty is set.
type state struct {
	Ticket string `json:"ticket"`
	// Seen is the newest revision, and Reason why it is a dead letter, if it is.
	Seen   version `json:"seen"`
	Reason string  `json:"reason,omitempty"`
	// Good is the newest good revision, if that is not Seen, and Deleted says that it is a delete.
	Good    *version `json:"good,omitempty"`
	Deleted bool     `json:"deleted,omitempty"`
	// Live says that the sinks hold the record; Creating, that this claim put it there.
	Live     bool   `json:"live,omitempty"`
	Creating bool   `json:"creating,omitempty"`
	Removals uint64 `json:"removals,omitempty"`
	Waits    string `json:"waits,omitempty"`
	Needs    []need `json:"needs,omitempty"`
	// Sent is when a send was last claimed, and Unsure when one was last left without an answer, in Unix microseconds.
	Sent   int64 `json:"sent,omitempty"`
	Unsure int64 `json:"unsure,omitempty"`

	// Dirty says that the sends are to be repeated; Rewire, that the edges, share and notes are too.
	Dirty    bool `json:"dirty,omitempty"`
	Rewire   bool `json:"rewire,omitempty"`
	Attempts int  `json:"attempts,omitempty"`
	// Confirmed has the fingerprints of the messages that did arrive, which a retry need not repeat.
	Confirmed []uint64 `json:"confirmed,omitempty"`
	// Blind says that the claim went out before its ticket was known to be stored.
	Blind bool `json:"blind,omitempty"`

	// Share is what a parent's children were last told, and Shared what its good revision shares.
	Share  *share `json:"share,omitempty"`
	Shared string `json:"shared,omitempty"`
}

func (s *state) good() version {
	if s.Good != nil {
		return *s.Good
	}
	return s.Seen
}

func (s *state) setGood(v version) {
	if s.Good = nil; v != s.Seen {
		s.Good = new(v)
	}
}

// same reports whether storing s in place of prior would change nothing that matters.
func (s *state) same(prior *state) bool {
	return s.Seen == prior.Seen && s.Reason == prior.Reason && s.good() == prior.good() && s.Deleted == prior.Deleted &&
		s.Live == prior.Live && s.Waits == prior.Waits && slices.Equal(s.Needs, prior.Needs) &&
		s.Share == prior.Share && !s.Dirty && !prior.Dirty
}

// need is a parent that a record was built from, or a parent or lookup that it lacked.
type need struct {
	// Kind names a parent's kind, or a lookup.
	Kind   string `json:"kind"`
	ID     string `json:"id"`
	Lookup bool   `json:"lookup,omitempty"`
	// Value is the parent's share, if the record depends on it.
	Value   string `json:"value,omitempty"`
	Missing bool   `json:"missing,omitempty"`
}

// target drops what was found, leaving what was needed.
func (n need) target() need { return need{Kind: n.Kind, ID: n.ID, Lookup: n.Lookup} }

// name is the need's part of the keys of its edges and share.
func (n need) name() string {
	if n.Lookup {
		return "lookup." + n.Kind + "." + store.Token(n.ID)
	}
	return "parent." + n.Kind + "." + store.Token(n.ID)
}

// share is what a parent tells its children. It has a key of its own, so that
// a parent's other changes do not fail its children's conditional writes.
type share struct {
	Live  bool   `json:"live"`
	Value string `json:"value,omitempty"`
	// Of is the revision it was worked out from. A later good one that shares the same is not noted.
	Of version `json:"of"`
}

type storedShare struct {
	share
	seq uint64
}

func stateKey(kind *Kind, id string) string { return "record." + kind.Name + "." + store.Token(id) }
func shareKey(n need) string                { return "share." + n.name() }
func edgePrefix(name string) string         { return "edge." + name + "." }

// marker is a record's value in the markers bucket.
type marker string

const (
	markerLive    marker = "1"
	markerDeleted marker = "!del"
)

// markerOf counts any other value as live, as a reader that only knows the tombstone would.
func markerOf(entry store.Entry) marker {
	switch {
	case entry.Seq == 0 || entry.Deleted:
		return ""
	case marker(entry.Data) == markerDeleted:
		return markerDeleted
	}
	return markerLive
}
