package opensearch

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
)

// store shows verify what readers of the alias see.
type store struct {
	sink   string
	family family
	reader *Reader
}

func (s store) Sink() string { return s.sink }

func (s store) Expect(messages []ratchet.Message) ([]ops.Fact, error) {
	return facts(messages[len(messages)-1].Data)
}

func (s store) Read(ctx context.Context, objects []ops.Object) ([][]ops.Fact, error) {
	ids := make([]string, len(objects))
	for i, object := range objects {
		ids[i] = documentID(object.Type, object.ID)
	}
	sources, err := s.reader.Get(ctx, ids)
	if err != nil {
		return nil, err
	}
	held := make([][]ops.Fact, len(sources))
	for i, source := range sources {
		if source == nil {
			continue
		}
		if held[i], err = facts(source); err != nil {
			return nil, err
		}
	}
	return held, nil
}

func (s store) List(ctx context.Context, types []string, page func([]ops.Object) error) error {
	if err := s.family.refresh(ctx); err != nil {
		return err
	}
	return s.reader.Scan(ctx, nil, nil, func(hits []Hit) error {
		var objects []ops.Object
		for _, hit := range hits {
			if typ, id, ok := strings.Cut(hit.ID, ":"); ok && slices.Contains(types, typ) {
				objects = append(objects, ops.Object{Type: typ, ID: id})
			}
		}
		return page(objects)
	})
}

// facts has one fact for each field, and one more so that an empty document is not an absent one.
func facts(document []byte) ([]ops.Fact, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(document, &fields) != nil {
		return nil, errNotObject
	}
	all := append(make([]ops.Fact, 0, len(fields)+1), ops.Fact{Name: "_id"})
	for name, value := range fields {
		var compact bytes.Buffer
		if err := json.Compact(&compact, value); err != nil {
			return nil, err
		}
		all = append(all, ops.Fact{Name: name, Value: compact.String()})
	}
	return all, nil
}
