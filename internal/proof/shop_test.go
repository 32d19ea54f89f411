package proof

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

// shop is a world without markers, for programs that a test declares itself.
type shop struct {
	*world
	// search is a batch sink, and feed a function sink.
	search, feed *memoryStore

	hurrying sync.Once

	regionsMu sync.Mutex
	regions   map[string]string
}

type seller struct {
	Private bool   `json:"private"`
	Name    string `json:"name"`
	// Owner is another seller.
	Owner string `json:"owner"`
}

type item struct {
	Seller string `json:"seller"`
	Region string `json:"region"`
	Text   string `json:"text"`
	Secret string `json:"secret"`
}

// version is one version of the shop's program. The zero value is the usual one.
type version struct {
	// document may change an item's, or fail its build. An empty one is sent to no sink.
	document func(ctx context.Context, b *ratchet.Builder, text string) (string, error)
	seller   func(context.Context, seller) error
	revokes  func(old, now seller) bool
	lookup   func(key string) error
	// extra is a further sink.
	extra     *memoryStore
	auditRate float64
	config    func(*ratchet.Config)
}

// deployed is a running version.
type deployed struct {
	*ops.API
	engine  *ratchet.Engine
	regions *ratchet.Lookup
	stop    func()
}

func newShop(t *testing.T) *shop {
	t.Helper()
	return shopIn(newWorld(t))
}

func shopIn(w *world) *shop {
	return &shop{world: w, search: newStore("search", batched), feed: newStore("feed", single), regions: map[string]string{"n": "north"}}
}

func (s *shop) declare(v version) deployed {
	s.t.Helper()
	return s.declareOn(s.server.Connect(), v)
}

func (s *shop) declareOn(js jetstream.JetStream, v version) deployed {
	s.t.Helper()
	config := ratchet.Config{Name: program, Bucket: sourceBucket, Lease: shortLease, Settle: shortSettle, Logger: slog.New(slog.NewTextHandler(&s.log, nil))}
	if v.config != nil {
		v.config(&config)
	}
	engine, err := ratchet.New(js, config)
	s.must(err)
	all := stores{s.search, s.feed}
	if v.extra != nil {
		all = append(all, v.extra)
	}
	sinks := all.declare(engine, js.Conn())
	sinks[0].LimitAudit(v.auditRate)
	send := func(b *ratchet.Builder, kind, document string) error {
		for i := 0; document != "" && i < len(sinks); i++ {
			b.Send(sinks[i], ratchet.Message{Subject: kind + "." + b.ID(), Data: []byte(document)})
		}
		return nil
	}
	regions := ratchet.NewLookup(engine, "regions", func(_ context.Context, key string) (string, error) { return s.region(v, key) })
	if v.revokes == nil {
		v.revokes = func(old, now seller) bool { return now.Private && !old.Private }
	}
	var sellers *ratchet.Parent[seller]
	sellers = ratchet.SyncParent(engine, ratchet.Entity[seller]{
		Name: "seller", Prefix: "seller.", Remove: func(b *ratchet.Builder) error { return send(b, "seller", gone) },
		Build: func(ctx context.Context, b *ratchet.Builder, record seller) error {
			if v.seller != nil {
				if err := v.seller(ctx, record); err != nil {
					return err
				}
			}
			if record.Owner != "" {
				if err := sellers.Require(b, record.Owner); err != nil {
					return err
				}
			}
			return send(b, "seller", "seller")
		},
	}, ratchet.Share[seller, seller]{From: func(s seller) seller { return seller{Private: s.Private, Name: s.Name} }, Revokes: v.revokes})
	ratchet.Sync(engine, ratchet.Entity[item]{
		Name: "item", Prefix: "item.", Remove: func(b *ratchet.Builder) error { return send(b, "item", gone) },
		Build: func(ctx context.Context, b *ratchet.Builder, record item) error {
			text, err := record.document(b, sellers, regions)
			if err == nil && v.document != nil {
				text, err = v.document(ctx, b, text)
			}
			if err != nil {
				return err
			}
			return send(b, "item", text)
		},
	})
	return deployed{API: ops.New(engine), engine: engine, regions: regions}
}

func (i item) document(b *ratchet.Builder, sellers *ratchet.Parent[seller], regions *ratchet.Lookup) (string, error) {
	words := []string{i.Text, i.Secret, ""}
	if i.Seller != "" {
		by, err := sellers.Get(b, i.Seller)
		if err != nil {
			return "", err
		}
		if by.Private {
			words[1] = ""
		}
	}
	var err error
	if i.Region != "" {
		words[2], err = regions.Get(b, i.Region)
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " "), err
}

func (s *shop) run(v version) deployed {
	s.t.Helper()
	d := s.declare(v)
	d.stop = ratchettest.Run(s.t, d.engine.Run)
	ratchettest.Eventually(s.t, d.engine.Ready)
	if d.engine.Config().Lease == shortLease {
		s.hurrying.Do(s.capRests)
	}
	return d
}

func (s *shop) region(v version, key string) (string, error) {
	if v.lookup != nil {
		if err := v.lookup(key); err != nil {
			return "", err
		}
	}
	s.regionsMu.Lock()
	defer s.regionsMu.Unlock()
	if s.regions[key] == "" {
		return "", ratchet.ErrNotFound
	}
	return s.regions[key], nil
}

func (s *shop) setRegion(key, value string) {
	s.regionsMu.Lock()
	defer s.regionsMu.Unlock()
	s.regions[key] = value
}

// put writes the same record under each key.
func put[T seller | item](s *shop, record T, keys ...string) {
	s.t.Helper()
	messages := make([]*nats.Msg, len(keys))
	for i, key := range keys {
		messages[i] = s.encode(key, record)
	}
	s.write(messages...)
}

// holds waits until each store has the document under every key. An empty one is none.
func (s *shop) holds(in stores, document string, keys ...string) {
	s.t.Helper()
	ratchettest.Eventually(s.t, func() error { return in.differ(document, keys...) })
}

func (all stores) differ(document string, keys ...string) error {
	for _, store := range all {
		held := store.documents()
		for _, key := range keys {
			if held[key] != document {
				return fmt.Errorf("%s has %s as %.80q, want %.80q", store.name, key, held[key], document)
			}
		}
	}
	return nil
}

func (s *shop) both() stores { return stores{s.search, s.feed} }

// sent counts the changes that the two stores have applied.
func (s *shop) sent() int { return len(s.search.changes("")) + len(s.feed.changes("")) }

// status waits for a status that is as wanted.
func (d deployed) status(t *testing.T, want func(ops.Status) bool) (status ops.Status) {
	t.Helper()
	ratchettest.Eventually(t, func() (err error) {
		if status, err = d.Status(t.Context()); err == nil && !want(status) {
			err = fmt.Errorf("the status is %+v, with the audit %+v", status, status.Audit)
		}
		return err
	})
	return status
}

// waits waits until exactly these causes have these numbers of waiting records.
func (d deployed) waits(t *testing.T, want map[string]uint64) {
	t.Helper()
	d.status(t, func(status ops.Status) bool {
		got := map[string]uint64{}
		for _, cause := range status.Waiting.Causes {
			got[cause.Cause] = cause.Count
		}
		return maps.Equal(got, want)
	})
}
