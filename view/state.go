package view

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	fastjson "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/lossless"
	"github.com/ratchet/ratchet/view/storage"
)

// format is the version of what this file stores.
const format = 1

// state is all that is known of one model. Every part of it is a maximum over the events seen, and a maximum
// does not depend on order or repetition: that is the whole of the guarantee.
//
// Fields stay JSON, so an instance that does not know a newly added field passes it on untouched.
type state struct {
	meta
	fields map[string]slot
}

type meta struct {
	Format  int             `json:"format"`
	Created *mark           `json:"created,omitempty"` // the newest create
	Deleted *mark           `json:"deleted,omitempty"` // the newest delete
	Newest  *mark           `json:"newest,omitempty"`  // the newest event of any kind
	Held    map[string]slot `json:"held,omitempty"`    // the fields, while readers must not see them
}

type mark struct {
	Version int64     `json:"version"`
	Time    time.Time `json:"time"`
}

// slot is a stored field, with the event that it came from.
type slot struct {
	Version int64           `json:"version"`
	EventID string          `json:"eventId"`
	Digest  string          `json:"digest"` // of the event's type and body, in case a producer reuses an ID
	Data    json.RawMessage `json:"data,omitempty"`
}

func (s slot) compare(other slot) int {
	return cmp.Or(cmp.Compare(s.Version, other.Version), cmp.Compare(s.EventID, other.EventID), cmp.Compare(s.Digest, other.Digest))
}

// live reports whether readers see the model. A delete beats a create of the same version.
func (s *state) live() bool {
	return s.Created != nil && (s.Deleted == nil || s.Created.Version > s.Deleted.Version)
}

// obsolete reports whether a version belongs to an earlier life of the model.
func (s *state) obsolete(version int64) bool {
	return s.Created != nil && version < s.Created.Version || s.Deleted != nil && version <= s.Deleted.Version
}

// absorb merges one event into the state, and reports whether that changed it.
func (s *state) absorb(c *change, report func(Conflict)) bool {
	changed := raise(&s.Newest, &c.mark)
	if c.kind == create && raise(&s.Created, &c.mark) || c.kind == remove && raise(&s.Deleted, &c.mark) {
		maps.DeleteFunc(s.fields, func(_ string, field slot) bool { return s.obsolete(field.Version) })
		changed = true
	}
	if s.obsolete(c.Version) {
		return changed
	}
	for _, a := range c.assignments {
		offered := slot{c.Version, c.eventID, c.digest, a.data}
		stored, present := s.fields[a.name]
		order := offered.compare(stored)
		if present && offered.Version == stored.Version {
			same := offered.EventID == stored.EventID && lossless.EqualJSON(offered.Data, stored.Data)
			if same && order <= 0 {
				continue
			}
			if !same && order != 0 {
				report(newConflict(c.modelID, a.name, offered, stored))
			}
		}
		// The very same event gives another value only after its handler was corrected.
		if order >= 0 || !present {
			s.fields[a.name], changed = offered, true
		}
	}
	return changed
}

func raise(current **mark, offered *mark) bool {
	if m := *current; m != nil && cmp.Or(cmp.Compare(offered.Version, m.Version), offered.Time.Compare(m.Time)) <= 0 {
		return false
	}
	*current = offered
	return true
}

var errUnreadable = errors.New("the stored model is damaged, or was not written by a view")

func readState(record storage.Record) (*state, error) {
	s := &state{meta: meta{Format: format}}
	if record.Meta != nil {
		s.Format = 0
		err := fastjson.Unmarshal(record.Meta, &s.meta)
		if s.Format > format {
			return nil, fmt.Errorf("the stored model has format %d, which needs a newer Ratchet", s.Format)
		}
		s.fields, s.Held = s.Held, nil
		if err == nil && s.live() {
			err = fastjson.Unmarshal(record.Data, &s.fields)
		}
		if err != nil || s.Format != format || s.Newest == nil {
			return nil, errUnreadable
		}
	}
	if s.fields == nil {
		s.fields = map[string]slot{}
	}
	return s, nil
}

// record returns the state as the successor of the given stored version.
func (s *state) record(id string, version uint64) (r storage.Record, err error) {
	r = storage.Record{ID: id, Version: version, UpdatedAt: s.Newest.Time}
	if s.Created != nil {
		r.CreatedAt = s.Created.Time
	}
	m := s.meta
	if !s.live() {
		m.Held = s.fields
	} else if r.Data, err = fastjson.Marshal(s.fields); err != nil {
		return r, err
	}
	r.Meta, err = fastjson.Marshal(&m)
	return r, err
}
