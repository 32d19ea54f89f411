package queue

import (
	"context"
	"sync"
	"time"
)

const (
	// planningLimit frees a planner's place when its batch turns out to wait on something.
	planningLimit = 100 * time.Millisecond
	// waveEvery is the longest that a finished item waits for the rest of its batch.
	waveEvery = 100 * time.Millisecond
)

// Batch is a set of items with distinct keys.
type Batch struct {
	Items []*Item
	// Background batches hold retries, fan-outs and resyncs, which yield to live changes.
	Background bool
	// Ticket lists the batch's keys. It is not stored until it is opened, so a handler that claims nothing pays nothing.
	Ticket *Ticket

	queue *Queue
	// Planned lets the next batch start. Call it when the CPU-bound part is over.
	Planned func()

	mu       sync.Mutex
	finished []*Item
	left     int
	wake     chan struct{}
}

func (q *Queue) newBatch(c class, items []*Item) *Batch {
	q.items.planning[c]++
	return &Batch{
		Items: items, Background: c == background, queue: q, left: len(items), wake: make(chan struct{}, 1),
		Planned: sync.OnceFunc(func() {
			q.mu.Lock()
			q.items.planning[c]--
			q.mu.Unlock()
			q.signal()
		}),
	}
}

func (b *Batch) run(ctx context.Context) {
	keys := make([]string, len(b.Items))
	for i, item := range b.Items {
		item.Index, keys[i] = i, item.Key
	}
	b.Ticket = b.queue.NewTicket(keys)
	defer b.Ticket.Forget()
	defer b.Planned()
	defer time.AfterFunc(planningLimit, b.Planned).Stop()
	b.queue.Handle(ctx, b)
}

// Hurry is that of the batch's queue.
func (b *Batch) Hurry() <-chan struct{} { return b.queue.hurry }

// Done hands an item to Commit. Call it once for each item, from any goroutine, even after ctx has ended.
func (b *Batch) Done(item *Item) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.finished = append(b.finished, item)
	if b.left--; b.left == 0 || len(b.finished) == 1 {
		select {
		case b.wake <- struct{}{}:
		default:
		}
	}
}

// Commit returns when every item is done and committed. It commits in waves, so that a slow item holds
// up no others. For each wave it calls finish, if set, until that works; stores what the items ask for Again;
// takes their keys off the ticket; and only then acknowledges their messages.
func (b *Batch) Commit(ctx context.Context, finish func(wave []*Item) error) {
	for last := false; !last; {
		<-b.wake
		var wave []*Item
		if wave, last = b.wave(false); !last {
			select {
			case <-b.wake:
			case <-time.After(waveEvery):
			}
			wave, last = b.wave(true)
		}
		if len(wave) == 0 {
			continue
		}
		committed := b.commit(ctx, wave, finish) == nil
		b.queue.release(wave, func(r *receipt) {
			if r.redeliver > 0 {
				r.message.Nak(r.redeliver)
			} else if committed {
				r.message.Ack()
			}
		})
	}
}

func (b *Batch) wave(partial bool) (wave []*Item, last bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if last = b.left == 0; last || partial {
		wave, b.finished = b.finished, nil
	}
	return wave, last
}

func (b *Batch) commit(ctx context.Context, wave []*Item, finish func([]*Item) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if finish != nil {
		if err := b.queue.Persist(ctx, func() error { return finish(wave) }); err != nil {
			return err
		}
	}
	if err := b.queue.storeAgain(ctx, wave); err != nil {
		return err
	}
	keys := make([]string, 0, len(wave))
	for _, item := range wave {
		if !item.lingers {
			keys = append(keys, item.Key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return b.queue.Persist(ctx, func() error { return b.Ticket.Close(ctx, keys) })
}
