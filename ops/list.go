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

var errCursor = errors.New("that cursor is not from this list: start from the first page")

// A Query picks one page of a list.
type Query struct {
	// Cause, if set, keeps only the records with this cause.
	Cause string
	// After is the Next of the page before, or empty for the first.
	After string
	// Limit is 50 by default, and at most 1,000.
	Limit int
}

// A Page is part of a list.
type Page[T any] struct {
	Items []T `json:"items"`
	// Next is the After of the next page, and empty on the last.
	Next string `json:"next,omitempty"`
}

// A Note says why one record or event waits or is dead.
type Note struct {
	// Key is an entity's source key, or "type:id" for an event of a view or an inbox.
	Key  string `json:"key"`
	Type string `json:"type"`
	// Cause is what notes are grouped by, and Reason may add detail.
	Cause  string    `json:"cause"`
	Reason string    `json:"reason"`
	Time   time.Time `json:"time"`
}

// Waiting lists what records wait for, with the largest group first. It ignores q.Cause.
func (a *API) Waiting(ctx context.Context, q Query) (Page[Cause], error) {
	skip, err := strconv.ParseUint(cmp.Or(q.After, "0"), 10, 31)
	if err != nil {
		return Page[Cause]{}, errCursor
	}
	limit, err := q.limit()
	if err != nil {
		return Page[Cause]{}, err
	}
	listed, err := a.listed(ctx, notes.Waiting, "")
	if err != nil {
		return Page[Cause]{}, err
	}
	groups := byCause(listed)
	groups = groups[min(int(skip), len(groups)):]
	if len(groups) <= limit {
		return Page[Cause]{Items: groups}, nil
	}
	return Page[Cause]{groups[:limit], strconv.Itoa(int(skip) + limit)}, nil
}

// WaitingRecords lists the records that wait, by type and ID.
func (a *API) WaitingRecords(ctx context.Context, q Query) (Page[Note], error) {
	return a.notePage(ctx, notes.Waiting, q)
}

// DeadLetters lists the dead letters by type and ID, without their bytes.
func (a *API) DeadLetters(ctx context.Context, q Query) (Page[Note], error) {
	return a.notePage(ctx, notes.Dead, q)
}

func (q Query) limit() (int, error) {
	if q.Limit < 0 || q.Limit > maxPage {
		return 0, fmt.Errorf("the limit must be 1 to %d: page through a longer list", maxPage)
	}
	return cmp.Or(q.Limit, defaultPage), nil
}

func (a *API) notePage(ctx context.Context, status notes.Status, q Query) (page Page[Note], err error) {
	limit, err := q.limit()
	if err != nil {
		return page, err
	}
	if q.After != "" && !strings.Contains(q.After, "."+string(status)+".") {
		return page, errCursor
	}
	listed, err := a.listed(ctx, status, q.Cause)
	if err != nil {
		return page, err
	}
	listed = slices.DeleteFunc(listed, func(l notes.Listed) bool { return l.Cursor <= q.After })
	if len(listed) > limit {
		listed, page.Next = listed[:limit], listed[limit-1].Cursor
	}
	read, err := a.engine.Notes().Read(ctx, listed...)
	page.Items = make([]Note, len(read))
	for i, note := range read {
		page.Items[i] = a.note(note)
	}
	return page, err
}

// listed returns the notes of a status, or only those of a cause if it is given.
func (a *API) listed(ctx context.Context, status notes.Status, cause string) ([]notes.Listed, error) {
	if err := a.attach(ctx); err != nil {
		return nil, err
	}
	listed, err := a.engine.Notes().List(ctx, status)
	if cause != "" {
		forms := []string{notes.ListedCause(cause), notes.ListedCause(needs + cause)}
		listed = slices.DeleteFunc(listed, func(l notes.Listed) bool { return !slices.Contains(forms, l.Cause) })
	}
	return listed, err
}

func (a *API) note(n notes.Note) Note {
	key := Object{n.Kind, n.ID}.String()
	if t, _ := a.typeNamed(n.Kind); t.Kind == entityKind {
		key = n.Key
	}
	return Note{key, n.Kind, n.Cause, n.Reason, n.Time}
}
