package proof

import (
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestCleanStopLeavesASlowSinksShareToTheNextInstance(t *testing.T) {
	w := newWorld(t)
	const records = 1500
	patient := func(cfg *ratchet.Config) { cfg.Lease = 10 * time.Minute }
	w.access.SetDelay(50 * time.Millisecond) // far more than a drain has time for
	w.putBooks(book{}, series("b", records)...)
	engine := w.start(patient)
	ratchettest.Until(t, "the fast sink has everything", func() bool { return w.index.Received() == records })
	engine.stop()
	w.access.SetDelay(0)
	w.start(patient)
	w.drain()
	if index, access := w.index.Received(), w.access.Received(); index != records || access != records {
		t.Errorf("%d index and %d access messages for %d records", index, access, records)
	}
}

func TestARetryGoesOnlyToTheSinkThatFailed(t *testing.T) {
	w := newWorld(t)
	w.access.SetMode(ratchettest.Failing)
	w.start(func(cfg *ratchet.Config) { cfg.Lease = 10 * time.Minute })
	w.drain()
	w.putBooks(book{}, "b")
	ratchettest.Until(t, "it has been retried from a job", func() bool { return w.access.Received() > 4 })
	w.access.SetMode(ratchettest.Healthy)
	w.drain()
	if n := w.index.Received(); n != 1 {
		t.Errorf("the healthy sink got %d messages for one record", n)
	}
}
