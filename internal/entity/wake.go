package entity

import (
	"context"
	"errors"
	"slices"
	"time"

	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/deliver"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	wakeTask  = "wake"
	probeTask = "probe"

	// A task has this many keys in a page, and this many pages with the queue at once.
	pageSize  = 1000
	pagesOpen = 3

	edgesAtOnce = 256

	firstProbe = time.Second
	lastProbe  = 5 * time.Minute
	// probeLife ends the probing for a key that nothing needs any more. Records that still do start it anew.
	probeLife = 24 * time.Hour

	// atOnce is the delay of a task that stops so as to go on elsewhere.
	atOnce = time.Millisecond
)

// wakeUp is the data of a wake task.
type wakeUp struct {
	Need string `json:"need"`
	// Before spares the edges stored after this sequence, which were checked against the new share. 0 spares none.
	Before uint64 `json:"before,omitempty"`
}

func (u wakeUp) run() queue.Run {
	return queue.Run{Task: wakeTask, Name: u.Need, Data: store.Encode(u)}
}

// scheduleWakes starts a wake for each changed parent that has children from before the change.
func (b *batch) scheduleWakes(ctx context.Context, works []*work) error {
	var wakes []wakeUp
	var queries []store.Query
	for _, w := range works {
		if w.wakes {
			name := NeedName(w.asNeed())
			wakes, queries = append(wakes, wakeUp{name, w.shareSeq}), append(queries, store.Query{Next: edgesOf(name) + "*"})
		}
	}
	var runs []queue.Run
	for start := 0; start < len(queries); start += edgesAtOnce {
		oldest, err := b.env.State.Fetch(ctx, queries[start:min(start+edgesAtOnce, len(queries))]...)
		if err != nil {
			return err
		}
		for i, edge := range oldest {
			if wake := wakes[start+i]; edge.Seq != 0 && edge.Seq < wake.Before {
				runs = append(runs, wake.run())
			}
		}
	}
	return b.queue.Schedule(ctx, runs...)
}

// wake builds the records on a need's edges again, and then deletes those edges.
// Each record that still has the need stores a new one, so edges neither go stale nor stay scattered.
func (s *Syncer) wake(ctx context.Context, data []byte, _ time.Time) (time.Duration, error) {
	var wake wakeUp
	if err := json.Unmarshal(data, &wake); err != nil {
		return 0, err
	}
	listing, err := s.env.State.List(ctx, edgesOf(wake.Need)+"*")
	if err != nil {
		return 0, err
	}
	pages, name := s.newPager(), []byte(wake.Need)
	var requests []queue.Request
	var used []uint64
	flush := func() error {
		seqs := used
		err := pages.submit(requests, func() error {
			_, err := s.env.State.Delete(ctx, seqs...)
			return err
		})
		requests, used = nil, nil
		return err
	}
	for keys := range slices.Chunk(listing.Keys, edgesAtOnce/8) {
		edges, err := s.env.State.GetFresh(ctx, keys...)
		if err != nil {
			return 0, err
		}
		for _, edge := range edges {
			if queue.Closed(s.queue.Stopping()) {
				return atOnce, pages.drain()
			}
			if edge.Seq == 0 || wake.Before != 0 && edge.Seq > wake.Before {
				continue
			}
			var children []string
			_ = json.Unmarshal(edge.Data, &children) // the audit finds the children of one that is unreadable
			for _, key := range children {
				requests = append(requests, queue.Request{Key: key, Reason: woken, Data: name})
			}
			used = append(used, edge.Seq)
			if len(requests) >= pageSize/2 {
				if err := flush(); err != nil {
					return 0, err
				}
			}
		}
	}
	if err := errors.Join(flush(), pages.drain()); err != nil {
		return 0, err
	}
	if len(listing.Keys) >= store.ListPage && wake.Before != 0 {
		return s.wakeRest(ctx, wake)
	}
	return 0, nil
}

// wakeRest goes round again if a listing of several pages has missed an edge.
func (s *Syncer) wakeRest(ctx context.Context, wake wakeUp) (time.Duration, error) {
	oldest, err := s.env.State.Fetch(ctx, store.Query{Next: edgesOf(wake.Need) + "*"})
	if err != nil || oldest[0].Seq == 0 || oldest[0].Seq > wake.Before {
		return 0, err
	}
	return atOnce, nil
}

// Waking reports whether some parent's children are still to be built again.
func (s *Syncer) Waking(ctx context.Context) (bool, error) {
	entries, err := s.env.Jobs.Fetch(ctx, store.Query{Next: queueName + ".task." + wakeTask + ".*", Seq: 1})
	return err == nil && entries[0].Seq != 0, err
}

// pager keeps a few pages of requests with the queue, and notes each one's progress in order.
type pager struct {
	queue *queue.Queue
	open  []page
}

type page struct {
	done <-chan struct{}
	then func() error
}

func (s *Syncer) newPager() *pager { return &pager{queue: s.queue} }

// submit queues requests. then must write with the task's context, so that it fails if the drain was cut short.
func (p *pager) submit(requests []queue.Request, then func() error) error {
	p.open = append(p.open, page{p.queue.Submit(requests), then})
	return p.keep(pagesOpen - 1)
}

func (p *pager) drain() error { return p.keep(0) }

func (p *pager) keep(n int) error {
	for ; len(p.open) > n; p.open = p.open[1:] {
		<-p.open[0].done
		if err := p.open[0].then(); err != nil {
			return err
		}
	}
	return nil
}

// scheduleProbes starts asking again for each lookup key that a new edge waits for.
// A new probe replaces the key's old one, so there is one for each key, however many records wait.
func (b *batch) scheduleProbes(ctx context.Context, works []*work) error {
	missing := map[reconcile.Need]bool{}
	var runs []queue.Run
	for _, w := range works {
		for _, n := range w.missing {
			if !missing[n] {
				missing[n] = true
				runs = append(runs, queue.Run{Task: probeTask, Name: NeedName(n), Data: store.Encode(n), Delay: firstProbe})
			}
		}
	}
	return b.queue.Schedule(ctx, runs...)
}

func (s *Syncer) askAgain(ctx context.Context, data []byte, since time.Time) (time.Duration, error) {
	var n reconcile.Need
	if err := json.Unmarshal(data, &n); err != nil {
		return 0, err
	}
	waited := time.Since(since)
	later := min(max(waited/2, firstProbe), lastProbe)
	if l := s.lookup(n.Kind); l != nil && waited < probeLife {
		a := l.answer(ctx, n.ID, question{since: time.Now(), class: deliver.Background})
		select {
		case <-a.done:
		case <-s.queue.Stopping():
			return atOnce, nil
		}
		if errors.Is(a.err, ErrNotFound) || a.err != nil && !retry.IsPermanent(a.err) {
			return later, nil
		}
	}
	return 0, s.queue.Schedule(ctx, wakeUp{Need: NeedName(n)}.run())
}
