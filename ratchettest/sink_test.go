package ratchettest_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/ratchettest"
)

func TestSinkModes(t *testing.T) {
	t.Parallel()
	conn := ratchettest.NewServer(t).Connect().Conn()
	sink := ratchettest.NewSink(t, conn, "index.>")
	sink.Refuse(func(m ratchettest.Message) bool { return m.Subject == "index.refused" })
	for _, step := range []struct {
		mode      ratchettest.Mode
		subject   string
		err       error
		confirmed bool
	}{
		{ratchettest.Absent, "index.absent", nats.ErrNoResponders, false},
		{ratchettest.Healthy, "index.healthy", nil, true},
		{ratchettest.Healthy, "index.refused", nil, false},
		{ratchettest.Failing, "index.failing", nil, false},
		{ratchettest.Silent, "index.silent", nats.ErrTimeout, false},
		{ratchettest.Unheard, "index.unheard", nats.ErrTimeout, false},
	} {
		sink.SetMode(step.mode)
		before, wait := sink.Received(), time.Minute
		if errors.Is(step.err, nats.ErrTimeout) {
			wait = 100 * time.Millisecond
		}
		reply, err := conn.Request(step.subject, nil, wait)
		if !errors.Is(err, step.err) || err == nil && (ratchettest.Confirm(reply.Data) == nil) != step.confirmed {
			t.Errorf("%s: got %v, %v", step.subject, reply, err)
		}
		ratchettest.Until(t, "it is received", func() bool { return step.mode == ratchettest.Absent || sink.Received() > before })
	}
	var applied []string
	for _, message := range sink.Applied() {
		applied = append(applied, message.Subject)
	}
	if want := []string{"index.healthy", "index.unheard"}; !slices.Equal(applied, want) {
		t.Errorf("applied %v, want %v", applied, want)
	}
}

func TestShuffleAndDuplicateKeepEveryEvent(t *testing.T) {
	t.Parallel()
	events := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}
	for seed := range uint64(20) {
		got := ratchettest.Shuffle(seed, ratchettest.Duplicate(seed, events))
		if again := ratchettest.Shuffle(seed, ratchettest.Duplicate(seed, events)); !slices.Equal(got, again) {
			t.Errorf("seed %d gave %v and then %v", seed, got, again)
		}
		if len(got) != 16 || slices.IsSorted(got) || !slices.Equal(slices.Compact(slices.Sorted(slices.Values(got))), events) {
			t.Errorf("seed %d gave %v", seed, got)
		}
	}
}
