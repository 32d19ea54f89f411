package store

import (
	"context"
	"slices"
	"strconv"
	"time"

	json "github.com/goccy/go-json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/wire"
)

// Server error codes that nats.go does not name.
const (
	codeWriteInProgress  jetstream.ErrorCode = 10164
	codeSequenceNotFound jetstream.ErrorCode = 10043
	codeDeleteFailed     jetstream.ErrorCode = 10057
)

// Write stores Data under Key.
type Write struct {
	Key  string
	Data []byte
	// If makes the write conditional: it happens only while the last entry of key If is at Seq, 0 meaning none.
	// With If equal to Key it is a compare-and-set. For any other key, see ChecksOtherKeys.
	If  string
	Seq uint64
	// TTL has the server remove the entry, if set. NATS 2.11.5 sometimes fails to, so use it only to save space.
	TTL time.Duration
	// Deleted makes it a bucket's tombstone, which may still carry Data.
	Deleted bool
}

// ChecksOtherKeys reports whether a condition on another key than the written one is sure to be checked.
// NATS 2.11.5 overlooks it when its two headers come in a certain order, and nats.go writes them in any.
// Which version mended that is not known here, so all before 2.15 are distrusted. So is a replicated
// stream: in the middle of an upgrade, its next leader may be an older server.
func (s *Stream) ChecksOtherKeys() bool {
	l := s.layout.Load()
	return l.recent && !l.replicated
}

// Put makes the writes in order and returns their sequences, with 0 for each whose condition failed.
// After an error, any of those with 0 may or may not have happened.
func (s *Stream) Put(ctx context.Context, writes ...Write) ([]uint64, error) {
	seqs := make([]uint64, len(writes))
	header, expected := nats.Header{}, []string{""}
	// In a cluster, the refusal of a conditional write overtakes the acks of earlier ones.
	inOrder := !slices.ContainsFunc(writes, func(w Write) bool { return w.If != "" })
	current := s.generation.Load()
	highest := current.highest.Load()
	err := s.wire.All(ctx, wire.Requests{
		Count: len(writes), Window: streamWindow, InOrder: inOrder,
		Request: func(i int, m *nats.Msg) {
			w := &writes[i]
			clear(header)
			if w.If != "" {
				expected[0] = strconv.FormatUint(w.Seq, 10)
				header[jetstream.ExpectedLastSubjSeqHeader] = expected
				if w.If != w.Key {
					header.Set(jetstream.ExpectedLastSubjSeqSubjHeader, s.prefix+w.If)
				}
			}
			if w.Deleted {
				header.Set("KV-Operation", "DEL")
			}
			if w.TTL > 0 {
				header.Set(jetstream.MsgTTLHeader, max(w.TTL, time.Second).String())
			}
			m.Subject, m.Header, m.Data = s.via+s.prefix+w.Key, header, w.Data
		},
		Reply: func(i int, m *nats.Msg) (bool, error) {
			var ack struct {
				Error *jetstream.APIError `json:"error"`
				Seq   uint64              `json:"seq"`
			}
			switch err := json.Unmarshal(m.Data, &ack); {
			case err != nil:
				return false, err
			case ack.Error == nil && ack.Seq == 0:
				return false, jetstream.ErrInvalidJSAck
			case ack.Error == nil:
				seqs[i] = ack.Seq
			case ack.Error.ErrorCode != jetstream.JSErrCodeStreamWrongLastSequence && ack.Error.ErrorCode != codeWriteInProgress:
				return false, ack.Error
			}
			return false, nil
		},
	})
	s.acknowledged(current, highest, seqs)
	if err != nil && inOrder {
		clear(seqs)
	}
	return seqs, s.failed("write", err)
}

// Delete removes entries by sequence and returns how many were still there.
// An entry that has been overwritten is not, so a delete is also a compare-and-set.
func (s *Stream) Delete(ctx context.Context, seqs ...uint64) (int, error) {
	return s.remove(ctx, seqs, false)
}

// Erase is Delete that also overwrites the bytes on disk.
func (s *Stream) Erase(ctx context.Context, seqs ...uint64) (int, error) {
	return s.remove(ctx, seqs, true)
}

func (s *Stream) remove(ctx context.Context, seqs []uint64, erase bool) (int, error) {
	removed := 0
	err := s.wire.All(ctx, wire.Requests{
		Count: len(seqs), Window: apiWindow,
		Request: func(i int, m *nats.Msg) {
			m.Subject, m.Data = s.api+"STREAM.MSG.DELETE."+s.name, Encode(struct {
				Seq     uint64 `json:"seq"`
				NoErase bool   `json:"no_erase"`
			}{seqs[i], !erase})
		},
		Reply: func(_ int, m *nats.Msg) (bool, error) {
			var reply struct {
				Error *jetstream.APIError `json:"error"`
			}
			switch err := json.Unmarshal(m.Data, &reply); {
			case err != nil:
				return false, err
			case reply.Error == nil:
				removed++
			case !alreadyGone(reply.Error):
				return false, reply.Error
			}
			return false, nil
		},
	})
	return removed, s.failed("delete from", err)
}

func alreadyGone(err *jetstream.APIError) bool {
	return err.ErrorCode == codeSequenceNotFound ||
		err.ErrorCode == codeDeleteFailed && (err.Description == "no message found" || err.Description == "stream store EOF")
}

// Encode returns the JSON of one of the engine's own values, which always has one.
func Encode[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
