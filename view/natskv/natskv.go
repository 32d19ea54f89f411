// Package natskv keeps a view's models in a NATS KV bucket. It is the default store, and needs no further server.
//
// A key is the model's ID, with each byte outside [A-Za-z0-9_-] written as =xx. A value is JSON:
//
//	{"id":"u1","createdAt":"…","updatedAt":"…","data":{"status":{"version":7,"data":…}},"meta":{…}}
//
// It has no data while the model is deleted or not yet created. The model-wide version is the key's revision.
// Read and watch the bucket as you like, but leave writing to the view.
package natskv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	fastjson "github.com/goccy/go-json"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/wire"
	"github.com/ratchet/ratchet/view/storage"
)

// headerBytes is room for the header that makes a write conditional, which counts towards the server's limits.
const headerBytes = 128

// Config describes the bucket.
type Config struct {
	// Bucket is its name. Required. The first write creates it, on file storage, if it is missing.
	// A bucket that is there is used as it is, unless its keys expire.
	Bucket string
	// Replicas of a new bucket. Default: as many as the stream ReplicasOf has, or 1 without that.
	Replicas   int
	ReplicasOf string
}

// Store is a view's bucket.
type Store struct {
	js     jetstream.JetStream
	config Config
	bucket *store.Stream
	// opened is nil until the bucket is found, and again after any failure.
	opened atomic.Pointer[jetstream.StreamConfig]
}

var (
	_ storage.Store  = (*Store)(nil)
	_ storage.Peeker = (*Store)(nil)
)

// New returns the store. It does no I/O.
func New(js jetstream.JetStream, config Config) *Store {
	return &Store{js: js, config: config, bucket: store.Bucket(js, wire.New(js.Conn()), config.Bucket)}
}

type value struct {
	ID        string          `json:"id"`
	CreatedAt time.Time       `json:"createdAt"`
	UpdatedAt time.Time       `json:"updatedAt"`
	Data      json.RawMessage `json:"data,omitempty"`
	Meta      json.RawMessage `json:"meta"`
}

// encode writes a value by hand, since an encoder would check and copy the record's JSON again.
func encode(r storage.Record) []byte {
	text := make([]byte, 0, 128+len(r.ID)+len(r.Data)+len(r.Meta))
	text = gjson.AppendJSONString(append(text, `{"id":`...), r.ID)
	text = r.CreatedAt.AppendFormat(append(text, `,"createdAt":"`...), time.RFC3339Nano)
	text = r.UpdatedAt.AppendFormat(append(text, `","updatedAt":"`...), time.RFC3339Nano)
	text = append(text, '"')
	if r.Data != nil {
		text = append(append(text, `,"data":`...), r.Data...)
	}
	return append(append(append(text, `,"meta":`...), r.Meta...), '}')
}

func decode(entry store.Entry) storage.Record {
	if entry.Seq == 0 || entry.Deleted {
		return storage.Record{Version: entry.Seq}
	}
	var v value
	if fastjson.Unmarshal(entry.Data, &v) != nil || v.Meta == nil {
		v = value{Meta: json.RawMessage("{}")} // someone else's value, which the view will not overwrite
	}
	return storage.Record{ID: v.ID, Version: entry.Seq, CreatedAt: v.CreatedAt, UpdatedAt: v.UpdatedAt, Data: v.Data, Meta: v.Meta}
}

// Load implements [storage.Store]. It asks the bucket's leader.
func (s *Store) Load(ctx context.Context, ids []string) ([]storage.Record, error) {
	return s.read(ctx, ids, s.bucket.GetFresh)
}

// Peek implements [storage.Peeker]. Any replica may answer.
func (s *Store) Peek(ctx context.Context, ids []string) ([]storage.Record, error) {
	return s.read(ctx, ids, s.bucket.Get)
}

func (s *Store) read(ctx context.Context, ids []string, get func(context.Context, ...string) ([]store.Entry, error)) ([]storage.Record, error) {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = store.Token(id)
	}
	var entries []store.Entry
	_, err := s.open(ctx)
	if err == nil {
		entries, err = get(ctx, keys...)
	} else if errors.Is(err, jetstream.ErrStreamNotFound) {
		entries, err = make([]store.Entry, len(ids)), nil
	}
	if err != nil {
		return nil, s.failed(err)
	}
	records := make([]storage.Record, len(ids))
	for i, entry := range entries {
		records[i] = decode(entry)
		records[i].ID = ids[i]
	}
	return records, nil
}

// Save implements [storage.Store]. A record above the server's max_payload, or the bucket's own limit, is refused.
func (s *Store) Save(ctx context.Context, records []storage.Record) ([]storage.Result, error) {
	config, err := s.open(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		config, err = s.create(ctx)
	}
	if err != nil {
		return nil, err
	}
	limit := s.js.Conn().MaxPayload()
	if config.MaxMsgSize > 0 {
		limit = min(limit, int64(config.MaxMsgSize))
	}
	results := make([]storage.Result, len(records))
	writes, position := make([]store.Write, 0, len(records)), make([]int, 0, len(records))
	for i, r := range records {
		key, data := store.Token(r.ID), encode(r)
		if int64(len(data)+headerBytes) > limit {
			results[i].Err = fmt.Errorf("%w: it is larger than the %d bytes that NATS allows", storage.ErrRefused, limit)
			continue
		}
		writes, position = append(writes, store.Write{Key: key, Data: data, If: key, Seq: r.Version}), append(position, i)
	}
	seqs, err := s.bucket.Put(ctx, writes...)
	if err != nil {
		return nil, s.failed(err)
	}
	for n, i := range position {
		results[i].Version = seqs[n]
		if seqs[n] == 0 {
			results[i].Err = storage.ErrConflict
		}
	}
	return results, nil
}

func (s *Store) open(ctx context.Context) (*jetstream.StreamConfig, error) {
	if config := s.opened.Load(); config != nil {
		return config, nil
	}
	if !s.js.Conn().IsConnected() {
		return nil, wire.ErrDisconnected
	}
	info, err := s.bucket.Open(ctx)
	if err != nil {
		return nil, err
	}
	if info.Config.MaxAge > 0 {
		return nil, fmt.Errorf("bucket %s has a TTL, so it would forget models and deletes", s.config.Bucket)
	}
	s.bucket.MakeRoom(ctx, info)
	s.opened.Store(&info.Config)
	return &info.Config, nil
}

func (s *Store) create(ctx context.Context) (*jetstream.StreamConfig, error) {
	replicas := s.config.Replicas
	if replicas == 0 && s.config.ReplicasOf != "" {
		stream, err := s.js.Stream(ctx, s.config.ReplicasOf)
		if err != nil {
			return nil, fmt.Errorf("stream %s: %w", s.config.ReplicasOf, err)
		}
		replicas = stream.CachedInfo().Config.Replicas
	}
	err := store.Create(func(maxBytes int64, metadata map[string]string) error {
		_, err := s.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{
			Bucket: s.config.Bucket, Replicas: replicas, Storage: jetstream.FileStorage, MaxBytes: maxBytes, Metadata: metadata,
		})
		return err
	})
	if err != nil && !errors.Is(err, jetstream.ErrBucketExists) {
		return nil, fmt.Errorf("create bucket %s: %w", s.config.Bucket, err)
	}
	return s.open(ctx)
}

// failed has the next call look for the bucket again, since it may have been deleted.
func (s *Store) failed(err error) error {
	s.opened.Store(nil)
	return err
}
