package view_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/ratchet/ratchet/ratchettest"
	"github.com/ratchet/ratchet/view"
)

// forAll returns one event for each of some models.
func forAll(models int, eventType string, version int64, body string) (events []view.RawEvent) {
	for n := range models {
		events = append(events, event(eventType, fmt.Sprint("m", n), version, body))
	}
	return events
}

// The cache is the whole process's, so these tests do not run in parallel.
func TestCacheSavesReadsAndStandsAsideWhileStale(t *testing.T) {
	const models = 400
	r := newSerialRig(t)
	v, rival := declare(nil, view.Config{Store: r.store()}), declare(nil, view.Config{Store: (&rig{js: r.Connect()}).store()})
	version := int64(1)
	must(t, v.Apply(t.Context(), forAll(models, "create", version, `{}`)...))
	// update returns how many replies a model costs: one for each read and each write.
	update := func(v *view.View[account], body string) uint64 {
		version++
		before := r.js.Conn().Stats().InMsgs
		must(t, v.Apply(t.Context(), forAll(models, "update", version, body)...))
		return (r.js.Conn().Stats().InMsgs - before) / models
	}
	if got := update(v, `{"balance":1}`); got != 1 {
		t.Errorf("alone, a model cost %d replies, want only the write", got)
	}

	for round := range 3 {
		// The rival leaves the first model alone, so the guess that is checked is right.
		version++
		must(t, rival.Apply(t.Context(), forAll(models, "update", version, `{"name":"rival"}`)[1:]...))
		if got := update(v, `{"balance":2}`); round > 0 && got != 2 {
			t.Errorf("beside a rival, a model cost %d replies, want a read and a write", got)
		}
		await(t, v, "m7", fmt.Sprintf("rival@%d 2@%d", version-1, version))
	}

	for range 3 {
		update(v, `{"balance":3}`)
	}
	if got := update(v, `{"balance":4}`); got != 1 {
		t.Errorf("alone again, a model cost %d replies", got)
	}
}

func TestCacheHidesNoLoss(t *testing.T) {
	r := newSerialRig(t)
	v, other := declare(nil, view.Config{Store: r.store()}), declare(nil, view.Config{Store: r.store()})
	creates := forAll(10, "create", 1, `{"name":"n"}`)
	must(t, v.Apply(t.Context(), creates...))
	bucket, err := r.js.KeyValue(t.Context(), "view_bank_accounts")
	must(t, err)
	must(t, bucket.Purge(t.Context(), "m7"))
	must(t, v.Apply(t.Context(), creates...))
	await(t, v, "m7", "n@1 0@0")

	// In a new bucket, the same revisions hold other models.
	must(t, r.js.DeleteKeyValue(t.Context(), "view_bank_accounts"))
	ratchettest.Eventually(t, func() error { return other.Apply(t.Context(), forAll(10, "create", 2, `{"name":"other"}`)...) })
	must(t, v.Apply(t.Context(), forAll(10, "update", 3, `{"balance":3}`)...))
	await(t, v, "m3", "other@2 3@3")
}

func TestCacheIsBounded(t *testing.T) {
	r := newSerialRig(t)
	for _, size := range []int{10, 20_000} {
		v := declare(nil, view.Config{Store: r.store()})
		must(t, v.Apply(t.Context(), forAll(30<<20/(size+800), "create", int64(size), `{"name":"`+strings.Repeat("x", size)+`"}`)...))
		heap := func() int {
			var stats runtime.MemStats
			runtime.GC()
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return int(stats.HeapAlloc >> 20)
		}
		full := heap()
		view.EmptyCache()
		if held := full - heap(); held < 8 || held > 24 {
			t.Errorf("with values of %d bytes the cache held %d MiB, want about 16", size, held)
		}
	}
}
