package view

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/lossless"
)

// state is all that is known of one model. Every part of it is a maximum over the events seen, and a maximum
// does not depend on order or repetition: that is the whole of the guarantee.
//
// Values stay JSON, so an instance that does not know a newly added field passes it on untouched.
type state struct {
	marks
	// fields is sorted. They are few, and a map would take several times the memory.
	fields []entry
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

// slots are the keys of a Map.
type slots map[string]slot

// entry is a slot with the name of its field, or with its key in a Map.
type entry struct {
	Key string `json:"key"`
	slot
}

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
		offered := slot{c.Version, c.EventID, c.digest, a.data}
		stored, present := s.get(a.place)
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
			s.set(a.place, offered)
			changed = true
		}
	}
	return changed
}

// place is a field, or a key of a Map.
type place struct {
	field string
	keyed bool
	key   string
}

func (s *state) get(at place) (stored slot, present bool) {
	if at.keyed {
		stored, present = s.keyed[at.field][at.key]
	} else if i, found := s.find(at.field); found {
		stored, present = s.fields[i].slot, true
	}
	return stored, present
}

func (s *state) set(at place, value slot) {
	if !at.keyed {
		i, found := s.find(at.field)
		if !found {
			s.fields = slices.Insert(s.fields, i, entry{Key: at.field})
		}
		s.fields[i].slot = value
		return
	}
	if s.keyed == nil {
		s.keyed = map[string]slots{}
	}
	if s.keyed[at.field] == nil {
		s.keyed[at.field] = slots{}
	}
	s.keyed[at.field][at.key] = value
}

func (s *state) find(field string) (int, bool) {
	return slices.BinarySearchFunc(s.fields, field, func(e entry, field string) int { return cmp.Compare(e.Key, field) })
}

func (s *state) dropObsolete() {
	s.fields = slices.DeleteFunc(s.fields, func(e entry) bool { return s.obsolete(e.Version) })
	for _, entries := range s.keyed {
		maps.DeleteFunc(entries, func(_ string, e slot) bool { return s.obsolete(e.Version) })
	}
}

func raise(current **mark, offered mark) bool {
	if m := *current; m != nil && cmp.Or(cmp.Compare(offered.Version, m.Version), offered.Time.Compare(m.Time)) <= 0 {
		return false
	}
	*current = new(offered)
	return true
}
