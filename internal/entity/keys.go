package entity

import (
	"strings"

	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/store"
)

// What the keys of the entities' entries in the state stream start with.
const (
	RecordPrefix = "record."
	EdgePrefix   = "edge."
	SharePrefix  = "share."
	CheckPrefix  = "check."
)

// StateKey returns the key of a record's state.
func StateKey(kind *Kind, id string) string { return RecordPrefix + kind.Name + "." + store.Token(id) }

// SourceKey is the inverse of StateKey. It returns "" for a type that is not declared, or an ID that is not known in full.
func (s *Syncer) SourceKey(state store.Entry) string {
	name, token, _ := strings.Cut(strings.TrimPrefix(state.Key, RecordPrefix), ".")
	kind, id := s.Kind(name), store.Text(token)
	if strings.Contains(token, "==") {
		stored, _ := DecodeState(state)
		id = stored.ID
	}
	if kind == nil || id == "" {
		return ""
	}
	return kind.Prefix + id
}

// NeedName is a need's part of the keys of its edges and share.
func NeedName(n reconcile.Need) string {
	if n.Lookup {
		return "lookup." + n.Kind + "." + store.Token(n.ID)
	}
	return "parent." + n.Kind + "." + store.Token(n.ID)
}

func shareKey(n reconcile.Need) string { return SharePrefix + NeedName(n) }
func edgesOf(needName string) string   { return EdgePrefix + needName + "." }

func revisionOf(entry store.Entry) reconcile.Revision {
	return reconcile.Revision{Number: entry.Seq, Written: entry.Time.UnixNano()}
}

// DecodeState returns a stored state. One that is unreadable is as good as lost, and its record is synced anew.
func DecodeState(entry store.Entry) (state reconcile.State, readable bool) {
	if entry.Seq != 0 && json.Unmarshal(entry.Data, &state) != nil {
		return reconcile.State{}, false
	}
	return state, true
}

// The values of markers.
var markerValues = map[reconcile.Marker][]byte{reconcile.MarkedLive: []byte("1"), reconcile.MarkedDeleted: []byte("!del")}

// markerOf counts any other value as live, as a reader that only knows the tombstone would.
func markerOf(entry store.Entry) reconcile.Marker {
	switch {
	case entry.Seq == 0 || entry.Deleted:
		return reconcile.Unmarked
	case string(entry.Data) == "!del":
		return reconcile.MarkedDeleted
	}
	return reconcile.MarkedLive
}

// vouchedMarker returns the marker that a state has led to, as far as it tells.
func vouchedMarker(state *reconcile.State) reconcile.Marker {
	if state.Sent == 0 || state.Creating && state.Dirty {
		return reconcile.Unmarked
	}
	return markerFor(state)
}

// markerFor returns the marker of a state whose sinks have all confirmed it.
func markerFor(state *reconcile.State) reconcile.Marker {
	if state.Live {
		return reconcile.MarkedLive
	}
	return reconcile.MarkedDeleted
}
