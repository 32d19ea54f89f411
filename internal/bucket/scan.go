package bucket

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/intake"
	"github.com/ratchet/ratchet/internal/store"
)

// Scanned is the newest revision of a source key, without its value.
type Scanned struct {
	Key      string
	Revision uint64
	Time     time.Time
	// Deleted is set for a hard delete.
	Deleted bool
}

const pageSize = 1000

// Range is what a scan covers.
type Range struct {
	Prefixes []string
	// After leaves out the revisions up to this one.
	After uint64
	// CatchUp goes on past the source's end at the start, until nothing is left. Without it, a key that is written
	// meanwhile may not come at all.
	CatchUp bool
}

// Scan calls visit with pages of the source's keys, in the order of their newest revisions. Total is about how many
// there are, those before After included. A key that is written meanwhile may come twice.
// The server lists only the keys of these prefixes.
func (r *Reader) Scan(ctx context.Context, covers Range, visit func(page []Scanned, total uint64) error) error {
	name := "ratchet-scan-" + rand.Text()[:10]
	total, through, err := r.openScan(ctx, name, covers.Prefixes)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = r.env.JS.DeleteConsumer(ctx, r.Stream.Name(), name) // or else it expires
	}()

	var mu sync.Mutex
	var arrived []*intake.Message
	puller, err := intake.Open(r.env.JS, r.Stream.Name(), name, func(m *intake.Message) {
		mu.Lock()
		defer mu.Unlock()
		arrived = append(arrived, m)
	})
	if err != nil {
		return err
	}
	defer puller.Close()
	for pending := total; ; {
		// A pull that expires while it is being served makes the server skip a key, so each has time to be filled.
		// The count of what is left is an estimate: only a pull that finds nothing ends the scan.
		puller.Expiry = 10 * time.Second
		if pending == 0 {
			puller.Expiry = 100 * time.Millisecond
		}
		if err := puller.Pull(ctx, int(min(max(pending, 1), pageSize)), 0); err != nil {
			return store.Failed("scan", r.Stream.Name(), err)
		}
		mu.Lock()
		messages := arrived
		arrived = nil
		mu.Unlock()
		if len(messages) == 0 {
			if pending == 0 {
				return nil
			}
			pending = 0
			continue
		}
		if page := r.scanned(messages, covers.After); len(page) > 0 {
			if err := visit(page, total); err != nil {
				return err
			}
		}
		last := messages[len(messages)-1]
		pending = last.Pending
		if last.Seq >= through && (!covers.CatchUp || pending == 0) {
			return nil
		}
	}
}

func (r *Reader) openScan(ctx context.Context, name string, prefixes []string) (total, through uint64, err error) {
	ctx, cancel := r.env.WhileConnected(ctx, consumerLimit)
	defer cancel()
	if _, err := r.Stream.Open(ctx); err != nil { // the filters of a mirror depend on it
		return 0, 0, err
	}
	created, err := intake.WithinLimits(ctx, r.env.JS.CreateConsumer, r.Stream.Name(), jetstream.ConsumerConfig{
		Name: name, FilterSubjects: r.filters(prefixes), DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy,
		AckPolicy: jetstream.AckNonePolicy, HeadersOnly: true, MemoryStorage: true, InactiveThreshold: 15 * time.Minute,
	})
	if err != nil {
		return 0, 0, store.Failed("scan", r.Stream.Name(), err)
	}
	source, err := r.Stream.Open(ctx)
	if err != nil {
		return 0, 0, err
	}
	return created.CachedInfo().NumPending, source.State.LastSeq, nil
}

func (r *Reader) scanned(messages []*intake.Message, after uint64) (page []Scanned) {
	for _, m := range messages {
		if m.Seq > after {
			page = append(page, Scanned{r.Stream.Key(m.Subject), m.Seq, m.Time, store.IsTombstone(m.Header)})
		}
	}
	return page
}
