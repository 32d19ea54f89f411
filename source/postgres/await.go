package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	json "github.com/goccy/go-json"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/retry"
)

// ErrNotCommitted is what [Mark.Await] returns when the source has passed the present and has no note of the mark.
var ErrNotCommitted = errors.New("the marked transaction was rolled back, is over 10 minutes old, or came before the slot was made")

// Mark follows one transaction, so that its caller can wait for its rows.
type Mark struct {
	source *Source
	id     string
}

// Mark returns a new mark. It and its methods also work in a process that does not run the engine.
func (s *Source) Mark() Mark { return Mark{s, rand.Text()} }

// SQL returns the statement that marks a transaction. Run it anywhere inside the transaction, with any driver.
func (m Mark) SQL() string {
	return fmt.Sprintf("SELECT pg_logical_emit_message(true, '%s', '%s')", m.source.markPrefix(), m.id)
}

// Await waits, after the commit, until the sinks hold the records of the rows that the transaction wrote or
// deleted, as [ratchet.Engine.Await] does for one. No sinks means all. Records that only follow through a
// relation are not waited for. It refuses a transaction that truncated a table or made over 10,000 changes.
func (m Mark) Await(ctx context.Context, sinks ...*ratchet.Sink) error {
	r, err := m.receipt(ctx)
	if err != nil {
		return err
	}
	revisions, err := m.source.revisions(ctx, r)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for key, revision := range revisions {
		if m.source.isRecord(key) {
			group.Go(func() error { return m.source.public.Await(ctx, key, revision, sinks...) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return r.omission()
}

// isRecord is false for a row of a table that is mirrored for some other reader of the bucket.
func (s *Source) isRecord(key string) bool {
	entities := entity.Declared(s.engine)
	if entities == nil {
		return false
	}
	kind, _ := entities.Route(key)
	return kind != nil
}

// receipt waits for the source to reach the transaction.
func (m Mark) receipt(ctx context.Context) (*receipt, error) {
	// The database's clock may differ from ours, and a commit may be flushed a moment after it returns.
	const margin = 5 * time.Second
	s, key, deadline := m.source, receiptKey(m.id), time.Now().Add(margin)
	// Hearing the write makes it quick. Reading makes it certain.
	heard := make(chan *nats.Msg, 1)
	sub, err := s.env.JS.Conn().ChanSubscribe(s.env.State.Subject(key), heard)
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only on a closed connection
	for passed := false; ; {
		entries, err := s.env.State.GetFresh(ctx, key)
		switch {
		case err != nil:
			return nil, err
		case entries[0].Seq != 0:
			return decodeReceipt(entries[0].Data)
		case passed:
			return nil, ErrNotCommitted
		}
		select {
		case message := <-heard:
			return decodeReceipt(message.Data)
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil, fmt.Errorf("the source has not reached the transaction: %w", ctx.Err())
		}
		if time.Now().After(deadline) {
			p, err := s.load(ctx)
			passed = err == nil && p.AsOf.After(deadline)
		}
	}
}

func decodeReceipt(data []byte) (*receipt, error) {
	var r receipt
	if err := json.Unmarshal(data, &r); err != nil || r.Format != receiptFormat {
		return nil, fmt.Errorf("the transaction's receipt is not in format %d: run a newer build", receiptFormat)
	}
	return &r, nil
}

// revisions waits until the bucket has each of a receipt's changes or a later one. It has them at once,
// but for a row that had to be read from its table.
func (s *Source) revisions(ctx context.Context, r *receipt) (map[string]uint64, error) {
	revisions := map[string]uint64{}
	for keys := range slices.Chunk(slices.Collect(maps.Keys(r.Changes)), perBatch(r.Largest)) {
		for attempt := 1; ; attempt++ {
			entries, err := s.bucket.GetFresh(ctx, keys...)
			if err != nil {
				return nil, err
			}
			var late []string
			for i, key := range keys {
				if stored := decodeRow(entries[i]); stored.behind || stored.before(position{r.Epoch, r.LSN, r.Changes[key]}) {
					late = append(late, key)
				}
				revisions[key] = entries[i].Seq
			}
			if keys = late; late == nil {
				break
			}
			if !retry.Sleep(ctx, min(retry.Quick.Delay(attempt), 250*time.Millisecond)) {
				return nil, fmt.Errorf("%s has not reached the bucket: %w", late[0], ctx.Err())
			}
		}
	}
	return revisions, nil
}
