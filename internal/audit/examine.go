package audit

import (
	"context"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/store"
)

// maxDepth is how many levels of parents one page may bring up to date. The next pass finds what is left.
const maxDepth = 8

// capped is a request whose sends count against the sinks' caps.
type capped struct {
	queue.Request
	sinks    []*entity.Sink
	unlinked bool
}

// examine builds records, and asks the sync for what they need. states is nil if they have not been read.
func (w *walk) examine(ctx context.Context, keys []string, states []store.Entry) error {
	request := queue.Request{Reason: entity.Mend}
	if w.Mode == Resync {
		request = queue.Request{Reason: entity.MendResync, Since: int64(reconcile.At(w.Began))}
	}
	for depth := 0; len(keys) > 0; depth++ {
		var parents, children []string
		var limited []capped
		stranded := w.syncer.Stranded(ctx)
		if err := w.syncer.Examine(ctx, keys, states, request, func(v *entity.Verdict) {
			if depth == 0 && states != nil {
				w.noteState(v, stranded)
			}
			if v.ParentBehind != "" && depth < maxDepth {
				parents, children = append(parents, v.ParentBehind), append(children, v.Key)
			} else if w.judge(v) {
				request.Key = v.Key
				limited = append(limited, capped{request, w.cappedSinks(v), v.Unlinked})
			}
		}); err != nil {
			return err
		}
		if err := w.ask(ctx, limited); err != nil {
			return err
		}
		if len(parents) == 0 {
			break
		}
		slices.Sort(parents)
		for _, key := range slices.Compact(parents) {
			w.requests = append(w.requests, queue.Request{Key: key, Reason: entity.Mend})
		}
		if err := w.flush(ctx); err != nil {
			return err
		}
		keys, states = children, nil
	}
	return w.collect(ctx)
}

// noteState checks what a stored state needs besides its sinks: its jobs and its edges, or to be collected.
func (w *walk) noteState(v *entity.Verdict, stranded func(*entity.Verdict) bool) {
	if v.State.Live {
		w.Live++
	}
	for _, need := range w.edges.match(v) {
		w.requests = append(w.requests, queue.Request{Key: v.Key, Reason: entity.Relink, Data: []byte(need)})
	}
	if v.Held {
		return
	}
	if w.Requeue && w.syncer.AwaitsJob(v.State) || time.Since(v.Written) > w.lease && stranded(v) {
		w.requests = append(w.requests, queue.Request{Key: v.Key, Reason: entity.Requeue})
	}
	if v.Newest == (reconcile.Revision{}) && v.Finding != entity.Vanished && !v.State.Live {
		w.noteGarbage(v)
	}
}

// judge reports whether to ask the sync to bring the record up to date.
func (w *walk) judge(v *entity.Verdict) bool {
	// The consumer will still deliver it. A resync cannot leave it to that: a batch sink would be spared an unchanged record.
	if w.Mode == Mend && (v.Held || v.Newest != v.State.Seen && v.Newest.Number > w.position.Done) {
		return false
	}
	if v.Unavailable || v.Finding == entity.Unbuilt {
		w.Unbuilt++
	}
	switch v.Finding {
	case entity.InStep, entity.Unbuilt:
		return w.Mode == Resync && (v.Finding == entity.Unbuilt || len(v.Sends) > 0)
	case entity.Contested:
		return false
	case entity.Unstable:
		if !slices.Contains(w.unstable, v.Kind.Name) {
			w.unstable = append(w.unstable, v.Kind.Name)
			w.env.Log.Warn("Build gives other bytes each time, so the audit cannot tell whether its records are right: leave out times and random values", "type", v.Kind.Name)
		}
		return false
	case entity.Withdrawn, entity.Vanished, entity.LookupGone:
		w.noteRemoval(v)
		return false
	}
	return true
}

func (w *walk) cappedSinks(v *entity.Verdict) []*entity.Sink {
	if v.Finding == entity.Revoked {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(v.Sends), func(sink *entity.Sink) bool { return w.limits[sink] == nil })
}

// ask queues requests within the caps. Unless the pass is paced it leaves out what does not fit,
// so that no revocation further on has to wait for that.
func (w *walk) ask(ctx context.Context, requests []capped) error {
	for _, r := range requests {
		now := time.Now()
		if !w.Paced && slices.ContainsFunc(r.sinks, func(sink *entity.Sink) bool { return w.limits[sink].TokensAt(now) < 1 }) {
			w.Deferred++
			if r.unlinked {
				w.requests = append(w.requests, queue.Request{Key: r.Key, Reason: entity.Link})
			}
			continue
		}
		wait := w.pace.ReserveN(now, 1).DelayFrom(now)
		for _, sink := range r.sinks {
			wait = max(wait, w.limits[sink].ReserveN(now, 1).DelayFrom(now))
		}
		if wait > 0 {
			if err := w.submit(ctx); err != nil {
				return err
			}
			select {
			case <-time.After(time.Until(now.Add(wait))):
			case <-ctx.Done():
				return ctx.Err()
			}
			w.idle += time.Since(now)
		}
		w.requests = append(w.requests, r.Request)
	}
	return nil
}

// refresh has a record built again if it may have used one of the pass's keys.
func (w *walk) refresh(key string, entry store.Entry) {
	switch state, _ := entity.DecodeState(entry); {
	case !state.Tracked:
		w.requests = append(w.requests, queue.Request{Key: key, Reason: entity.Mend})
	case slices.ContainsFunc(state.Lookups, func(hash uint32) bool { return slices.Contains(w.Keys, hash) }):
		w.requests = append(w.requests, queue.Request{Key: key})
	}
}
