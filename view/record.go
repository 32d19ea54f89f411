package view

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	fastjson "github.com/goccy/go-json"
	"github.com/tidwall/gjson"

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

type meta struct {
	Format int `json:"format"`
	marks
	Held json.RawMessage `json:"held,omitempty"` // the fields, while readers must not see them
}

var errDamaged = fmt.Errorf("%w: it is damaged, or was not written by a view", ErrUnreadable)

func readState(record storage.Record) (*state, error) {
	if record.Meta == nil {
		return &state{}, nil
	}
	var m meta
	err := fastjson.Unmarshal(record.Meta, &m)
	if m.Format > format {
		return nil, fmt.Errorf("%w: it has format %d, which needs a newer Ratchet", ErrUnreadable, m.Format)
	}
	s := &state{marks: m.marks}
	if err == nil && s.live() {
		err = s.readFields(record.Data)
	} else if err == nil && m.Held != nil {
		err = s.readFields(m.Held)
	}
	if err != nil || m.Format != format || s.Newest == nil {
		return nil, errDamaged
	}
	return s, nil
}

func (s *state) readFields(text []byte) error {
	var stored map[string]*slot // a map of pointers is a fifth of the size
	if err := fastjson.Unmarshal(text, &stored); err != nil {
		return err
	}
	s.fields = make([]entry, 0, len(stored))
	for name, field := range stored {
		if field == nil {
			return errDamaged
		}
		if field.EventID != "" {
			s.set(place{field: name}, *field)
		} else if err := s.readEntries(name, field.Data); err != nil {
			return err
		}
	}
	return nil
}

func (s *state) readEntries(name string, text []byte) error {
	var entries []entry
	if err := fastjson.Unmarshal(text, &entries); err != nil {
		return err
	}
	field := name[:max(0, strings.LastIndex(name, ":"))]
	for _, e := range entries {
		if s.obsolete(e.Version) {
			s.untidy = true
		} else {
			s.set(place{field: field, keyed: true, key: e.Key}, e.slot)
		}
	}
	return nil
}

// record returns the state as the successor of the given stored version.
func (s *state) record(id string, version uint64) (storage.Record, error) {
	r := storage.Record{ID: id, Version: version, UpdatedAt: s.Newest.Time}
	if s.Created != nil {
		r.CreatedAt = s.Created.Time
	}
	m := meta{Format: format, marks: s.marks}
	if fields := s.encodeFields(); s.live() {
		r.Data = fields
	} else if string(fields) != "{}" {
		m.Held = fields
	}
	var err error
	r.Meta, err = fastjson.Marshal(&m)
	return r, err
}

// encodeFields writes its JSON by hand, since an encoder would check and copy every value again.
func (s *state) encodeFields() []byte {
	all := slices.Clip(s.fields)
	for _, field := range slices.Sorted(maps.Keys(s.keyed)) {
		all = append(all, s.keyed[field].pack(field)...)
	}
	room := 2
	for _, e := range all {
		room += 80 + len(e.Key) + len(e.EventID) + len(e.Data)
	}
	text := append(make([]byte, 0, room), '{')
	for i, e := range all {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(gjson.AppendJSONString(text, e.Key), ":{"...)
		text = append(e.appendMembers(text), '}')
	}
	return append(text, '}')
}

// pack returns the one or two slots that a Map is stored as.
func (keys slots) pack(field string) []entry {
	arrays := []entry{{Key: field + entriesSuffix}, {Key: field + removedSuffix}}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		e, array := keys[key], &arrays[0]
		if e.Data == nil {
			array = &arrays[1]
		}
		array.Version = max(array.Version, e.Version)
		array.Data = gjson.AppendJSONString(append(array.Data, `,{"key":`...), key)
		array.Data = append(e.appendMembers(append(array.Data, ',')), '}')
	}
	arrays = slices.DeleteFunc(arrays, func(array entry) bool { return array.Data == nil })
	for i := range arrays {
		arrays[i].Data[0] = '[' // in place of the first comma
		arrays[i].Data = append(arrays[i].Data, ']')
	}
	return arrays
}

func (s slot) appendMembers(text []byte) []byte {
	text = strconv.AppendInt(append(text, `"version":`...), s.Version, 10)
	if s.EventID != "" {
		text = gjson.AppendJSONString(append(text, `,"eventId":`...), s.EventID)
		text = gjson.AppendJSONString(append(text, `,"digest":`...), s.Digest)
	}
	if s.Data != nil {
		text = append(append(text, `,"data":`...), s.Data...)
	}
	return text
}
