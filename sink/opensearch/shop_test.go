package opensearch

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

// The builds of a program differ in how they map a product's code.
const (
	asKeyword = `{"properties": {"code": {"type": "keyword"}}}`
	asInteger = `{"properties": {"code": {"type": "integer"}}}`
)

type product struct {
	Code string `json:"code"`
}

// shop is a program that indexes products.
type shop struct {
	*cluster
	nats   *ratchettest.Server
	bucket jetstream.KeyValue
	// transport, if set, carries the requests of instances that are declared from now on.
	transport http.RoundTripper
}

func newShop(t *testing.T, products int) *shop {
	t.Parallel()
	s := &shop{cluster: newCluster(t), nats: ratchettest.NewServer(t)}
	s.bucket = s.nats.Bucket("records", 1)
	for n := range products {
		s.put(n, fmt.Sprint(n))
	}
	return s
}

func (s *shop) put(n int, code string) (revision uint64) {
	revision, err := s.bucket.PutString(s.Context(), fmt.Sprint("product.", n), `{"code":"`+code+`"}`)
	must(s.T, err)
	return revision
}

func (s *shop) newEngine(bucket, mappings string) (*ratchet.Engine, *Index) {
	engine, err := ratchet.New(s.nats.Connect(), ratchet.Config{
		Name: s.program, Bucket: bucket, Lease: 2 * time.Second, Settle: time.Second,
		Logger: slog.New(slog.NewTextHandler(s.Output(), nil)),
	})
	must(s.T, err)
	return engine, New(engine, newClient(s.T, s.url, s.transport), Config{Name: "search", Alias: s.alias, Mappings: mappings})
}

func (s *shop) declare(mappings string) (*ratchet.Engine, *Index) {
	engine, index := s.newEngine("records", mappings)
	ratchet.Sync(engine, ratchet.Entity[product]{
		Name: "product", Prefix: "product.",
		Build: func(_ context.Context, b *ratchet.Builder, p product) error { return index.Put(b, p) },
	})
	return engine, index
}

func (s *shop) run(engine *ratchet.Engine) (stop func()) {
	stop = ratchettest.Run(s.T, engine.Run)
	ratchettest.Eventually(s.T, engine.Ready)
	return stop
}

func (s *shop) start(mappings string) (stop func()) {
	engine, _ := s.declare(mappings)
	return s.run(engine)
}

func (s *shop) api() *ops.API {
	engine, _ := s.declare(asKeyword)
	api := ops.New(engine)
	s.Cleanup(api.Close)
	return api
}

// awaitStatus waits until the index's line in status has this text.
func (s *shop) awaitStatus(text string) (activity ops.Activity) {
	s.Helper()
	api := s.api()
	ratchettest.Eventually(s.T, func() (err error) {
		activity, err = api.Activity(s.Context(), "index", "search")
		if err == nil && !strings.Contains(activity.Summary+activity.Problem, text) {
			err = fmt.Errorf("status is %+v, want %q", activity, text)
		}
		return err
	})
	return activity
}

// awaitServing waits until readers have a complete index of this mapping.
func (s *shop) awaitServing(mappings string) {
	s.Helper()
	d, err := newDefinition(mappings, "")
	must(s.T, err)
	s.awaitStatus("serving " + s.alias + "-" + d.hash)
}

func (s *shop) confirm() error {
	_, err := s.api().Act(s.Context(), "index", "search", "confirm", nil)
	return err
}

// count is what a reader finds now.
func (s *shop) count(ctx context.Context, query string) (int, error) {
	var reply struct{ Count int }
	err := s.call(ctx, http.MethodGet, "/"+s.alias+"/_count?q="+query, nil, &reply)
	return reply.Count, err
}

func (s *shop) awaitCount(want int) {
	s.Helper()
	ratchettest.Eventually(s.T, func() error {
		got, err := s.count(s.Context(), "*")
		if err == nil && got != want {
			err = fmt.Errorf("readers find %d documents, want %d", got, want)
		}
		return err
	})
}

func (s *shop) awaitSource(id, want string) {
	s.Helper()
	ratchettest.Eventually(s.T, func() error {
		got, err := s.source(s.Context(), id)
		if err == nil && got != want {
			err = fmt.Errorf("%s is %q, want %q", id, got, want)
		}
		return err
	})
}

func (s *shop) awaitDeadLetters(want int) (letters []ops.Note) {
	s.Helper()
	api := s.api()
	ratchettest.Eventually(s.T, func() error {
		page, err := api.DeadLetters(s.Context(), ops.Query{})
		letters = page.Items
		if err == nil && len(letters) != want {
			err = fmt.Errorf("the dead letters are %+v, want %d", letters, want)
		}
		return err
	})
	return letters
}

// verify fails at any drift, and waits until every record could be compared.
func (s *shop) verify() {
	s.Helper()
	api := s.api()
	ratchettest.Until(s.T, "nothing is in flight", func() bool {
		report, err := api.Verify(s.Context(), ops.VerifyOptions{Found: func(d ops.Drift) error { return fmt.Errorf("drift: %+v", d) }})
		must(s.T, err)
		return report.InFlight == 0 && report.Checked > 0
	})
}
