package lfxtest

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Mapper stands in for the ID mapper. Like the real one, it answers from the
// v1-mappings bucket, so a put of "project.sfid.{id}" there maps a project.
type Mapper struct {
	*Service
	mappings jetstream.KeyValue
}

// Map gives a v1 ID its UID. The kind is "project" or "committee".
func (m *Mapper) Map(ctx context.Context, kind, id, uid string) error {
	_, err := m.mappings.PutString(ctx, kind+".sfid."+id, uid)
	return err
}

func (m *Mapper) handle(msg *nats.Msg) []byte {
	entry, err := m.mappings.Get(context.Background(), string(msg.Data))
	switch {
	case errors.Is(err, jetstream.ErrKeyNotFound):
		return []byte{}
	case err != nil:
		return []byte("error: " + err.Error())
	case string(entry.Value()) == "!del":
		return []byte("error: mapping_tombstoned")
	}
	return entry.Value()
}
