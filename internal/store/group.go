package store

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// groupBytes is about how much one call of Groups returns at most.
	groupBytes = 2 << 20
	// groupSteps is how many entries of a group are asked for one by one, where no multi-get can be believed.
	groupSteps = 16
)

// Groups returns, for each prefix, the entries whose keys have one more token, as freshly as GetFresh and in the order
// of their sequences. A key that is overwritten meanwhile may come twice. It is for many small groups: one that is too
// large, or that there was no room for, is left out of the map, and can be read by Scan. Prefixes end in a dot.
func (s *Stream) Groups(ctx context.Context, prefixes []string) (map[string][]Entry, error) {
	l, err := s.opened(ctx)
	if err != nil {
		return nil, err
	}
	g := &grouping{Stream: s, layout: l, found: make(map[string][]Entry, len(prefixes))}
	prefixes = slices.Compact(slices.Sorted(slices.Values(prefixes)))
	if s.single(l) && l.recent {
		return g.found, g.atOnce(ctx, prefixes)
	}
	return g.found, g.stepwise(ctx, prefixes)
}

type grouping struct {
	*Stream
	layout *layout
	found  map[string][]Entry
	bytes  int
}

// atOnce reads groups by one multi-get, or by one for each half if that has too many results.
func (g *grouping) atOnce(ctx context.Context, prefixes []string) error {
	if len(prefixes) == 0 || g.bytes >= groupBytes {
		return nil
	}
	answers, err := g.multiGetUnder(ctx, prefixes)
	switch half := len(prefixes) / 2; {
	case errors.Is(err, errPartial) && half == 0:
		return nil
	case errors.Is(err, errPartial):
		if err := g.atOnce(ctx, prefixes[:half]); err != nil {
			return err
		}
		return g.atOnce(ctx, prefixes[half:])
	case err != nil:
		return err
	case len(answers) == 0 || answers[0].from != g.name: // a mirror may have answered
		return g.stepwise(ctx, prefixes)
	}
	for _, prefix := range prefixes {
		g.found[prefix] = nil
	}
	for _, a := range answers {
		if prefix := a.Key[:strings.LastIndexByte(a.Key, '.')+1]; a.Key != EpochKey {
			g.found[prefix] = append(g.found[prefix], a.Entry)
			g.bytes += len(a.Data)
		}
	}
	return nil
}

// multiGetUnder also asks for the EpochKey, since only a hit says who answered.
func (g *grouping) multiGetUnder(ctx context.Context, prefixes []string) (answers []answer, _ error) {
	subjects := []string{g.layout.prefix + EpochKey}
	for _, prefix := range prefixes {
		subjects = append(subjects, g.layout.prefix+prefix+"*")
	}
	request := Encode(struct {
		Subjects []string `json:"multi_last"`
		MaxBytes int      `json:"max_bytes"`
	}{subjects, groupBytes})
	if int64(len(request)) > g.js.Conn().MaxPayload() {
		return nil, errPartial
	}
	err := g.one(ctx, func(m *nats.Msg) { m.Subject, m.Data = g.api+"DIRECT.GET."+g.name, request }, func(m *nats.Msg) (bool, error) {
		if m.Header.Get(jetstream.SubjectHeader) == "" {
			return false, multiEnd(m)
		}
		a, err := g.layout.directAnswer(m)
		answers = append(answers, a)
		return true, err
	})
	return answers, g.failed("read", err)
}

// stepwise asks for the next entry of every group side by side.
func (g *grouping) stepwise(ctx context.Context, prefixes []string) error {
	queries, partial := make([]Query, len(prefixes)), map[string][]Entry{}
	for i, prefix := range prefixes {
		queries[i] = Query{Next: prefix + "*", Seq: 1}
	}
	for step := 0; step <= groupSteps && len(queries) > 0 && g.bytes < groupBytes; step++ {
		entries, err := g.Fetch(ctx, queries...)
		if err != nil {
			return err
		}
		asked := queries
		queries = nil
		for i, entry := range entries {
			prefix := strings.TrimSuffix(asked[i].Next, "*")
			if entry.Seq == 0 {
				g.found[prefix] = partial[prefix]
				continue
			}
			partial[prefix], queries = append(partial[prefix], entry), append(queries, Query{Next: asked[i].Next, Seq: entry.Seq + 1})
			g.bytes += len(entry.Data)
		}
	}
	return nil
}
