package view

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/notes"
)

// maxExplainedLetters bounds an explanation.
const maxExplainedLetters = 20

// explain tells an operator which versions a model has. It shows no value.
func (v *View[M]) explain(ctx context.Context, id string) (core.Explanation, error) {
	var e core.Explanation
	if checkID("model ID", id) != nil {
		return e, nil
	}
	records, err := loadIDs(ctx, v.store.Load, id)
	if err != nil {
		return e, err
	}
	if s, err := readState(records[0]); err != nil {
		e = core.Explanation{State: "unreadable", Facts: []core.Fact{{Name: "reason", Value: err.Error()}}}
	} else if s.Newest != nil {
		e = s.explain()
		if _, err := v.model(id, 0, s); errors.Is(err, ErrUnreadable) {
			e.State, e.Facts = "unreadable", append(e.Facts, core.Fact{Name: "reason", Value: err.Error()})
		}
	}
	letters, err := v.engine.Notes().List(ctx, notes.Dead)
	letters = slices.DeleteFunc(letters, func(l notes.Listed) bool {
		rest, ok := strings.CutPrefix(l.ID, letterPrefix(id))
		return l.Kind != v.config.Name || !ok || strings.Contains(rest, "#")
	})
	for _, letter := range letters[:min(len(letters), maxExplainedLetters)] {
		e.Facts = append(e.Facts, core.Fact{Name: "dead letter", Value: fmt.Sprintf("%s:%s: %s", letter.Kind, letter.ID, letter.Cause)})
	}
	if e.State == "" && len(letters) > 0 {
		e.State = "dead"
	}
	return e, err
}

func (s *state) explain() core.Explanation {
	e := core.Explanation{State: "live"}
	add := func(name, format string, args ...any) {
		e.Facts = append(e.Facts, core.Fact{Name: name, Value: fmt.Sprintf(format, args...)})
	}
	if !s.live() {
		e.State = "deleted"
		if s.Deleted == nil {
			e.State = "waiting"
		}
		if s.waiting() {
			add("waits for", "a create event; readers see none of the fields below until then")
		}
	}
	for i, m := range []*mark{s.Created, s.Deleted, s.Newest} {
		if m != nil {
			when := ""
			if !m.Time.IsZero() {
				when = ", at " + m.Time.Format(time.RFC3339)
			}
			add([]string{"created", "deleted", "newest event"}[i], "version %d%s", m.Version, when)
		}
	}
	for _, field := range s.fields {
		verb := "set"
		if field.Data == nil {
			verb = "cleared"
		}
		add("field "+field.Key, "%s at version %d by event %s", verb, field.Version, field.EventID)
	}
	for _, name := range slices.Sorted(maps.Keys(s.keyed)) { // a key is data, so keys are only counted
		var held int
		var newest slot
		for _, entry := range s.keyed[name] {
			if entry.Data != nil {
				held++
			}
			if entry.compare(newest) > 0 || newest.EventID == "" {
				newest = entry
			}
		}
		add("map "+name, "%d keys set and %d removed, last at version %d by event %s", held, len(s.keyed[name])-held, newest.Version, newest.EventID)
	}
	return e
}
