package core_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/ratchettest"
)

var roles = []string{"state", "jobs", "inbox"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func streamName(role string) string { return "RATCHET_" + strings.ToUpper(role) + "_shop" }

// program is an engine with all three streams and a queue, which notes what it is told and given.
type program struct {
	*core.Engine
	streams map[string]*store.Stream
	queue   *queue.Queue
	stop    func()

	mu      sync.Mutex
	losses  []string
	handled []string
}

func start(t *testing.T, js jetstream.JetStream) *program {
	t.Helper()
	e, err := core.New(js, core.Config{Name: "shop", Lease: 300 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	p := &program{Engine: e, streams: map[string]*store.Stream{
		"state": e.Env().State, "jobs": e.Env().Jobs, "inbox": e.NewStream("inbox", jetstream.LimitsPolicy),
	}}
	for role, stream := range p.streams {
		e.OnLoss(stream, func(epoch core.Epoch) { p.note(&p.losses, role+" "+string(epoch.Loss)) })
	}
	p.queue = e.NewQueue(queue.Config{Name: "work", Handle: p.handle})
	p.stop = ratchettest.Run(t, e.Run)
	return p
}

func (p *program) handle(ctx context.Context, batch *queue.Batch) {
	for _, item := range batch.Items {
		p.note(&p.handled, item.Key)
		batch.Done(item)
	}
	batch.Commit(ctx, func([]*queue.Item) error { return nil })
}

func (p *program) note(list *[]string, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*list = append(*list, text)
}

func (p *program) noted(list *[]string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(*list)
}

// works waits until a job has gone through the queue.
func (p *program) works(t *testing.T, key string) {
	t.Helper()
	ratchettest.Eventually(t, func() error { return p.queue.Enqueue(t.Context(), 0, queue.Request{Key: key}) })
	ratchettest.Until(t, "the job is done", func() bool { return slices.Contains(p.noted(&p.handled), key) })
}

// checks waits until every stream's mark has been written twice more, and so every check has had its say.
func (p *program) checks(t *testing.T) {
	t.Helper()
	for _, stream := range p.streams {
		seen := map[time.Time]bool{}
		ratchettest.Until(t, "the mark moves", func() bool {
			if marks, err := stream.GetFresh(t.Context(), store.EpochKey); err == nil {
				seen[marks[0].Time] = true
			}
			return len(seen) > 2
		})
	}
}

func (p *program) told(t *testing.T, want ...string) {
	t.Helper()
	ratchettest.Until(t, fmt.Sprint("it is told of ", want), func() bool { return len(p.noted(&p.losses)) >= len(want) })
	ratchettest.Eventually(t, p.Ready)
	p.checks(t)
	if got := p.noted(&p.losses); !slices.Equal(got, want) {
		t.Errorf("it was told of %q, want %q", got, want)
	}
}

func purge(t *testing.T, js jetstream.JetStream, role string) {
	stream, err := js.Stream(t.Context(), streamName(role))
	must(t, err)
	must(t, stream.Purge(t.Context()))
}

func remove(t *testing.T, js jetstream.JetStream, role string) {
	must(t, js.DeleteStream(t.Context(), streamName(role)))
}

func TestEveryInstanceIsToldOfALossAndWorksOn(t *testing.T) {
	for _, role := range roles {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			server := ratchettest.NewServer(t)
			js := server.Connect()
			a, b := start(t, server.Connect()), start(t, server.Connect())
			a.told(t)
			b.told(t)
			first := a.Epoch(a.streams[role])

			remove(t, js, role)
			a.told(t, role+" deleted")
			b.told(t, role+" deleted")
			purge(t, js, role)
			a.told(t, role+" deleted", role+" purged")
			b.told(t, role+" deleted", role+" purged")

			epoch := a.Epoch(a.streams[role])
			if other := b.Epoch(b.streams[role]); !epoch.Began.Equal(other.Began) || !epoch.Created.After(first.Began) || !epoch.Began.After(epoch.Created) {
				t.Errorf("the epochs are %v and %v, after %v", epoch, other, first)
			}
			b.stop()
			a.works(t, "afterwards")
		})
	}
}

func TestALossWhileNothingRanIsFoundAtTheNextStart(t *testing.T) {
	for _, role := range roles {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			server := ratchettest.NewServer(t)
			js := server.Connect()
			p := start(t, js)
			p.told(t)
			restore := server.Backup(streamName(role))
			for _, step := range []struct {
				damage func()
				want   []string
			}{
				{restore, []string{role + " restored"}},
				{func() {}, nil},
				{func() { purge(t, js, role) }, []string{role + " purged"}},
				{restore, []string{role + " restored"}},
				{func() { remove(t, js, role) }, []string{role + " deleted"}},
			} {
				p.stop()
				step.damage()
				p = start(t, js)
				p.told(t, step.want...)
			}
		})
	}
}

func TestStreamsOfTheFirstReleaseHaveLostNothing(t *testing.T) {
	t.Parallel()
	js := ratchettest.NewServer(t).Connect()
	for _, role := range roles {
		stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{
			Name: streamName(role), Subjects: []string{"ratchet.shop." + role + ".>"}, MaxMsgsPerSubject: 1, AllowDirect: true,
			Metadata: map[string]string{"ratchet.format": "1"},
		})
		must(t, err)
		_, err = js.Publish(t.Context(), "ratchet.shop."+role+".done", nil)
		must(t, err)
		must(t, stream.DeleteMsg(t.Context(), 1))
	}
	p := start(t, js)
	p.told(t)
	p.stop()
	for _, role := range roles {
		purge(t, js, role)
	}
	start(t, js).told(t, "state purged", "jobs purged", "inbox purged")
}

func TestAStreamThatCannotBeMadeHoldsUpOnlyWhatNeedsIt(t *testing.T) {
	t.Parallel()
	server := ratchettest.NewServer(t)
	js := server.Connect()
	server.Stream("SQUATTER", "ratchet.shop.inbox.>")
	p := start(t, js)
	p.works(t, "meanwhile")
	if err := p.Ready(); err == nil || !strings.Contains(err.Error(), streamName("inbox")) {
		t.Errorf("Ready returned %v", err)
	}
	must(t, js.DeleteStream(t.Context(), "SQUATTER"))
	p.told(t)
}

func TestATicketFromBeforeALossDeletesNothing(t *testing.T) {
	t.Parallel()
	js := ratchettest.NewServer(t).Connect()
	p := start(t, js)
	ratchettest.Eventually(t, p.Ready)
	ticket := p.queue.NewTicket([]string{"key"})
	defer ticket.Forget()
	must(t, ticket.Open(t.Context()))
	remove(t, js, "state")
	var keys []string
	for i := range 200 { // one of them gets the ticket's sequence, unless a heartbeat does
		keys = append(keys, fmt.Sprint("record.", i))
		ratchettest.Eventually(t, func() error {
			_, err := p.Env().State.Put(t.Context(), store.Write{Key: keys[i]})
			return err
		})
	}
	if ticket.Held() {
		t.Error("the ticket still counts as held")
	}
	must(t, ticket.Close(t.Context(), []string{"key"}))
	ratchettest.Until(t, "its key is recovered", func() bool { return slices.Contains(p.noted(&p.handled), "key") })
	if counts, err := p.Env().State.Count(t.Context(), "record.*"); err != nil || counts[0] != len(keys) {
		t.Errorf("%v records are left: %v", counts, err)
	}
}
