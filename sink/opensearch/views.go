package opensearch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/coalesce"
	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	kv "github.com/ratchet/ratchet/internal/store"
)

// recheckRest is how many times as long as a listing took the next one waits.
const recheckRest = 10

// lister returns the documents of one page of a view's models.
type lister func(ctx context.Context, cursor string) (writes []write, next string, err error)

// views are those whose hooks write to an index. A hook hears only of changes, so a new index is filled by listing them.
type views struct {
	keeper         *keeper
	listers        map[string]lister
	toLive, toNext coalesce.Group[addressed]
	// order is the index that this instance is to fill. The keeper renews it while it should go on.
	order atomic.Pointer[fillOrder]
	// failure is why the last page failed, if it did.
	failure atomic.Pointer[error]
}

type fillOrder struct {
	index member
	until time.Time
}

// viewFill is how far the views are listed into one index.
type viewFill struct {
	Format int      `json:"format"`
	UUID   string   `json:"uuid"`
	Views  []string `json:"views"`
	// Current is the listing under way, and Last the last that ended.
	Current *listing `json:"current,omitempty"`
	Last    *listing `json:"last,omitempty"`
}

// listing is one pass through all views.
type listing struct {
	Began time.Time `json:"began"`
	Ended time.Time `json:"ended,omitzero"`
	// Refusal is the sequence of the refusal mark when it began.
	Refusal uint64 `json:"refusal,omitempty"`
	View    int    `json:"view"`
	Cursor  string `json:"cursor,omitempty"`
	Done    uint64 `json:"done"`
	Refused uint64 `json:"refused,omitempty"`
}

func newViews(k *keeper) *views {
	v := &views{keeper: k, listers: map[string]lister{}}
	v.toLive.Request, v.toNext.Request = v.bulk, v.bulk
	v.order.Store(&fillOrder{})
	return v
}

func (v *views) add(name string, list lister) {
	k := v.keeper
	k.engine.Declaring()
	if len(v.listers) == 0 {
		k.engine.Go(func(stop, _ context.Context) { v.run(stop) })
	}
	v.listers[name] = list
	k.viewNames = slices.Compact(slices.Sorted(slices.Values(append(k.viewNames, name))))
}

// hookFailure expires, because the retry that works may be another instance's.
type hookFailure struct {
	text  string
	until time.Time
}

// send also keeps status from looking healthy while the index takes no writes.
func (v *views) send(ctx context.Context, to member, writes []write) []error {
	errs := v.keeper.bulk(ctx, to.name, writes)
	var failure *hookFailure
	if i := slices.IndexFunc(errs, passing); i >= 0 && !errors.Is(errs[i], errIndexGone) {
		failure = &hookFailure{errs[i].Error(), time.Now().Add(2 * retry.Stored.Max)}
	}
	v.keeper.hookFailure.Store(failure)
	return errs
}

// passing reports whether a write must be tried again.
func passing(err error) bool {
	_, conflict := errors.AsType[conflictError](err)
	return err != nil && !conflict && !retry.IsPermanent(err)
}

func (v *views) noteRefusal(ctx context.Context, by member) error {
	return v.keeper.setMark(ctx, by.name, refusalMark, nil)
}

// load returns an index's fill, and the sequence of its refusal mark.
func (v *views) load(ctx context.Context, index member) (viewFill, uint64, error) {
	entries, err := v.keeper.marks(ctx, index, viewsMark, refusalMark)
	if err != nil {
		return viewFill{}, 0, err
	}
	var stored viewFill
	if json.Unmarshal(entries[0].Data, &stored) != nil || stored.Format != markFormat || stored.UUID != index.uuid ||
		!slices.Equal(stored.Views, v.keeper.viewNames) {
		stored = viewFill{Format: markFormat, UUID: index.uuid, Views: v.keeper.viewNames}
	}
	return stored, entries[1].Seq, nil
}

func (v *views) fill(ctx context.Context, index, _ member, among peers) (progress, error) {
	if len(v.listers) == 0 {
		return progress{Complete: true}, nil
	}
	// A model that changes after it was listed reaches the index only through the hook, on whichever instance.
	if among.leading && among.all(func(p peer) bool { return p.writes(index) && slices.Equal(p.Views, v.keeper.viewNames) }) {
		v.order.Store(&fillOrder{index, time.Now().Add(2 * v.keeper.interval())})
		if failure := v.failure.Load(); failure != nil {
			return progress{}, *failure
		}
	}
	stored, refusal, err := v.load(ctx, index)
	switch {
	case err != nil:
		return progress{}, err
	case stored.Last != nil:
		last := stored.Last
		return progress{last.Done, last.Done, true, last.Refused, last.Refusal != refusal}, nil
	case stored.Current != nil:
		return progress{Done: stored.Current.Done, Total: stored.Current.Done + fillPage}, nil
	}
	return progress{}, nil
}

func (v *views) run(ctx context.Context) {
	for ctx.Err() == nil {
		var more bool
		var failure *error
		if order := v.order.Load(); time.Now().Before(order.until) {
			var err error
			if more, err = v.fillPage(ctx, order.index); err != nil {
				failure = &err
			}
		}
		v.failure.Store(failure)
		if !more {
			retry.Sleep(ctx, v.keeper.interval()/2)
		}
	}
}

// fillPage lists one page into the index, if a listing is due.
func (v *views) fillPage(ctx context.Context, index member) (more bool, err error) {
	// The limit also keeps a page from being written after the index has forgotten a later delete.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stored, refusal, err := v.load(ctx, index)
	if err != nil {
		return false, err
	}
	if stored.Current == nil {
		if stored.Last != nil && !stored.Last.worthRepeating(refusal) {
			return false, nil
		}
		stored.Current = &listing{Began: time.Now(), Refusal: refusal}
	}
	at := stored.Current
	name := stored.Views[at.View]
	writes, cursor, err := v.listers[name](ctx, at.Cursor)
	if err != nil {
		return false, fmt.Errorf("cannot list the view %s: %w", name, err)
	}
	var refused []queue.Request
	for i, err := range v.keeper.bulk(ctx, index.name, writes) {
		if passing(err) {
			return false, err
		}
		if retry.IsPermanent(err) {
			refused = append(refused, queue.Request{Key: component.ModelKey + strings.TrimPrefix(writes[i].id, documentID(name, ""))})
		}
	}
	// Running a refused model's hook makes a dead letter that says why.
	if hooks := v.keeper.engine.Queue(name); len(refused) > 0 && stored.Last == nil && hooks != nil {
		if err := hooks.Enqueue(ctx, 0, refused...); err != nil {
			return false, err
		}
	}
	at.Refused += uint64(len(refused))
	at.Cursor = cursor
	at.Done += uint64(len(writes))
	if cursor == "" {
		at.View++
	}
	if at.View == len(stored.Views) {
		at.Ended = time.Now()
		stored.Current, stored.Last = nil, at
	}
	err = v.keeper.setMark(ctx, index.name, viewsMark, kv.Encode(stored))
	return err == nil && stored.Current != nil, err
}

// worthRepeating reports whether refused models may have been cured, or more refused, since the listing.
func (l *listing) worthRepeating(refusal uint64) bool {
	return (l.Refused > 0 || l.Refusal != refusal) && time.Since(l.Ended) > recheckRest*l.Ended.Sub(l.Began)
}
