// Package lfxtest has in-memory stand-ins for the LFX platform's services, for
// tests and demos. They speak the real protocols over NATS, refuse what the
// real services refuse, and can be made to misbehave.
package lfxtest

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// Platform is the two shared buckets and the three services that a sync needs.
// The services stop when their connection closes.
type Platform struct {
	Source   jetstream.KeyValue // v1-objects
	Mappings jetstream.KeyValue // v1-mappings: ID mappings and markers
	Indexer  *Indexer
	Access   *Access
	Mapper   *Mapper
}

// Start creates the buckets if they are missing, and starts the services on js's connection.
func Start(ctx context.Context, js jetstream.JetStream) (*Platform, error) {
	const history = 20 // as in production
	source, sourceErr := js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "v1-objects", History: history})
	mappings, mappingsErr := js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "v1-mappings", History: history})
	if err := cmp.Or(sourceErr, mappingsErr); err != nil {
		return nil, fmt.Errorf("creating the platform's buckets: %w", err)
	}
	p := &Platform{Source: source, Mappings: mappings, Indexer: &Indexer{}, Access: &Access{}, Mapper: &Mapper{mappings: mappings}}
	conn := js.Conn()
	p.Indexer.Service = NewService(conn, "lfx.index.>", []byte(indexerRefusal), p.Indexer.handle)
	p.Access.Service = NewService(conn, "lfx.fga-sync.>", nil, p.Access.handle)
	p.Mapper.Service = NewService(conn, "lfx.lookup_v1_mapping", []byte("error: nats: timeout"), p.Mapper.handle)
	return p, cmp.Or(p.Indexer.Up(), p.Access.Up(), p.Mapper.Up())
}
