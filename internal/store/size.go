package store

import (
	"context"
	"errors"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// growsKey in a stream's metadata says that its max_bytes is ours to raise.
	growsKey = "ratchet.grows"
	// A stream's max_bytes is reserved out of its account's storage, so it starts small.
	firstSize, leastSize = 32 << 20, 256 << 10
)

// Server error codes that nats.go does not name.
const (
	codeMaxBytesRequired jetstream.ErrorCode = 10113
	codeMaxBytesTooLarge jetstream.ErrorCode = 10122
	codeStorageExhausted jetstream.ErrorCode = 10047
	codeNoSuitablePeers  jetstream.ErrorCode = 10005
)

// HasCode reports whether err is the server's error of one of the codes.
func HasCode(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

func tooLarge(err error) bool {
	return HasCode(err, codeMaxBytesTooLarge, codeStorageExhausted, codeNoSuitablePeers)
}

// Create calls create, which makes a stream or a bucket of that size and with that metadata, to which it may add.
// The size is unlimited unless the account demands one. MakeRoom then raises it as the stream fills.
func Create(create func(maxBytes int64, metadata map[string]string) error) error {
	err := create(-1, map[string]string{})
	if !HasCode(err, codeMaxBytesRequired) {
		return err
	}
	for size := int64(firstSize); ; size /= 2 {
		err = create(size, map[string]string{growsKey: "true"})
		if !tooLarge(err) || size <= leastSize {
			return err
		}
	}
}

// MakeRoom doubles the size that Create chose once the stream is half full, as far as the account allows.
// It reports nothing: if the stream does fill up, its writes fail and say so.
func (s *Stream) MakeRoom(ctx context.Context, info *jetstream.StreamInfo) {
	config, size := info.Config, info.Config.MaxBytes
	if config.Metadata[growsKey] != "true" || size <= 0 || info.State.Bytes < uint64(size/2) {
		return
	}
	for more := size; more >= max(size/16, 1); more /= 2 {
		config.MaxBytes = size + more
		if _, err := s.js.UpdateStream(ctx, config); !tooLarge(err) {
			if err == nil {
				info.Config = config
			}
			return
		}
	}
}
