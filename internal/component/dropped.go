package component

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	json "github.com/goccy/go-json"
	"go.opentelemetry.io/otel/attribute"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

// drops finds the events that streams dropped before an engine's views and inboxes read them.
type drops struct {
	engine  *core.Engine
	watches []*watch
}

// watch follows one consumer.
type watch struct {
	Consumer

	mu      sync.Mutex
	checked time.Time
	// dropped is the stored count as of the last check.
	dropped dropped
}

// ledger is what the instances store of one consumer.
type ledger struct {
	Version  int      `json:"v"`
	Progress progress `json:"progress"`
	Dropped  dropped  `json:"dropped,omitzero"`
	// Last is when the latest drop was found.
	Last time.Time `json:"last,omitzero"`

	seq uint64
}

func newDrops(e *core.Engine) *drops {
	d := &drops{engine: e}
	e.AddActivity(core.Activity{Kind: "dropped", Name: "events", Report: d.report, Actions: []core.Action{{
		Name: "accept", Help: "Accept the loss of the events that streams dropped unread, which ends its alert.", Do: d.accept,
	}}})
	e.AddGauge(core.Gauge{
		Name: "ratchet.dropped", Unit: "{event}", Observe: d.observe,
		Description: "Events that a stream dropped, or may have, before they were read, until an operator accepts that.",
	})
	return d
}

// watchDrops has the running engine check the consumer every so often.
func (c Consumer) watchDrops() *watch {
	d, w := core.Extension(c.Engine, newDrops), &watch{Consumer: c}
	d.watches = append(d.watches, w)
	c.Engine.Go(func(stop, _ context.Context) {
		for retry.Sleep(stop, w.interval()) {
			w.check(stop)
		}
	})
	return w
}

func (w *watch) interval() time.Duration { return w.Engine.Config().Lease / 2 }

func (w *watch) key() string { return "source." + store.Token(w.Stream) + "." + store.Token(w.Name) }

func (w *watch) load(ctx context.Context) (ledger, error) {
	entries, err := w.Engine.Env().State.GetFresh(ctx, w.key())
	if err != nil {
		return ledger{}, err
	}
	l := ledger{seq: entries[0].Seq}
	if l.seq != 0 {
		err = json.Unmarshal(entries[0].Data, &l)
	}
	return l, err
}

// save reports false if another instance was first.
func (w *watch) save(ctx context.Context, l ledger) (bool, error) {
	l.Version = 1
	seqs, err := w.Engine.Env().State.Put(ctx, store.Write{Key: w.key(), Data: store.Encode(l), If: w.key(), Seq: l.seq})
	return seqs[0] != 0, err
}

// check fails quietly: the next one covers its time too, and the queue reports a stream that cannot be read.
func (w *watch) check(ctx context.Context) {
	ctx, cancel := w.Engine.Env().WhileConnected(ctx, 5*time.Second)
	defer cancel()
	if err := w.compare(ctx); err != nil {
		w.Engine.Env().Log.Debug("could not check for dropped events", "consumer", w.Name, "error", err.Error())
	}
}

func (w *watch) compare(ctx context.Context) error {
	l, err := w.load(ctx)
	if err != nil {
		return err
	}
	stream, err := w.Engine.Env().JS.Stream(ctx, w.Stream)
	if err != nil {
		return err
	}
	consumer, err := stream.Consumer(ctx, w.Name)
	if err != nil {
		return err
	}
	now := progressOf(stream.CachedInfo(), consumer.CachedInfo())
	if now != l.Progress {
		found := now.droppedSince(l.Progress, w.watching())
		l.Progress, l.Dropped = now, l.Dropped.plus(found)
		if found.total() > 0 {
			l.Last = time.Now()
		}
		if saved, err := w.save(ctx, l); !saved {
			return err
		}
		if found.total() > 0 {
			w.Engine.Env().Log.Error("a stream dropped events before they were read, and they cannot be had again",
				"stream", w.Stream, "consumer", w.Name, "count", found.Certain, "possibly", found.Possible)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checked, w.dropped = time.Now(), l.Dropped
	return nil
}

// watching reports whether this instance has been reading since about the last check.
func (w *watch) watching() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.checked) < 3*w.interval()
}

func (d *drops) observe(_ context.Context, observe core.Observer) {
	for _, w := range d.watches {
		w.mu.Lock()
		if !w.checked.IsZero() {
			observe(float64(w.dropped.total()), attribute.String("stream", w.Stream), attribute.String("consumer", w.Name))
		}
		w.mu.Unlock()
	}
}

func (d *drops) report(ctx context.Context) (core.Report, error) {
	var report core.Report
	var all dropped
	var streams []string
	for _, w := range d.watches {
		l, err := w.load(ctx)
		if err != nil {
			return report, err
		}
		if l.Dropped.total() > 0 {
			all, streams = all.plus(l.Dropped), append(streams, w.Stream)
			report.Facts = append(report.Facts, core.Fact{
				Name: w.Name, Value: fmt.Sprintf("%s from %s, last found %s", l.Dropped, w.Stream, l.Last.UTC().Format(time.RFC3339)),
			})
		}
	}
	if all.total() > 0 {
		slices.Sort(streams)
		report.Summary = all.String() + " dropped unread"
		report.Problem = fmt.Sprintf("%s left %s unread, through a limit such as max_age or a purge: "+
			"raise the limit, have the publisher send them again, then run `dropped accept`", all, strings.Join(slices.Compact(streams), ", "))
	}
	return report, nil
}

func (d *drops) accept(ctx context.Context) (string, error) {
	var all dropped
	for _, w := range d.watches {
		for saved := false; !saved; {
			l, err := w.load(ctx)
			if err != nil {
				return "", err
			}
			accepted := l.Dropped
			if accepted.total() == 0 {
				break
			}
			l.Dropped, l.Last = dropped{}, time.Time{}
			if saved, err = w.save(ctx, l); err != nil {
				return "", err
			} else if saved {
				all = all.plus(accepted)
			}
		}
	}
	return "Accepted the loss of " + all.String() + ".", nil
}
