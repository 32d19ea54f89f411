package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ratchet/ratchet/ops/console"
)

// mischief is the buttons of dev's console, each of which puts one promise to the test.
type mischief struct {
	*sandbox
	polls, responses, badRecords atomic.Int64
	pollOwed                     atomic.Bool
}

func (box *sandbox) buttons() []console.Action {
	m := &mischief{sandbox: box}
	return []console.Action{
		{
			Label: toggle(box.platform.Indexer.IsDown, "Bring the indexer back", "Take the indexer down"),
			Help:  "Votes arrive during the outage. None is lost.",
			Do:    m.outage,
		},
		{
			Label: toggle(m.pollOwed.Load, "Send their poll", "Send responses before their poll"),
			Help:  "They wait for it, and hold up nothing else.",
			Do:    m.orphans,
		},
		{
			Label: func() string { return "Write a bad record" },
			Help:  "It becomes a dead letter that names the field.",
			Do:    m.badRecord,
		},
	}
}

func toggle(isOn func() bool, on, off string) func() string {
	return func() string {
		if isOn() {
			return on
		}
		return off
	}
}

func (m *mischief) outage(ctx context.Context) (string, error) {
	if m.platform.Indexer.IsDown() {
		return "The indexer is back. Watch the votes go through.", m.platform.Indexer.Up()
	}
	if err := m.platform.Indexer.Down(); err != nil {
		return "", err
	}
	go m.voteDuringOutage(context.WithoutCancel(ctx))
	return "The indexer is down, and votes keep coming. They are kept until it is back.", nil
}

// voteDuringOutage ends with the outage, after half a minute, or when dev stops and a write fails.
func (m *mischief) voteDuringOutage(ctx context.Context) {
	for range 60 {
		if m.respond(ctx, "board-election", 3) != nil {
			return
		}
		if time.Sleep(500 * time.Millisecond); !m.platform.Indexer.IsDown() {
			return
		}
	}
}

func (m *mischief) orphans(ctx context.Context) (string, error) {
	if m.pollOwed.CompareAndSwap(false, true) {
		poll := fmt.Sprint("late-poll-", m.polls.Add(1))
		return "12 responses to " + poll + " have arrived, but not the poll.", m.respond(ctx, poll, 12)
	}
	m.pollOwed.Store(false)
	poll := fmt.Sprint("late-poll-", m.polls.Load())
	return poll + " has arrived, and its responses follow it into the index.",
		m.put(ctx, "itx-poll."+poll, `{"poll_id":%q,"project_id":%q,"name":"A late poll","status":"active"}`, poll, sampleProject)
}

func (m *mischief) badRecord(ctx context.Context) (string, error) {
	poll := fmt.Sprint("bad-poll-", m.badRecords.Add(1))
	return poll + ` has "three" for its number of winners. Find it among the dead letters.`,
		m.put(ctx, "itx-poll."+poll, `{"poll_id":%q,"project_id":%q,"name":"A bad poll","num_winners":"three"}`, poll, sampleProject)
}

func (m *mischief) respond(ctx context.Context, poll string, count int) (err error) {
	for ; count > 0 && err == nil; count-- {
		voter := fmt.Sprint("voter-", m.responses.Add(1))
		err = m.put(ctx, "itx-poll-vote."+voter, `{"vote_id":%q,"poll_id":%q,"username":%[1]q,"vote_status":"responded"}`, voter, poll)
	}
	return err
}

func (m *mischief) put(ctx context.Context, key, format string, args ...any) error {
	_, err := m.platform.Source.Put(ctx, key, fmt.Appendf(nil, format, args...))
	return err
}
