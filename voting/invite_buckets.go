package voting

import (
	"context"
	"errors"
	"fmt"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/lfx"
)

// invitedPrefix starts a sent-marker, which the old service reads and writes too.
const invitedPrefix = "v1_vote_response_lfid_invite_sent."

// buckets reads from each bucket's leader. A KV client's Get may be answered by a lagging replica,
// which would have a guest mailed twice, or taken for deleted.
type buckets struct{ source, markers *store.Stream }

func bucketsOf(e *ratchet.Engine) buckets {
	engine := core.Of(e)
	open := func(name string) *store.Stream { return store.Bucket(engine.Env().JS, engine.Wire(), name) }
	return buckets{open(engine.Config().Bucket), open(engine.Config().Markers)}
}

func get(ctx context.Context, bucket *store.Stream, key string) (store.Entry, error) {
	entries, err := bucket.GetFresh(ctx, key)
	if err != nil {
		return store.Entry{}, err
	}
	return entries[0], nil
}

func (b buckets) invited(ctx context.Context, voteID string) (bool, error) {
	marker, err := get(ctx, b.markers, invitedPrefix+voteID)
	return marker.Seq != 0 && !marker.Deleted, err
}

func (b buckets) markInvited(ctx context.Context, voteID, inviteUID string) error {
	_, err := b.markers.Put(ctx, store.Write{Key: invitedPrefix + voteID, Data: []byte(inviteUID)})
	return err
}

// readSource decodes a record's newest revision, and reports whether it is live. When that cannot be told, it fails.
func readSource[T any](ctx context.Context, b buckets, t lfx.Type, prefix, id string, into *T) (live bool, _ error) {
	entry, err := get(ctx, b.source, prefix+id)
	if err != nil || entry.Deleted {
		return false, err
	}
	if entry.Seq == 0 {
		// A bucket that was made again lacks records that are still live.
		marker, err := get(ctx, b.markers, t.Name+"."+id)
		if string(marker.Data) == "1" {
			err = fmt.Errorf("the %s is missing from the source", t.Name)
		}
		return false, err
	}
	switch err := ratchet.Decode(entry.Data, into); {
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
