package voting

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/lfx"
)

// invitedPrefix starts a sent-marker, which the old service reads and writes too.
const invitedPrefix = "v1_vote_response_lfid_invite_sent."

// buckets reads through the engine. A KV client's Get may be answered by a lagging replica,
// which would have a guest mailed twice, or taken for deleted.
type buckets struct {
	engine *ratchet.Engine
	conn   *nats.Conn
}

// marker returns a marker's value, and whether there is one.
func (b buckets) marker(ctx context.Context, key string) (value string, found bool, _ error) {
	data, err := b.engine.Read(ctx, b.engine.Config().Markers, key)
	if errors.Is(err, ratchet.ErrNotFound) || errors.Is(err, ratchet.ErrDeleted) {
		return "", false, nil
	}
	return string(data), err == nil, err
}

func (b buckets) invited(ctx context.Context, voteID string) (bool, error) {
	_, found, err := b.marker(ctx, invitedPrefix+voteID)
	return found, err
}

func (b buckets) markInvited(ctx context.Context, voteID, inviteUID string) error {
	js, err := jetstream.New(b.conn)
	if err != nil {
		return err
	}
	markers, err := js.KeyValue(ctx, b.engine.Config().Markers)
	if err != nil {
		return err
	}
	_, err = markers.PutString(ctx, invitedPrefix+voteID, inviteUID)
	return err
}

// readSource decodes a record's newest revision, and reports whether it is live. When that cannot be told, it fails.
func readSource[T any](ctx context.Context, b buckets, t lfx.Type, prefix, id string, into *T) (live bool, _ error) {
	value, err := b.engine.Read(ctx, b.engine.Config().Bucket, prefix+id)
	switch {
	case errors.Is(err, ratchet.ErrDeleted):
		return false, nil
	case errors.Is(err, ratchet.ErrNotFound):
		// A bucket that was made again lacks records that are still live.
		marker, _, err := b.marker(ctx, t.Name+"."+id)
		if marker == "1" {
			err = fmt.Errorf("the %s is missing from the source", t.Name)
		}
		return false, err
	case err != nil:
		return false, err
	}
	switch err := ratchet.Decode(value, into); {
	case errors.Is(err, ratchet.ErrDeleted):
		return false, nil
	case err != nil:
		return false, errMalformed(t)
	}
	return true, nil
}

func errMalformed(t lfx.Type) error {
	return fmt.Errorf("the newest revision of the %s is malformed", t.Name)
}
