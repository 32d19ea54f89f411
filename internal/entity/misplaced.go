package entity

import (
	"bytes"
	"context"
	"strings"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

func rejoinRequest(key, parent string) queue.Request {
	return queue.Request{Key: key, Reason: rejoin, Data: []byte(parent)}
}

// MissingChildren returns a request for each of the stored states whose entry under its parent is missing or wrong.
func (s *Syncer) MissingChildren(ctx context.Context, keys []string, states []store.Entry) ([]queue.Request, error) {
	var requests, missing []queue.Request
	var entryKeys []string
	var values [][]byte
	for i, key := range keys {
		kind, id := s.Route(key)
		if kind.Child == nil {
			continue
		}
		if state, _ := DecodeState(states[i]); state.Child.Counts() {
			write := childWrite(kind, id, state.Child, state.Child.Parent)
			entryKeys, values = append(entryKeys, write.Key), append(values, write.Data)
			requests = append(requests, rejoinRequest(key, state.Child.Parent))
		}
	}
	entries, err := s.env.State.Get(ctx, entryKeys...)
	for i, entry := range entries {
		if !bytes.Equal(entry.Data, values[i]) {
			missing = append(missing, requests[i])
		}
	}
	return missing, err
}

// StrayChildren returns a request for each entry that puts a child under another parent than its state does,
// and the entries that nothing reads: those of children that have left, and of types that are children no more.
func (s *Syncer) StrayChildren(ctx context.Context, entries []store.Entry) (stray []queue.Request, unused []store.Entry, _ error) {
	var requests []queue.Request
	var keys []string
	position, at := map[string]int{}, []int{}
	for _, stored := range entries {
		name, _, _ := strings.Cut(strings.TrimPrefix(stored.Key, ChildPrefix), ".")
		kind, entry := s.Kind(name), parseChild(stored)
		switch {
		case entry.Share == nil, kind != nil && kind.Child == nil:
			unused = append(unused, stored)
		case kind != nil:
			key := StateKey(kind, entry.ID)
			if _, listed := position[key]; !listed {
				position[key], keys = len(keys), append(keys, key)
			}
			requests, at = append(requests, rejoinRequest(kind.Prefix+entry.ID, entry.Parent)), append(at, position[key])
		}
	}
	states, err := s.env.State.Get(ctx, keys...)
	if err != nil {
		return nil, nil, err
	}
	for i, request := range requests {
		if state, _ := DecodeState(states[at[i]]); !state.Child.Counts() || state.Child.Parent != string(request.Data) {
			stray = append(stray, request)
		}
	}
	return stray, unused, nil
}
