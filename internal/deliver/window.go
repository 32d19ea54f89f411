package deliver

import "time"

const (
	// The window grows while answers take less than twice the sink's best time, held within these bounds.
	minTarget = 200 * time.Millisecond
	maxTarget = 2 * time.Second

	maxPatience = time.Minute

	firstBatch = 128
	maxBatch   = 1000
	// batchTarget is the time that a batch should take. A removal waits for no batch but those in flight.
	batchTarget = 500 * time.Millisecond
	// bytesEach limits a batch's bytes, so that they shrink with its size.
	bytesEach = 4 << 10
)

// window is how many flights of a class may be unanswered, how large each may be, and how long it may take.
type window struct {
	size, least, most float64
	// batch is how many parcels a flight may have. It stays at 1 unless batched is set.
	batch   int
	batched bool
	// latency is a moving average, and best the lowest that is still believed.
	latency, best     time.Duration
	timeout, patience time.Duration
}

func singles(timeout time.Duration) window {
	return window{size: 16, least: 4, most: 1024, batch: 1, best: maxTarget, timeout: timeout, patience: timeout}
}

func batches(timeout time.Duration) window {
	return window{size: 2, least: 1, most: 4, batch: firstBatch, batched: true, timeout: timeout, patience: timeout}
}

// parcels is how many parcels of a class may be unanswered.
func (w *window) parcels() int { return int(w.size) * w.batch }

// observe adjusts to one answer. Only a window that is the bottleneck has earned growth.
func (w *window) observe(latency time.Duration, queued bool) {
	w.latency += (latency - w.latency) / 4
	w.patience = max(w.timeout, min(2*latency, maxPatience))
	if w.batched {
		w.resizeBatches(latency, queued)
		return
	}
	// At the smallest window the delay is the sink's own, not our queue's.
	if latency < w.best || w.size == w.least {
		w.best = latency
	}
	switch {
	case latency > min(max(2*w.best, minTarget), maxTarget):
		w.size = max(w.size-0.5, w.least)
	case queued:
		w.size = min(w.size+1, w.most)
	}
}

func (w *window) resizeBatches(latency time.Duration, queued bool) {
	// A sink that is slow even with a few changes has a fixed cost, which smaller batches would only pay more often.
	if w.batch <= firstBatch/8 || latency < w.best {
		w.best = latency
	}
	switch target := max(batchTarget, 2*w.best); {
	case latency > 2*target:
		w.batch = max(w.batch/2, min(w.batch, firstBatch/8))
	case queued && latency < target:
		w.batch, w.size = min(2*w.batch, maxBatch), min(w.size+0.5, w.most)
	}
}

// overloaded backs off after a flight that failed as a whole, which may be for its size.
func (w *window) overloaded() {
	if w.batched {
		w.batch, w.size = max(w.batch/2, 1), max(w.size-1, w.least)
	}
}
