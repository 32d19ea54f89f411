package audit

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	// A removal of over massRemoval records, and of over half of the live ones, looks like an accident.
	massRemoval = 1000
	pagePrefix  = "vanished."
)

// Group is the rule that a removal falls under.
type Group string

// The groups.
const (
	// Held removals wait for an operator at any count.
	Held Group = "held"
	// Counted removals wait if there are a mass of them.
	Counted Group = "counted"
	// Expired keys are what a bucket with a TTL is for.
	Expired Group = "expired"
)

// Why is what makes a record go.
type Why string

// The reasons.
const (
	KeyGone    Why = "key gone"
	BucketNew  Why = "bucket recreated"
	LookupGone Why = "lookup gone"
	NotBuilt   Why = "no longer built"
)

// Removal is a record that a pass would take out of the sinks, or send without a lookup's value.
type Removal struct {
	Key string `json:"k"`
	Why Why    `json:"w"`
}

func (r Removal) request() queue.Request {
	if r.Why == KeyGone || r.Why == BucketNew {
		return queue.Request{Key: r.Key, Reason: entity.Remove}
	}
	return queue.Request{Key: r.Key}
}

// Vanished is the removals that wait for an operator.
type Vanished struct {
	// Count includes the children that would follow.
	Count uint64    `json:"count"`
	Since time.Time `json:"since"`
	// Mass says that the Counted removals are among them.
	Mass bool `json:"mass,omitempty"`
	// Pass is the one that found them.
	Pass string `json:"pass"`
}

func (w *walk) noteRemoval(v *entity.Verdict) {
	group, why := Counted, KeyGone
	switch _, fleet := w.polled(); {
	case w.Mode != Mend:
		w.Deferred++ // only a pass that has counted them all may remove any
		return
	case v.Finding == entity.LookupGone:
		group, why = Held, LookupGone
	case v.Finding == entity.Withdrawn && fleet.mixed && v.Newest == v.State.Seen:
		return
	case v.Finding == entity.Withdrawn:
		why = NotBuilt
	case time.Unix(0, v.State.Seen.Written).Before(w.position.Created):
		group, why = Held, BucketNew
	case w.position.Expires:
		group = Expired
	}
	if w.Removals == nil {
		w.Removals = map[Group]uint64{}
	}
	w.Removals[group]++
	w.removals[group] = append(w.removals[group], Removal{v.Key, why})
}

func (w *walk) unsaved() int {
	return len(w.removals[Held]) + len(w.removals[Counted]) + len(w.removals[Expired])
}

func pagesOf(pass string, group Group) string { return pagePrefix + pass + "." + string(group) + "." }

func (w *walk) storeRemovals(ctx context.Context) error {
	var writes []store.Write
	perPage := max(int(w.env.JS.Conn().MaxPayload())/8192, 1) // a key can take 6,000 bytes as JSON
	for group, removals := range w.removals {
		for page := range slices.Chunk(removals, perPage) {
			w.Pages++
			writes = append(writes, store.Write{Key: fmt.Sprint(pagesOf(w.ID, group), w.Pages), Data: store.Encode(page)})
		}
	}
	clear(w.removals)
	_, err := w.env.State.Put(ctx, writes...)
	return err
}

// eachPage visits the stored pages of a pass's group.
func (a *Auditor) eachPage(ctx context.Context, pass string, group Group, visit func([]Removal) error) error {
	return a.env.State.Scan(ctx, pagesOf(pass, group)+"*", 0, func(entries []store.Entry) error {
		for _, entry := range entries {
			var page []Removal
			_ = json.Unmarshal(entry.Data, &page) // the next pass finds those of one that is unreadable
			if err := visit(page); err != nil {
				return err
			}
		}
		return nil
	})
}

type removalOutcome struct {
	vanished Vanished
	// again says that the source has changed too much during the pass for its count to be believed.
	again bool
}

// judgeRemovals holds what looks like an accident, and has the rest removed.
func (w *walk) judgeRemovals(ctx context.Context) (out removalOutcome, err error) {
	threshold := max(massRemoval, w.Live/2)
	count, held := w.Removals[Counted], w.Removals[Held]
	if count > 0 && count <= threshold {
		followers, err := w.countFollowers(ctx, Counted)
		if err != nil {
			return out, err
		}
		count += followers
	}
	// Once held they stay so, even if a refill of the bucket brings their number down.
	mass := count > threshold || count > 0 && w.before.Vanished.Mass
	if !mass && count > 0 {
		now, err := w.syncer.Reader().Position(ctx)
		if err != nil {
			return out, err
		}
		recount := w.Cause == Unfinished && !w.Paced
		out.again = !now.Created.Equal(w.position.Created) || !w.position.Expires && !recount && w.Live > w.Present+threshold
	}
	groups := []Group{Expired}
	if mass {
		held += count
	} else if !out.again {
		groups = append(groups, Counted)
	}
	if held > 0 {
		out.vanished = Vanished{Count: held, Since: w.Began, Mass: mass, Pass: w.ID}
		if w.before.Vanished.Count > 0 {
			out.vanished.Since = w.before.Vanished.Since
		}
	}
	for _, group := range groups {
		if w.Removals[group] == 0 {
			continue
		}
		if err := w.eachPage(ctx, w.ID, group, func(page []Removal) error {
			return w.remove(ctx, page)
		}); err != nil {
			return out, err
		}
	}
	return out, nil
}

func (w *walk) remove(ctx context.Context, page []Removal) error {
	requests := make([]capped, len(page))
	for i, removal := range page {
		requests[i].Request = removal.request()
	}
	w.count(entity.Vanished.String(), uint64(len(page)))
	if err := w.ask(ctx, requests); err != nil {
		return err
	}
	return w.submit(ctx)
}

// countFollowers counts the live records that would go with a group's, because they descend from them.
func (w *walk) countFollowers(ctx context.Context, group Group) (count uint64, _ error) {
	going := map[uint64]bool{}
	var parents []string
	add := func(key string) {
		going[maphash.String(w.seed, key)] = true
		if kind, _ := w.syncer.Route(key); kind != nil && kind.Sharing != nil {
			parents = append(parents, key)
		}
	}
	if err := w.eachPage(ctx, w.ID, group, func(page []Removal) error {
		for _, removal := range page {
			add(removal.Key)
		}
		return nil
	}); err != nil {
		return 0, err
	}
	for ; len(parents) > 0; parents = parents[1:] {
		kind, id := w.syncer.Route(parents[0])
		if err := w.eachChild(ctx, reconcile.Need{Kind: kind.Name, ID: id}, func(key string) {
			if !going[maphash.String(w.seed, key)] {
				count++
				add(key)
			}
		}); err != nil {
			return 0, err
		}
	}
	return count, nil
}

// eachChild visits the live records that cannot do without a parent.
func (w *walk) eachChild(ctx context.Context, parent reconcile.Need, visit func(key string)) error {
	return w.env.State.Scan(ctx, entity.EdgePrefix+entity.NeedName(parent)+".*", 0, func(edges []store.Entry) error {
		for _, edge := range edges {
			var keys []string
			_, children := parseEdge(edge)
			for _, child := range children {
				if kind, id := w.syncer.Route(child); kind != nil {
					keys = append(keys, entity.StateKey(kind, id))
				}
			}
			states, err := w.env.State.Get(ctx, keys...)
			if err != nil {
				return err
			}
			for _, entry := range states {
				state, _ := entity.DecodeState(entry)
				if state.Live && slices.ContainsFunc(state.Needs, func(n reconcile.Need) bool { return n.Target() == parent && !n.Optional && !n.Earlier }) {
					visit(w.syncer.SourceKey(entry))
				}
			}
		}
		return nil
	})
}

func (v Vanished) lists(pageKey string) bool {
	return v.Count > 0 && (strings.HasPrefix(pageKey, pagesOf(v.Pass, Held)) || v.Mass && strings.HasPrefix(pageKey, pagesOf(v.Pass, Counted)))
}

// dropOldPages deletes every page but those of what is held now.
func (w *walk) dropOldPages(ctx context.Context, held Vanished) error {
	return w.env.State.Scan(ctx, pagePrefix+">", 0, func(entries []store.Entry) error {
		var seqs []uint64
		for _, entry := range entries {
			if !held.lists(entry.Key) {
				seqs = append(seqs, entry.Seq)
			}
		}
		_, err := w.env.State.Delete(ctx, seqs...)
		return err
	})
}

// EachVanished visits the removals that wait, a page at a time, until visit returns false. Their children are not among them.
func (a *Auditor) EachVanished(ctx context.Context, held Vanished, visit func([]Removal) bool) error {
	groups := []Group{Held}
	if held.Mass {
		groups = append(groups, Counted)
	}
	for _, group := range groups {
		err := a.eachPage(ctx, held.Pass, group, func(page []Removal) error {
			if !visit(page) {
				return errInterrupted
			}
			return nil
		})
		if errors.Is(err, errInterrupted) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// ErrChanged says that a later pass has found more than what the operator confirmed.
var ErrChanged = errors.New("more records have vanished meanwhile")

// Confirm has the sync remove what is held, if that is no more than count records. Each is read from the source again
// first, so one that has come back stays.
func (a *Auditor) Confirm(ctx context.Context, count uint64) error {
	ledger, err := a.Ledger(ctx)
	if err != nil || ledger.Vanished.Count == 0 {
		return err
	}
	if ledger.Vanished.Count > count {
		return ErrChanged
	}
	// The pass that is under way has counted them too, and its end would delete their pages.
	rest := 2*a.lease + time.Duration(count)*time.Millisecond //nolint:gosec // a count
	postpone := func(l *Ledger) error {
		l.mend(Unfinished).NotBefore = time.Now().Add(min(rest, time.Hour))
		return nil
	}
	if ledger, err = a.update(ctx, postpone); err != nil {
		return err
	} else if ledger.Vanished.Count > count {
		return ErrChanged
	}
	var failed error
	if err := a.EachVanished(ctx, ledger.Vanished, func(page []Removal) bool {
		requests := make([]queue.Request, len(page))
		for i, removal := range page {
			requests[i] = removal.request()
			requests[i].Since = int64(reconcile.At(time.Now()))
		}
		failed = a.syncer.Queue().Enqueue(ctx, 0, requests...)
		return failed == nil
	}); err != nil || failed != nil {
		return errors.Join(err, failed)
	}
	_, err = a.update(ctx, func(l *Ledger) error {
		l.Vanished = Vanished{}
		return nil
	})
	return err
}
