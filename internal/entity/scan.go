package entity

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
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

// Scan calls visit with pages of the source's keys of the named types (none means all), in the order of their
// newest revisions, beginning after one. Total is about how many there are, those before after included.
// A key that is written meanwhile may come twice or not at all. The server lists only these types' keys.
func (s *Syncer) Scan(ctx context.Context, types []string, after uint64, visit func(page []Scanned, total uint64) error) error {
	kinds, err := s.named(types)
	if err != nil {
		return err
	}
	name := "ratchet-scan-" + rand.Text()[:10]
	total, through, err := s.openScan(ctx, name, kinds)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = s.env.JS.DeleteConsumer(ctx, s.source.Name(), name) // or else it expires
	}()

	var mu sync.Mutex
	var arrived []*intake.Message
	puller, err := intake.Open(s.env.JS, s.source.Name(), name, func(m *intake.Message) {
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
		if puller.Expiry = 10 * time.Second; pending == 0 {
			puller.Expiry = 100 * time.Millisecond
		}
		if err := puller.Pull(ctx, int(min(max(pending, 1), pageSize)), 0); err != nil {
			return store.Failed("scan", s.source.Name(), err)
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
		if page := s.scanned(messages, after); len(page) > 0 {
			if err := visit(page, total); err != nil {
				return err
			}
		}
		last := messages[len(messages)-1]
		if pending = last.Pending; last.Seq >= through {
			return nil
		}
	}
}

func (s *Syncer) openScan(ctx context.Context, name string, kinds []*Kind) (total, through uint64, err error) {
	ctx, cancel := s.env.WhileConnected(ctx, consumerLimit)
	defer cancel()
	if _, err := s.source.Open(ctx); err != nil { // the filters of a mirror depend on it
		return 0, 0, err
	}
	created, err := intake.WithinLimits(ctx, s.env.JS.CreateConsumer, s.source.Name(), jetstream.ConsumerConfig{
		Name: name, FilterSubjects: s.filters(kinds), DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy,
		AckPolicy: jetstream.AckNonePolicy, HeadersOnly: true, MemoryStorage: true, InactiveThreshold: 15 * time.Minute,
	})
	if err != nil {
		return 0, 0, store.Failed("scan", s.source.Name(), err)
	}
	source, err := s.source.Open(ctx)
	if err != nil {
		return 0, 0, err
	}
	return created.CachedInfo().NumPending, source.State.LastSeq, nil
}

func (s *Syncer) scanned(messages []*intake.Message, after uint64) (page []Scanned) {
	for _, m := range messages {
		if m.Seq > after {
			page = append(page, Scanned{s.source.Key(m.Subject), m.Seq, m.Time, store.IsTombstone(m.Header)})
		}
	}
	return page
}

func (s *Syncer) named(types []string) ([]*Kind, error) {
	var kinds []*Kind
	for _, name := range types {
		if s.Kind(name) == nil {
			return nil, fmt.Errorf("there is no entity named %q", name)
		}
	}
	for _, kind := range s.kinds {
		if len(types) == 0 || slices.Contains(types, kind.Name) {
			kinds = append(kinds, kind)
		}
	}
	return kinds, nil
}
