package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	fastjson "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/view/storage"
)

// format is the version of what this file stores.
const format = 1

// A Map is stored as two slots, named after it with these suffixes. Each holds an array of entries, which
// databases can index, and has their highest version and no event ID.
//
// To a release that knows no Map they are fields that it does not know. It passes them on, and drops one once
// all of its entries are obsolete. The obsolete entries that it leaves behind are skipped when they are read.
const (
	entriesSuffix = ":entries"
	removedSuffix = ":removed"
)

type entry struct {
	Key string `json:"key"`
	slot
}

type meta struct {
	Format int `json:"format"`
	marks
	Held slots `json:"held,omitempty"` // the fields, while readers must not see them
}

var errDamaged = fmt.Errorf("%w: it is damaged, or was not written by a view", ErrUnreadable)

func readState(record storage.Record) (*state, error) {
	if record.Meta == nil {
		return &state{fields: slots{}}, nil
	}
	var m meta
	err := fastjson.Unmarshal(record.Meta, &m)
	if m.Format > format {
		return nil, fmt.Errorf("%w: it has format %d, which needs a newer Ratchet", ErrUnreadable, m.Format)
	}
	s := &state{marks: m.marks, fields: m.Held}
	if err == nil && s.live() {
		err = fastjson.Unmarshal(record.Data, &s.fields)
	}
	if err != nil || m.Format != format || s.Newest == nil || s.unpackMaps() != nil {
		return nil, errDamaged
	}
	if s.fields == nil {
		s.fields = slots{}
	}
	return s, nil
}

func (s *state) unpackMaps() error {
	for name, packed := range s.fields {
		if packed.EventID != "" {
			continue
		}
		var entries []entry
		if err := fastjson.Unmarshal(packed.Data, &entries); err != nil {
			return err
		}
		delete(s.fields, name)
		into := s.entries(name[:max(0, strings.LastIndex(name, ":"))])
		for _, e := range entries {
			if s.obsolete(e.Version) {
				s.untidy = true
			} else {
				into[e.Key] = e.slot
			}
		}
	}
	return nil
}

// packed returns the fields and the maps as they are stored.
func (s *state) packed() (slots, error) {
	if len(s.keyed) == 0 {
		return s.fields, nil
	}
	all := maps.Clone(s.fields)
	for field, keys := range s.keyed {
		arrays := map[string][]entry{}
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			suffix := entriesSuffix
			if keys[key].Data == nil {
				suffix = removedSuffix
			}
			arrays[suffix] = append(arrays[suffix], entry{key, keys[key]})
		}
		for suffix, entries := range arrays {
			data, err := fastjson.Marshal(entries)
			if err != nil {
				return nil, err
			}
			array := slot{Data: data}
			for _, e := range entries {
				array.Version = max(array.Version, e.Version)
			}
			all[field+suffix] = array
		}
	}
	return all, nil
}

// record returns the state as the successor of the given stored version.
func (s *state) record(id string, version uint64) (storage.Record, error) {
	r := storage.Record{ID: id, Version: version, UpdatedAt: s.Newest.Time}
	if s.Created != nil {
		r.CreatedAt = s.Created.Time
	}
	fields, err := s.packed()
	if err != nil {
		return r, err
	}
	m := meta{Format: format, marks: s.marks}
	if !s.live() {
		m.Held = fields
	} else if r.Data, err = fastjson.Marshal(fields); err != nil {
		return r, err
	}
	r.Meta, err = fastjson.Marshal(&m)
	return r, err
}
