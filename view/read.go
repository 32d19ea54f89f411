package view

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/view/storage"
)

const defaultPage, maxPage = 100, 1000

// ErrUnreadable is wrapped by the error for a stored model that cannot be read, as when a field's type has changed.
// No retry cures it, and other models are not affected.
var ErrUnreadable = errors.New("the stored model cannot be read")

// Model is what a reader sees.
type Model[M any] struct {
	ID string `json:"id"`
	// Version is the model-wide version for optimistic locking. It grows with every write, so unlike the rest
	// it depends on how the events arrived, and on the store.
	Version uint64 `json:"version"`
	// CreatedAt is the time of the create, and UpdatedAt that of the event with the highest version. Both are in UTC.
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt"`
	Data      M         `json:"data"`
}

// Name returns the view's name.
func (v *View[M]) Name() string { return v.config.Name }

// Get returns a model as of the newest write, or [ratchet.ErrNotFound] if it is deleted or its create has
// not arrived. The engine need not be running.
func (v *View[M]) Get(ctx context.Context, id string) (Model[M], error) {
	if v.err != nil {
		return Model[M]{}, v.err
	}
	if checkID("model ID", id) != nil {
		return Model[M]{}, ratchet.ErrNotFound
	}
	records, err := loadIDs(ctx, v.store.Load, id)
	if err != nil {
		return Model[M]{}, err
	}
	return v.read(records[0])
}

// List returns a page of models, and the cursor of the next page. The cursor is "" at the start and at the end.
// The limit is 100 if 0 or less, and at most 1,000. The order is the store's. A model that exists throughout
// a listing is never missed; on NATS KV, one that changes meanwhile may appear twice.
//
// With an error that is [ErrUnreadable], which names the models left out, the rest of the page and the cursor are good.
func (v *View[M]) List(ctx context.Context, cursor string, limit int) (models []Model[M], next string, err error) {
	if v.err != nil {
		return nil, "", v.err
	}
	if limit <= 0 {
		limit = defaultPage
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	records, next, err := v.store.List(ctx, cursor, min(limit, maxPage))
	if err != nil {
		return nil, "", err
	}
	models = make([]Model[M], 0, len(records))
	var unreadable []error
	for _, record := range records {
		if model, err := v.read(record); err == nil {
			models = append(models, model)
		} else if errors.Is(err, ErrUnreadable) {
			unreadable = append(unreadable, err)
		}
	}
	return models, next, errors.Join(unreadable...)
}

func (v *View[M]) read(record storage.Record) (Model[M], error) {
	s, err := readState(record)
	if err != nil {
		return Model[M]{}, fmt.Errorf("model %q: %w", record.ID, err)
	}
	return v.model(record.ID, record.Version, s)
}

func (v *View[M]) model(id string, version uint64, s *state) (Model[M], error) {
	if !s.live() {
		return Model[M]{}, ratchet.ErrNotFound
	}
	m := Model[M]{ID: id, Version: version, CreatedAt: s.Created.Time, UpdatedAt: s.Newest.Time}
	if err := v.schema.fill(&m.Data, s); err != nil {
		return Model[M]{}, fmt.Errorf("model %q: %w", id, err)
	}
	return m, nil
}
