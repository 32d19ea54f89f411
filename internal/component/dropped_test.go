package component_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/intake"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/ratchettest"
)

// events is a stream on ours.* and theirs.*, with what its readers have done.
type events struct {
	t      *testing.T
	js     jetstream.JetStream
	stream jetstream.Stream
	filter []string

	read atomic.Int64
	// busy keeps the readers from finishing anything while it is locked.
	busy sync.RWMutex

	mu  sync.Mutex
	log strings.Builder
}

func newEvents(t *testing.T, js jetstream.JetStream, config jetstream.StreamConfig, filter ...string) *events {
	config.Name, config.Subjects = "EVENTS", []string{"ours.*", "theirs.*"}
	stream, err := js.CreateStream(t.Context(), config)
	expect(t, err, "")
	return &events{t: t, js: js, stream: stream, filter: filter}
}

func (s *events) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *events) logged() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

func (s *events) publish(subject string, n int) {
	for range n {
		_, err := s.js.PublishAsync(subject, nil)
		expect(s.t, err, "")
	}
	<-s.js.PublishAsyncComplete()
}

const held = 8

func (s *events) start() (e *core.Engine, stop func()) {
	e, err := core.New(s.js, core.Config{
		Name: "shop", Lease: 400 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(s, &slog.HandlerOptions{Level: slog.LevelError})),
	})
	expect(s.t, err, "")
	q := e.NewQueue(queue.Config{Name: "reader", MaxBatch: held, MaxHeld: held, Handle: func(ctx context.Context, batch *queue.Batch) {
		s.busy.RLock()
		defer s.busy.RUnlock()
		for _, item := range batch.Items {
			s.read.Add(int64(len(item.Deliveries)))
			batch.Done(item)
		}
		batch.Commit(ctx, func([]*queue.Item) error { return nil })
	}})
	consumer := component.Consumer{Engine: e, Stream: "EVENTS", Name: "reader", Subjects: s.filter, AckWait: time.Minute}
	q.Consume(consumer.Source(func(m *intake.Message) (string, any) { return fmt.Sprint(m.Seq), nil }))
	stop = ratchettest.Run(s.t, e.Run)
	ratchettest.Eventually(s.t, e.Ready)
	return e, stop
}

// checked waits until a check has seen the consumer as it is now.
func (s *events) checked(e *core.Engine) {
	ratchettest.Eventually(s.t, func() error {
		consumer, err := s.stream.Consumer(s.t.Context(), "reader")
		if err != nil {
			return err
		}
		entries, err := e.Env().State.GetFresh(s.t.Context(), "source.EVENTS.reader")
		want := fmt.Sprintf(`"deliveries":%d,"pending":%d,`, consumer.CachedInfo().Delivered.Consumer, consumer.CachedInfo().NumPending)
		if err == nil && !strings.Contains(string(entries[0].Data), want) {
			err = fmt.Errorf("%s lacks %s", entries[0].Data, want)
		}
		return err
	})
}

func (s *events) reports(e *core.Engine, want string) {
	s.t.Helper()
	ratchettest.Eventually(s.t, func() error {
		report, err := e.Activities()[0].Report(s.t.Context())
		if err == nil && (report.Summary != want || (report.Problem == "") != (want == "")) {
			err = fmt.Errorf("the report is %+v, want %q", report, want)
		}
		return err
	})
}

func (s *events) awaitRead(n int64) {
	ratchettest.Until(s.t, "the events are read", func() bool { return s.read.Load() >= n })
}

func TestEventsDroppedWhileNothingRanAreCounted(t *testing.T) {
	for name, c := range map[string]struct {
		config jetstream.StreamConfig
		filter []string
		want   string
	}{
		"a purge":                {want: "50 events"},
		"max_age":                {config: jetstream.StreamConfig{MaxAge: time.Second}, want: "50 events"},
		"max_msgs":               {config: jetstream.StreamConfig{MaxMsgs: 15}, want: "35 events"},
		"filters that match all": {filter: []string{"ours.>", "theirs.*"}, want: "50 events"},
		"a filter":               {filter: []string{"ours.*"}, want: "up to 50 events"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newEvents(t, ratchettest.NewServer(t).Connect(), c.config, c.filter...)
			_, stop := s.start()
			s.publish("ours.a", 5)
			s.awaitRead(5)
			stop()
			s.publish("ours.a", 40)
			s.publish("theirs.a", 10)
			if c.config.MaxAge+time.Duration(c.config.MaxMsgs) == 0 {
				expect(t, s.stream.Purge(t.Context()), "")
			}
			ratchettest.Until(t, "they are gone", func() bool {
				info, err := s.stream.Info(t.Context())
				return err == nil && int64(info.State.Msgs) <= c.config.MaxMsgs
			})

			e, _ := s.start()
			s.start()
			s.checked(e)
			s.reports(e, c.want+" dropped unread")
			if log := s.logged(); strings.Count(log, "dropped events") != 1 || !strings.Contains(log, "="+strings.Fields(strings.TrimPrefix(c.want, "up to "))[0]) {
				t.Errorf("the log is %q", log)
			}
			said, err := e.Activities()[0].Actions[0].Do(t.Context())
			if err != nil || !strings.Contains(said, c.want) {
				t.Errorf("accept said %q, %v", said, err)
			}
			s.reports(e, "")
		})
	}
}

func TestABacklogThatIsPurgedIsCountedExactly(t *testing.T) {
	for _, filter := range [][]string{nil, {"ours.*"}} {
		t.Run(fmt.Sprint(filter), func(t *testing.T) {
			t.Parallel()
			s := newEvents(t, ratchettest.NewServer(t).Connect(), jetstream.StreamConfig{}, filter...)
			e, _ := s.start()
			s.busy.Lock()
			defer s.busy.Unlock()
			s.publish("ours.a", 100+held)
			s.publish("theirs.a", 30)
			ratchettest.Until(t, "the reader is full", func() bool {
				consumer, err := s.stream.Consumer(t.Context(), "reader")
				return err == nil && consumer.CachedInfo().NumAckPending == held
			})
			s.checked(e)
			expect(t, s.stream.Purge(t.Context(), jetstream.WithPurgeSubject("ours.a")), "")
			s.busy.Unlock()
			defer s.busy.Lock()
			s.reports(e, "100 events dropped unread")
		})
	}
}

func TestEventsThatWereReadOrWereAnothersAreNotCounted(t *testing.T) {
	t.Parallel()
	js := ratchettest.NewCluster(t).Connect()
	for _, retention := range []jetstream.RetentionPolicy{jetstream.LimitsPolicy, jetstream.InterestPolicy, jetstream.WorkQueuePolicy} {
		for _, filter := range [][]string{nil, {"ours.*"}} {
			s := newEvents(t, js, jetstream.StreamConfig{Retention: retention, Replicas: 3}, filter...)
			e, stop := s.start()
			_, stopOther := s.start()
			for round := range int64(3) {
				s.publish("theirs.a", 50)
				s.publish("ours.a", 50)
				s.awaitRead((round + 1) * int64(100-50*len(filter)))
				s.checked(e)
				expect(t, s.stream.Purge(t.Context()), "")
			}
			s.publish("ours.a", 1)
			s.checked(e)
			s.reports(e, "")
			stop()
			stopOther()
			expect(t, js.DeleteStream(t.Context(), "EVENTS"), "")
		}
	}
}
