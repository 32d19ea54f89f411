package console

import (
	"context"
	"sync"
	"time"

	"github.com/ratchet/ratchet/ops"
)

const (
	// reuseFor lets the pages that are open share one status.
	reuseFor    = 300 * time.Millisecond
	statusLimit = 15 * time.Second
)

// A snapshot is a status, with the samples up to it.
type snapshot struct {
	ops.Status
	samples []sample
}

// watcher reads the status for every page.
type watcher struct {
	mu      sync.Mutex
	last    snapshot
	err     error
	read    time.Time
	history history
}

func (w *watcher) snapshot(ctx context.Context, api *ops.API) (snapshot, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.read) < reuseFor {
		return w.last, w.err
	}
	// Others may be waiting for this answer, so it outlasts a page that is closed.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statusLimit)
	defer cancel()
	status, err := api.Status(ctx)
	w.last, w.err, w.read = snapshot{}, err, time.Now()
	if err == nil {
		w.last = snapshot{status, w.history.add(status)}
	}
	return w.last, w.err
}
