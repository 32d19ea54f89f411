package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ratchet/ratchet/internal/store"
)

const (
	receiptFormat = 1
	receiptTTL    = 10 * time.Minute
	maxNoted      = 10_000
)

// receipt lists what a marked transaction changed. It is kept in the state stream for a while.
type receipt struct {
	Format int    `json:"format"`
	Epoch  uint64 `json:"epoch"`
	LSN    uint64 `json:"lsn"`
	// Changes has the number of the last change to each key. It is empty if there were TooMany.
	Changes map[string]uint64 `json:"changes"`
	TooMany bool              `json:"too_many,omitempty"`
	// Largest is the size of the largest row.
	Largest int `json:"largest"`
	// Unfollowed names a table whose changes, if the transaction made any, are not listed.
	Unfollowed string `json:"unfollowed,omitempty"`
}

// omission says why a receipt may not list every change, or returns nil.
func (r *receipt) omission() error {
	switch {
	case r.TooMany:
		return errors.New("the transaction changed too many rows to wait for: mark a smaller one")
	case r.Unfollowed != "":
		return fmt.Errorf("cannot wait for rows of table %s, which is not being followed just now: see status", r.Unfollowed)
	}
	return nil
}

func receiptKey(id string) string { return "receipt." + store.Token(id) }

func (s *Source) markPrefix() string { return "ratchet.mark." + s.engine.Config().Name }

// notedChange is a change of the current transaction, which is noted because its mark may come last.
type notedChange struct {
	key    string
	change uint64
}

func (tx *transaction) note(key string) {
	if len(tx.noted) == maxNoted {
		tx.tooMany = true
		return
	}
	tx.noted = append(tx.noted, notedChange{key, tx.Change})
}

// issueReceipts has the next flush store a receipt for each mark of the transaction that has just ended.
func (s *session) issueReceipts() {
	if len(s.tx.marks) == 0 {
		return
	}
	r := receipt{Format: receiptFormat, Epoch: s.tx.Epoch, LSN: s.tx.LSN, Changes: map[string]uint64{}, Unfollowed: s.tx.unfollowed}
	for _, c := range s.tx.noted {
		r.Changes[c.key] = c.change
	}
	for _, m := range s.mirrors {
		r.Largest = max(r.Largest, m.Largest)
		if !m.fit() {
			r.Unfollowed = m.name
		}
	}
	data := store.Encode(r)
	if s.tx.tooMany || len(data) > s.writer.limit {
		r.Changes, r.TooMany = nil, true
		data = store.Encode(r)
	}
	for _, id := range s.tx.marks {
		s.batchSize += len(data)
		s.receipts = append(s.receipts, store.Write{Key: receiptKey(id), Data: data, TTL: receiptTTL})
	}
}

func (s *session) storeReceipts(ctx context.Context) error {
	_, err := s.env.State.Put(ctx, s.receipts...)
	s.receipts = nil
	return err
}
