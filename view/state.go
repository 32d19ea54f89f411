package view

import (
	"cmp"
	"encoding/json"
	"maps"
	"time"

	"github.com/ratchet/ratchet/internal/lossless"
)

// state is all that is known of one model. Every part of it is a maximum over the events seen, and a maximum
// does not depend on order or repetition: that is the whole of the guarantee.
//
// Values stay JSON, so an instance that does not know a newly added field passes it on untouched.
type state struct {
	marks
	fields slots
	// keyed has the keys of each Map.
	keyed map[string]slots
	// untidy says that the stored form has obsolete keys, which a write would remove.
	untidy bool
}

type marks struct {
	Created *mark `json:"created,omitempty"` // the newest create
	Deleted *mark `json:"deleted,omitempty"` // the newest delete
	Newest  *mark `json:"newest,omitempty"`  // the newest event of any kind
}

type mark struct {
	Version int64     `json:"version"`
	Time    time.Time `json:"time"`
	// EventID is kept of a create or a delete, though not by the first release. It decides nothing in a model.
	EventID string `json:"eventId,omitempty"`
}

// slots are fields by name, or the entries of a Map by key.
type slots map[string]slot

// slot is a stored value, with the event that it came from. Without Data, that event cleared it.
type slot struct {
	Version int64           `json:"version"`
	EventID string          `json:"eventId,omitempty"`
	Digest  string          `json:"digest,omitempty"` // of the event's type and body, in case a producer reuses an ID
	Data    json.RawMessage `json:"data,omitempty"`
}

func (s slot) compare(other slot) int {
	if s.Version != other.Version {
		return cmp.Compare(s.Version, other.Version)
	}
	return cmp.Or(compareIDs(s.EventID, other.EventID), cmp.Compare(s.Digest, other.Digest))
}

// live reports whether readers see the model. A delete beats a create of the same version.
func (s *state) live() bool {
	return s.Created != nil && (s.Deleted == nil || s.Created.Version > s.Deleted.Version)
}

// waiting reports whether the model has had updates that only a create can show to readers.
func (s *state) waiting() bool {
	return !s.live() && s.Newest != nil && !s.obsolete(s.Newest.Version)
}

// obsolete reports whether a version belongs to an earlier life of the model.
func (s *state) obsolete(version int64) bool {
	return s.Created != nil && version < s.Created.Version || s.Deleted != nil && version <= s.Deleted.Version
}

// absorb merges one event into the state, and reports whether that changed it.
func (s *state) absorb(c *change, report func(Conflict)) bool {
	changed := raise(&s.Newest, mark{Version: c.Version, Time: c.Time})
	if c.kind == create && raise(&s.Created, c.mark) || c.kind == remove && raise(&s.Deleted, c.mark) {
		s.dropObsolete()
		changed = true
	}
	if s.obsolete(c.Version) {
		return changed
	}
	for _, a := range c.assignments {
		in, name := s.fields, a.field
		if a.keyed {
			in, name = s.entries(a.field), a.key
		}
		offered := slot{c.Version, c.EventID, c.digest, a.data}
		stored, present := in[name]
		order := offered.compare(stored)
		if present && offered.Version == stored.Version {
			same := offered.EventID == stored.EventID && lossless.EqualJSON(offered.Data, stored.Data)
			if same && order <= 0 {
				continue
			}
			if !same && order != 0 {
				report(newConflict(c.modelID, a.field, offered, stored))
			}
		}
		// The very same event gives another value only after its handler was corrected.
		if order >= 0 || !present {
			in[name], changed = offered, true
		}
	}
	return changed
}

// entries returns the keys of a Map, ready to be added to.
func (s *state) entries(field string) slots {
	if s.keyed == nil {
		s.keyed = map[string]slots{}
	}
	if s.keyed[field] == nil {
		s.keyed[field] = slots{}
	}
	return s.keyed[field]
}

func (s *state) dropObsolete() {
	obsolete := func(_ string, stored slot) bool { return s.obsolete(stored.Version) }
	maps.DeleteFunc(s.fields, obsolete)
	for _, entries := range s.keyed {
		maps.DeleteFunc(entries, obsolete)
	}
}

func raise(current **mark, offered mark) bool {
	if m := *current; m != nil && cmp.Or(cmp.Compare(offered.Version, m.Version), offered.Time.Compare(m.Time)) <= 0 {
		return false
	}
	*current = new(offered)
	return true
}
