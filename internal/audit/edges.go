package audit

import (
	"context"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

// use is what a pass knows of a link: one child on an edge of one need.
type use uint8

const (
	// wanted says that the child's state has the need, and kept that an edge which stays has the link.
	wanted use = iota + 1
	kept
)

// edges compares the links on the edges with those that the states need. With too many to remember,
// each pass takes a part of the needs.
type edges struct {
	seed        maphash.Seed
	part, parts uint64
	// links has sorted hashes. It is nil if there were too many after all.
	links []uint64
	uses  []use
	// whole says that this instance sees every state of the pass.
	whole bool
}

func (e *edges) covers(need string) bool {
	return e.parts == 1 || xxhash.Sum64String(need)%e.parts == e.part
}

func (e *edges) hash(need, child string) uint64 {
	return maphash.String(e.seed, need)*31 + maphash.String(e.seed, child)
}

func parseEdge(entry store.Entry) (need string, children []string) {
	need = strings.TrimPrefix(entry.Key, entity.EdgePrefix)
	_ = json.Unmarshal(entry.Data, &children) // one that is unreadable links nothing
	return need[:max(strings.LastIndexByte(need, '.'), 0)], children
}

func (w *walk) readEdges(ctx context.Context) error {
	e := &edges{seed: w.seed, parts: 1, links: []uint64{}, whole: w.Cursor == 0}
	if last := w.before.Last; last != nil {
		e.parts = last.Links*3/2/maxRemembered + 1
	}
	e.part, w.Links = w.before.Count%e.parts, 0
	err := w.env.State.Scan(ctx, entity.EdgePrefix+">", 0, func(page []store.Entry) error {
		for _, entry := range page {
			need, children := parseEdge(entry)
			w.Links += uint64(len(children))
			if len(e.links) > maxRemembered {
				e.links = nil
			}
			for i := 0; e.links != nil && e.covers(need) && i < len(children); i++ {
				e.links = append(e.links, e.hash(need, children[i]))
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	slices.Sort(e.links)
	e.links = slices.Compact(e.links)
	e.uses, w.edges = make([]use, len(e.links)), e
	return nil
}

// match notes the links that a record needs, and returns the needs whose link is missing.
func (e *edges) match(v *entity.Verdict) (missing []string) {
	for _, n := range v.State.Needs {
		need := entity.NeedName(n)
		if e.links == nil || n.Never || !e.covers(need) {
			continue
		}
		if i, found := slices.BinarySearch(e.links, e.hash(need, v.Key)); found {
			e.uses[i] = wanted
		} else if !n.Earlier && !v.Held {
			missing = append(missing, need)
		}
	}
	return missing
}

// compactEdges replaces each edge that lists a child which no longer needs it, or which another edge has.
// As when a parent changes, its children are built and store new edges before it is deleted. So a mistake costs only time.
func (w *walk) compactEdges(ctx context.Context) error {
	e := w.edges
	if e.links == nil || !e.whole {
		return nil
	}
	var replaced []uint64
	flush := func() error {
		if err := w.flush(ctx); err != nil {
			return err
		}
		deleted, err := w.env.State.Delete(ctx, replaced...)
		w.Collected, replaced = w.Collected+uint64(deleted), nil //nolint:gosec // a count
		return err
	}
	err := w.env.State.Scan(ctx, entity.EdgePrefix+">", 0, func(page []store.Entry) error {
		for _, entry := range page {
			need, children := parseEdge(entry)
			if entry.Seq > w.Through || !e.covers(need) {
				continue
			}
			relink, stays := e.sift(need, children)
			if stays || slices.ContainsFunc(relink, func(key string) bool { kind, _ := w.syncer.Route(key); return kind == nil }) {
				continue
			}
			for _, key := range relink {
				w.requests = append(w.requests, queue.Request{Key: key, Reason: entity.Relink, Data: []byte(need)})
			}
			replaced = append(replaced, entry.Seq)
			if len(w.requests)+len(replaced) >= 2*pageSize {
				if err := flush(); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}

// sift reports whether an edge stays. If not, it returns the children that no earlier edge has.
func (e *edges) sift(need string, children []string) (relink []string, stays bool) {
	stays = len(children) > 0
	for _, key := range children {
		i, found := slices.BinarySearch(e.links, e.hash(need, key))
		stays = stays && found && e.uses[i] == wanted
		if !found || e.uses[i] != kept {
			relink = append(relink, key)
		}
		if found {
			e.uses[i] = kept
		}
	}
	return relink, stays
}
