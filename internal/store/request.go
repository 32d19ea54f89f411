package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	json "github.com/goccy/go-json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/wire"
)

const (
	// multiSize stays under the server's limit of 1,024 results.
	multiSize  = 500
	notFound   = "404"
	endOfBatch = "204"

	pendingHeader = "Nats-Num-Pending"
	upToHeader    = "Nats-UpTo-Sequence"
)

var errPartial = errors.New("incomplete multi-get")

// answer is a reply to one query.
type answer struct {
	Entry
	subject string
	// from names the stream that gave a direct answer, if the answer shows that. It may be a mirror.
	from string
}

func (a answer) found() bool { return a.Seq != 0 }

func (s *Stream) ask(ctx context.Context, l *layout, api string, window int, queries []Query, read func(*nats.Msg) (answer, error)) ([]answer, error) {
	answers := make([]answer, len(queries))
	subject := s.api + api + s.name
	return answers, s.failed("read", s.wire.All(ctx, wire.Requests{
		Count: len(queries), Window: window,
		Request: func(i int, m *nats.Msg) {
			query := queries[i]
			if query.Last != "" {
				query.Last = l.prefix + query.Last
			} else {
				query.Next = l.prefix + query.Next
			}
			m.Subject, m.Data = subject, Encode(query)
		},
		Reply: func(i int, m *nats.Msg) (_ bool, err error) {
			answers[i], err = read(m)
			return false, err
		},
	}))
}

func (s *Stream) fromAny(ctx context.Context, l *layout, queries []Query) ([]answer, error) {
	if l.direct {
		return s.fromReplica(ctx, l, queries)
	}
	return s.fromLeader(ctx, l, queries)
}

func (s *Stream) fromReplica(ctx context.Context, l *layout, queries []Query) ([]answer, error) {
	return s.ask(ctx, l, "DIRECT.GET.", streamWindow, queries, l.directAnswer)
}

func (l *layout) directAnswer(m *nats.Msg) (answer, error) {
	subject := m.Header.Get(jetstream.SubjectHeader)
	if subject == "" {
		if wire.Status(m) == notFound {
			return answer{}, nil
		}
		return answer{}, fmt.Errorf("status %s %s", wire.Status(m), m.Header.Get("Description"))
	}
	seq, seqErr := strconv.ParseUint(m.Header.Get(jetstream.SequenceHeader), 10, 64)
	at, timeErr := time.Parse(time.RFC3339Nano, m.Header.Get(jetstream.TimeStampHeaer))
	entry := Entry{Key: strings.TrimPrefix(subject, l.prefix), Seq: seq, Time: at, Data: m.Data, Deleted: IsTombstone(m.Header)}
	return answer{entry, subject, m.Header.Get(jetstream.StreamHeader)}, errors.Join(seqErr, timeErr)
}

func (s *Stream) fromLeader(ctx context.Context, l *layout, queries []Query) ([]answer, error) {
	return s.ask(ctx, l, "STREAM.MSG.GET.", apiWindow, queries, func(m *nats.Msg) (answer, error) {
		var reply struct {
			Error   *jetstream.APIError `json:"error"`
			Message struct {
				Subject string    `json:"subject"`
				Seq     uint64    `json:"seq"`
				Header  []byte    `json:"hdrs"`
				Data    []byte    `json:"data"`
				Time    time.Time `json:"time"`
			} `json:"message"`
		}
		if err := json.Unmarshal(m.Data, &reply); err != nil {
			return answer{}, err
		}
		if reply.Error != nil {
			if reply.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound {
				return answer{}, nil
			}
			return answer{}, reply.Error
		}
		stored := reply.Message
		header, _ := nats.DecodeHeadersMsg(stored.Header) // none, or unreadable: then it is no tombstone
		entry := Entry{Key: strings.TrimPrefix(stored.Subject, l.prefix), Seq: stored.Seq, Time: stored.Time, Data: stored.Data, Deleted: IsTombstone(header)}
		return answer{Entry: entry, subject: stored.Subject}, nil
	})
}

// multiGet reads keys in batches, each of which one server answers. Every batch also asks for the extra keys.
func (s *Stream) multiGet(ctx context.Context, l *layout, keys []string, extra ...string) ([]answer, error) {
	answers := make([]answer, len(keys))
	position := make(map[string]int, len(keys))
	for i, key := range keys {
		position[key] = i
	}
	chunks := slices.Collect(slices.Chunk(keys, multiSize))
	from := make([]string, len(chunks))
	err := s.wire.All(ctx, wire.Requests{
		Count: len(chunks), Window: 4,
		Request: func(n int, m *nats.Msg) { s.multiRequest(l, m, slices.Concat(chunks[n], extra)...) },
		Reply: func(n int, m *nats.Msg) (bool, error) {
			if m.Header.Get(jetstream.SubjectHeader) == "" {
				return false, multiEnd(m)
			}
			a, err := l.directAnswer(m)
			if i, ok := position[a.Key]; ok {
				answers[i] = a
			}
			from[n] = a.from
			return true, err
		},
	})
	for i := range answers {
		answers[i].from = from[i/multiSize]
	}
	return answers, s.failed("read", err)
}

func (s *Stream) multiRequest(l *layout, m *nats.Msg, keys ...string) {
	subjects := make([]string, len(keys))
	for i, key := range keys {
		subjects[i] = l.prefix + key
	}
	m.Subject, m.Data = s.api+"DIRECT.GET."+s.name, Encode(struct {
		Subjects []string `json:"multi_last"`
	}{subjects})
}

// multiEnd returns nil if a multi-get's last reply says that nothing was left out.
func multiEnd(m *nats.Msg) error {
	status := wire.Status(m)
	if status == endOfBatch && m.Header.Get(pendingHeader) == "0" || status == notFound && m.Header.Get("Description") == "No Results" {
		return nil
	}
	return errPartial
}

// one makes a single request, whose replies go to reply until that returns false.
func (s *Stream) one(ctx context.Context, request func(*nats.Msg), reply func(*nats.Msg) (more bool, err error)) error {
	return s.wire.All(ctx, wire.Requests{
		Count: 1, Window: 1,
		Request: func(_ int, m *nats.Msg) { request(m) },
		Reply:   func(_ int, m *nats.Msg) (bool, error) { return reply(m) },
	})
}
