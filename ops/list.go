package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/notes"
)

const (
	defaultPage = 50
	maxPage     = 1000
	// needs starts the cause of a record that waits for a parent or a lookup.
	needs = "needs "
)

// ErrCursor says that a Query's After is not from the list that it was given to.
var ErrCursor = errors.New("that cursor is not from this list: start from the first page")

// A Query picks one page of a list.
type Query struct {
	// Cause, if set, keeps only the records with this cause.
	Cause string
	// Match, if set, keeps only the records whose key, or "type:id", holds this text in any case.
	Match string
	// After is the Next or Previous of another page, or empty for the first.
	After string
	// Limit is 50 by default, and at most 1,000.
	Limit int
}

// A Page is part of a list.
type Page[T any] struct {
	Items []T `json:"items"`
	// Next is the After of the next page, and empty on the last.
	Next string `json:"next,omitempty"`
	// Previous is the After of the page before, which exists if Skipped is above 0.
	Previous string `json:"previous,omitempty"`
	// Total is the length of the whole list, and Skipped how much of it comes before this page.
	Total   uint64 `json:"total,omitempty"`
	Skipped uint64 `json:"skipped,omitempty"`
}

// A Note says why one record or event waits or is dead.
type Note struct {
	// Key is an entity's source key, or "type:id" for an event of a view or an inbox.
	Key  string `json:"key"`
	Type string `json:"type"`
	// Cause is what notes are grouped by, and Reason may add detail.
	Cause  string `json:"cause"`
	Reason string `json:"reason"`
	// Time is when it first failed or began to wait. Again is when it last failed once more, if it has.
	Time  time.Time `json:"time"`
	Again time.Time `json:"again,omitzero"`
}

// Waiting lists what records wait for, with the largest group first. It ignores q.Cause and q.Match.
func (a *API) Waiting(ctx context.Context, q Query) (Page[Cause], error) {
	return a.causePage(ctx, notes.Waiting, q)
}

// DeadCauses lists why records are dead, as Waiting does.
func (a *API) DeadCauses(ctx context.Context, q Query) (Page[Cause], error) {
	return a.causePage(ctx, notes.Dead, q)
}

// WaitingRecords lists the records that wait, by type and ID.
func (a *API) WaitingRecords(ctx context.Context, q Query) (Page[Note], error) {
	return a.notePage(ctx, notes.Waiting, q)
}

// DeadLetters lists the dead letters by type and ID, without their bytes.
func (a *API) DeadLetters(ctx context.Context, q Query) (Page[Note], error) {
	return a.notePage(ctx, notes.Dead, q)
}

// WaitingFor returns the group of records that wait for an object. Its Count is 0 if none does.
func (a *API) WaitingFor(ctx context.Context, object Object) (Cause, error) {
	cause := notes.ListedCause(needs + object.String())
	tally, err := a.allCauses(ctx, notes.Waiting, cause)
	return Cause{cause, uint64(tally.Causes[cause])}, err
}

// Needs returns what a waiting group waits for as "type:id", if that is a record that can be explained.
func (a *API) Needs(cause string) string {
	object, ok := strings.CutPrefix(cause, needs)
	if _, err := a.resolve(object); !ok || err != nil || notes.MayBeClipped(cause) {
		return ""
	}
	return object
}

func (q Query) limit() (int, error) {
	if q.Limit < 0 || q.Limit > maxPage {
		return 0, fmt.Errorf("the limit must be 1 to %d: page through a longer list", maxPage)
	}
	return cmp.Or(q.Limit, defaultPage), nil
}

func (a *API) causePage(ctx context.Context, status notes.Status, q Query) (page Page[Cause], err error) {
	after, err := strconv.ParseUint(cmp.Or(q.After, "0"), 10, 31)
	if err != nil {
		return page, ErrCursor
	}
	limit, err := q.limit()
	if err != nil {
		return page, err
	}
	tally, err := a.allCauses(ctx, status, "")
	if err != nil {
		return page, err
	}
	groups := tally.Groups()
	skip := min(int(after), len(groups))
	end := min(skip+limit, len(groups))
	page = Page[Cause]{Items: causesOf(groups[skip:end]), Total: uint64(len(groups)), Skipped: uint64(skip)}
	if end < len(groups) {
		page.Next = strconv.Itoa(end)
	}
	if skip > limit {
		page.Previous = strconv.Itoa(skip - limit)
	}
	return page, nil
}

// allCauses counts every cause, or at least the given one. It needs a listing only if the stored counts leave some out.
func (a *API) allCauses(ctx context.Context, status notes.Status, cause string) (notes.Tally, error) {
	if err := a.attach(ctx); err != nil {
		return notes.Tally{}, err
	}
	counts, err := a.engine.Notes().Counts(ctx)
	if err != nil || counts.Of(status).Complete() {
		return *counts.Of(status), err
	}
	tally := notes.Tally{Causes: map[string]int64{}}
	return tally, a.eachNote(ctx, status, Query{Cause: cause}, func(note notes.Listed) { tally.Causes[note.Cause]++ })
}

func causesOf(groups []notes.Group) []Cause {
	causes := make([]Cause, len(groups))
	for i, group := range groups {
		causes[i] = Cause{group.Cause, uint64(group.Count)}
	}
	return causes
}

func (a *API) notePage(ctx context.Context, status notes.Status, q Query) (page Page[Note], err error) {
	limit, err := q.limit()
	if err != nil {
		return page, err
	}
	if q.After != "" && !strings.Contains(q.After, "."+string(status)+".") {
		return page, ErrCursor
	}
	var earlier []string
	var shown []notes.Listed
	err = a.eachNote(ctx, status, q, func(note notes.Listed) {
		page.Total++
		switch {
		case note.Cursor <= q.After:
			page.Skipped++
			earlier = append(earlier[max(0, len(earlier)-limit):], note.Cursor)
		case len(shown) < limit:
			shown = append(shown, note)
		default:
			page.Next = shown[limit-1].Cursor
		}
	})
	if err != nil {
		return page, err
	}
	if len(earlier) > limit {
		page.Previous = earlier[0]
	}
	read, err := a.engine.Notes().Read(ctx, shown...)
	page.Items = make([]Note, len(read))
	for i, note := range read {
		page.Items[i] = a.note(note)
	}
	return page, err
}

// eachNote visits, in order, the notes of a status that pass q's Cause and Match.
func (a *API) eachNote(ctx context.Context, status notes.Status, q Query, visit func(notes.Listed)) error {
	if err := a.attach(ctx); err != nil {
		return err
	}
	causes := []string{notes.ListedCause(q.Cause), notes.ListedCause(needs + q.Cause)}
	match := strings.ToLower(strings.TrimSpace(q.Match))
	prefixes := map[string]string{}
	for _, t := range a.engine.Types() {
		if sample, err := a.resolve(t.Name + ":x"); err == nil {
			prefixes[t.Name] = strings.TrimSuffix(sample.Key, "x")
		}
	}
	holds := func(key string) bool { return strings.Contains(strings.ToLower(key), match) }
	return a.engine.Notes().Each(ctx, status, func(note notes.Listed) {
		if q.Cause != "" && !slices.Contains(causes, note.Cause) {
			return
		}
		if match == "" || holds(note.Kind+":"+note.ID) || holds(prefixes[note.Kind]+note.ID) {
			visit(note)
		}
	})
}

func (a *API) note(n notes.Note) Note {
	note := Note{Key: Object{Type: n.Kind, ID: n.ID}.String(), Type: n.Kind, Cause: n.Cause, Reason: n.Reason, Time: n.Since()}
	if t, _ := a.typeNamed(n.Kind); t.Kind == entityKind {
		note.Key = n.Key
	}
	if !n.First.IsZero() {
		note.Again = n.Time
	}
	return note
}
