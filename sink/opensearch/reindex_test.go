package opensearch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/ratchettest"
)

// busy edits the first products, creates and deletes others, and fails if a reader ever finds fewer than the first.
func (s *shop) busy(products int) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for n := 0; retry.Sleep(ctx, 10*time.Millisecond); n++ {
			_, edit := s.bucket.PutString(ctx, fmt.Sprint("product.", n*7%products), fmt.Sprintf(`{"code":"%d"}`, n))
			_, create := s.bucket.PutString(ctx, fmt.Sprint("product.", products+n%100), `{"code":"-1"}`)
			err := errors.Join(edit, create, s.bucket.Delete(ctx, fmt.Sprint("product.", products+(n+50)%100)))
			if err != nil && ctx.Err() == nil {
				s.Error(err)
			}
		}
	})
	running.Go(func() {
		for retry.Sleep(ctx, 20*time.Millisecond) {
			if found, err := s.count(ctx, `NOT+code:"-1"`); found != products && ctx.Err() == nil {
				s.Errorf("a reader found %d of %d products (%v)", found, products, err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	s.Cleanup(stop)
	return stop
}

func TestRollingDeployAndRollbackUnderWrites(t *testing.T) {
	const products = 500
	s := newShop(t, products)
	stopFirst, stopSecond := s.start(asKeyword), s.start(asKeyword)
	s.awaitServing(asKeyword)
	s.awaitCount(products)
	quiet := s.busy(products)

	for _, mappings := range []string{asInteger, asKeyword} {
		before := s.layout().live
		stopNew := s.start(mappings)
		stopFirst()
		s.awaitStatus("once every instance declares the same")
		if l := s.layout(); l.live != before || l.next.exists() {
			t.Fatalf("while an old instance runs, the layout is %+v", l)
		}
		stopFirst, stopNew = stopNew, s.start(mappings)
		stopSecond()
		stopSecond = stopNew
		s.awaitServing(mappings)
	}
	quiet()
	s.verify()
	ratchettest.Until(t, "the old indexes are deleted", func() bool { return len(s.layout().retired) == 0 })
	if l := s.layout(); l.next.exists() || len(l.unaliased) > 0 {
		t.Errorf("the layout is %+v", l)
	}
}

// heldShop is in the middle of a reindex: product 0 has a code that the next index refuses.
func heldShop(t *testing.T) (s *shop, stop func()) {
	s = newShop(t, 20)
	s.put(0, "secret")
	stop = s.start(asKeyword)
	s.awaitServing(asKeyword)
	if s.confirm() == nil {
		t.Error("a move was confirmed before any was held")
	}
	stop()
	stop = s.start(asInteger)
	s.awaitStatus("it lacks 1 of the documents")
	return s, stop
}

func TestRefusedDocumentHoldsTheMoveUntilCured(t *testing.T) {
	s, stop := heldShop(t)
	if reason := s.awaitDeadLetters(1)[0].Reason; !strings.Contains(reason, `field "code" is not a valid integer`) || strings.Contains(reason, "secret") {
		t.Errorf("the dead letter says: %s", reason)
	}
	before := s.layout()
	stop()
	s.put(1, "111")
	must(t, s.bucket.Delete(t.Context(), "product.2"))
	s.start(asInteger)
	s.awaitStatus("it lacks 1 of the documents")
	s.put(0, "other")
	s.awaitSource("product:0", `{"code":"other"}`)
	if l := s.layout(); l.live != before.live || l.next != before.next {
		t.Fatalf("a restart changed the layout from %+v to %+v", before, l)
	}

	s.put(0, "0")
	s.awaitServing(asInteger)
	s.awaitDeadLetters(0)
	s.awaitCount(19)
	s.verify()
}

func TestOperatorConfirmsTheMove(t *testing.T) {
	s, _ := heldShop(t)
	must(t, s.confirm())
	s.awaitServing(asInteger)
	s.awaitCount(19)
	s.awaitDeadLetters(1)
	s.put(0, "0")
	s.awaitCount(20)
	s.awaitDeadLetters(0)
}

func TestRollbackWhileFillingGivesUpTheNextIndex(t *testing.T) {
	s, stop := heldShop(t)
	before := s.layout()
	s.start(asKeyword)
	stop()
	ratchettest.Until(t, "the next index is deleted", func() bool {
		l := s.layout()
		return !l.next.exists() && len(l.retired) == 0
	})
	s.awaitStatus("serving " + before.live.name)
	s.awaitDeadLetters(0)
	s.awaitCount(20)
	s.verify()
}

func TestNewMappingCuresWhatTheOldOneRefused(t *testing.T) {
	s := newShop(t, 5)
	s.put(0, "text")
	stop := s.start(asInteger)
	s.awaitServing(asInteger)
	s.awaitDeadLetters(1)
	stop()
	s.start(asKeyword)
	s.awaitServing(asKeyword)
	s.awaitCount(5)
	s.awaitDeadLetters(0)
}

func TestRecordThatCannotBeBuiltHoldsTheMove(t *testing.T) {
	s := newShop(t, 5)
	stop := s.start(asKeyword)
	s.awaitServing(asKeyword)
	_, err := s.bucket.PutString(t.Context(), "product.0", "{malformed")
	must(t, err)
	s.awaitDeadLetters(1)
	stop()
	s.start(asInteger)
	s.awaitStatus("it lacks 1 of the documents")
	s.awaitCount(5)
	s.put(0, "0")
	s.awaitServing(asInteger)
	s.awaitCount(5)
}

func TestMappingThatOpenSearchRefusesLeavesTheLiveIndexWorking(t *testing.T) {
	s := newShop(t, 1)
	stop := s.start(asKeyword)
	s.awaitServing(asKeyword)
	stop()
	s.start(`{"properties": {"code": {"type": "kyeword"}}}`)
	if activity := s.awaitStatus("kyeword"); activity.Problem == "" {
		t.Errorf("status shows no problem: %+v", activity)
	}
	s.put(0, "7")
	s.awaitSource("product:0", `{"code":"7"}`)
}

func TestLostIndexIsFilledAgain(t *testing.T) {
	for name, lose := range map[string]func(*shop){
		"deleted": func(s *shop) { s.request(http.MethodDelete, "/"+s.layout().live.name, "") },
		"and made again by a stray delete": func(s *shop) {
			s.request(http.MethodDelete, "/"+s.layout().live.name, "")
			s.request(http.MethodPost, "/"+s.alias+"/_bulk", `{"delete":{"_id":"x","version":1,"version_type":"external"}}`+"\n")
		},
		"and made again by a stray document": func(s *shop) {
			s.request(http.MethodDelete, "/"+s.layout().live.name, "")
			s.request(http.MethodPut, "/"+s.alias+"/_doc/x", `{"code":"x"}`)
		},
		"only its alias": func(s *shop) { s.request(http.MethodDelete, "/"+s.layout().live.name+"/_alias/"+s.alias, "") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, 20)
			var paused sync.RWMutex
			s.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
				paused.RLock()
				defer paused.RUnlock()
				return http.DefaultTransport.RoundTrip(r)
			})
			s.start(asInteger)
			s.awaitServing(asInteger)
			before := s.layout().live
			func() {
				paused.Lock()
				defer paused.Unlock()
				lose(s)
			}()
			must(t, s.bucket.Delete(t.Context(), "product.0"))
			s.awaitCount(19)
			if l := s.layout(); !l.live.exists() || len(l.foreign) > 0 || (l.live == before) != (name == "only its alias") {
				t.Errorf("the layout is %+v", l)
			}
			s.verify()
		})
	}
}

func TestAnothersIndexIsReplacedOnlyWhenConfirmed(t *testing.T) {
	for name, suffix := range map[string]string{"with the alias's name": "", "with the alias": "-v1"} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, 5)
			s.request(http.MethodPut, "/"+s.alias+suffix+"/_doc/theirs", `{"code":"x"}`)
			if suffix != "" {
				s.request(http.MethodPut, "/"+s.alias+suffix+"/_alias/"+s.alias, "{}")
			}
			s.start(asKeyword)
			s.awaitStatus("which this program did not make")
			s.awaitCount(1)
			must(t, s.confirm())
			s.awaitServing(asKeyword)
			s.awaitCount(5)
			if suffix != "" {
				s.request(http.MethodGet, "/"+s.alias+suffix+"/_doc/theirs", "")
			}
		})
	}
}

func TestVersionThatSomebodyRaisedIsOvertaken(t *testing.T) {
	s := newShop(t, 1)
	s.start(asKeyword)
	s.awaitCount(1)
	s.request(http.MethodPut, "/"+s.alias+"/_doc/product:0?version_type=external&version=4000000000000000000", `{"code":"theirs"}`)
	s.put(0, "ours")
	s.awaitSource("product:0", `{"code":"ours"}`)
}

func TestAwaitMakesAWriteSearchableWithFewRefreshes(t *testing.T) {
	const callers = 1000
	s := newShop(t, 0)
	s.start(asKeyword)
	s.awaitServing(asKeyword)
	s.request(http.MethodPut, "/"+s.alias+"/_settings", `{"refresh_interval": -1}`)
	var requests atomic.Int64
	s.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		requests.Add(1)
		return http.DefaultTransport.RoundTrip(r)
	})
	engine, index := s.declare(asKeyword) // it never runs

	for n := range 3 {
		must(t, engine.Await(t.Context(), "product.0", s.put(0, fmt.Sprint("v", n)), index.Sink()))
		if found, err := s.count(t.Context(), fmt.Sprint("code:v", n)); found != 1 {
			t.Fatalf("after Await, a search finds %d (%v)", found, err)
		}
	}
	revisions := make([]uint64, callers)
	for n := range revisions {
		revisions[n] = s.put(n, "many")
	}
	var waiting sync.WaitGroup
	for n, revision := range revisions {
		waiting.Go(func() {
			if err := engine.Await(t.Context(), fmt.Sprint("product.", n), revision); err != nil {
				t.Error(err)
			}
		})
	}
	waiting.Wait()
	if found, err := s.count(t.Context(), "code:many"); found != callers || requests.Load() > callers/5 {
		t.Errorf("a search finds %d (%v), after %d requests", found, err, requests.Load())
	}
}

func TestMistakeInTheDeclaration(t *testing.T) {
	js, client := ratchettest.NewServer(t).Connect(), newClient(t, "http://127.0.0.1:1", nil)
	for want, config := range map[string]Config{
		"Config.Alias":    {Alias: "Products"},
		"Config.Mappings": {Alias: "products", Mappings: "{"},
		"Config.Settings": {Alias: "products", Settings: "1"},
	} {
		engine, err := ratchet.New(js, ratchet.Config{Name: "shop"})
		must(t, err)
		New(engine, client, config)
		if err := engine.Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}
