package inbox

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/health"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

// Subscribe adds the messages of a core NATS subject, and never answers them. Once it has run for the first time,
// a stream keeps what is published while no instance runs: the one that already takes the subject, or else one
// that Subscribe creates.
//
// A stream cannot do that if another takes only some of the subject's messages, or hands each to one reader.
// The instances then share the rest through the queue group, and log that they miss what is published while none runs.
func (in *Inbox[T]) Subscribe(subject, queue string) {
	w := in.worker
	if !validSubject(subject) || queue == "" || strings.ContainsAny(queue, " \t\r\n") {
		w.engine.Reject("inbox %q needs a valid subject and a queue group to subscribe, and has %q and %q", w.name, subject, queue)
	}
	in.checkMessages()
	s := &subscription{worker: w, subject: subject, group: queue, part: "subscription " + subject + " of " + w.name}
	w.env.Health.Report(s.part, health.ErrStarting)
	w.engine.Go(s.run)
}

func validSubject(subject string) bool {
	tokens := strings.Split(subject, ".")
	return !strings.ContainsAny(subject, " \t\r\n") && !slices.Contains(tokens, "") && !slices.Contains(tokens[:len(tokens)-1], ">")
}

// subscription is one call of Subscribe.
type subscription struct {
	*worker
	subject, group, part string

	// live is the core subscription. It is open only while streams do not keep all of the subject.
	live      *nats.Subscription
	listeners sync.WaitGroup
}

func (s *subscription) run(stop, work context.Context) {
	defer s.listeners.Wait()
	defer s.stopListening()
	for failures := 1; stop.Err() == nil; failures++ {
		began := time.Now()
		err := s.follow(stop, work)
		if stop.Err() != nil {
			return
		}
		if time.Since(began) > time.Minute {
			failures = 1
		}
		s.env.Health.Report(s.part, errors.Join(err, s.listen(work)))
		retry.Sleep(stop, retry.Quick.Delay(failures))
	}
}

// follow reads the subject until a stop, or until its streams need another look.
func (s *subscription) follow(stop, work context.Context) error {
	found, err := s.capture(stop)
	if err != nil {
		return err
	}
	if found.gap == "" {
		s.stopListening()
	} else {
		if err := s.listen(work); err != nil {
			return err
		}
		s.env.Log.Warn("messages that are published while no instance runs are missed", "inbox", s.name, "subject", s.subject, "reason", found.gap)
	}
	s.env.Health.Report(s.part, nil)
	readers, ctx := errgroup.WithContext(stop)
	for _, consumer := range found.consumers {
		readers.Go(func() error {
			return store.Failed("read", consumer.CachedInfo().Stream, s.pull(ctx, work, consumer))
		})
	}
	<-ctx.Done()
	return readers.Wait()
}

// pull stores the consumer's messages, and acknowledges them, until ctx ends and those on their way have come.
func (s *subscription) pull(ctx, work context.Context, consumer jetstream.Consumer) error {
	ahead := 256
	if limit := consumer.CachedInfo().Config.MaxRequestBatch; limit > 0 {
		ahead = min(ahead, limit)
	}
	arrived, failed := make(chan jetstream.Msg, ahead), make(chan error, 1)
	returned := make(chan struct{})
	defer close(returned)
	delivery, err := consumer.Consume(func(m jetstream.Msg) {
		select {
		case arrived <- m:
		case <-returned:
		}
	}, jetstream.PullMaxMessagesWithBytesLimit(ahead, max(readBytes, 2*s.maxPayload())), jetstream.PullExpiry(5*time.Second),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) {
			select {
			case failed <- err:
			default:
			}
		}))
	if err != nil {
		return err
	}
	defer delivery.Stop()
	defer context.AfterFunc(ctx, delivery.Drain)()
	for closed := delivery.Closed(); ; {
		select {
		case first := <-arrived:
			if err := s.acceptAll(work, first, arrived); err != nil {
				return err
			}
		case err = <-failed:
			delivery.Drain()
		case <-closed:
			if len(arrived) > 0 {
				continue
			}
			if err == nil && ctx.Err() == nil {
				return jetstream.ErrConsumerNotFound
			}
			return err
		case <-work.Done():
			return work.Err()
		}
	}
}

// acceptAll stores first and the messages that are behind it.
func (s *subscription) acceptAll(ctx context.Context, first jetstream.Msg, behind <-chan jetstream.Msg) error {
	messages := []jetstream.Msg{first}
	for range len(behind) {
		messages = append(messages, <-behind)
	}
	arrivals := make([]*arrival, len(messages))
	for i, m := range messages {
		arrivals[i] = s.receive(m.Subject(), m.Headers(), m.Data())
	}
	if err := s.persist(ctx, func() error { return s.accept(ctx, arrivals) }); err != nil {
		return err
	}
	for _, m := range messages[1:] {
		_ = m.Ack() // a lost one only brings a duplicate
	}
	// One is confirmed, so that acknowledgements that the server refuses do not go unseen.
	ctx, cancel := s.env.WhileConnected(ctx, 5*time.Second)
	defer cancel()
	return first.DoubleAck(ctx)
}

// listen opens the core subscription, unless it is open.
func (s *subscription) listen(work context.Context) error {
	if s.live != nil {
		return nil
	}
	sub, err := s.env.JS.Conn().QueueSubscribeSync(s.subject, s.group)
	if err != nil {
		return err
	}
	s.live = sub
	s.listeners.Go(func() {
		defer func() { _ = sub.Unsubscribe() }() // fails only if it is closed already
		for arrivals := s.gather(work, sub); len(arrivals) > 0; arrivals = s.gather(work, sub) {
			if s.persist(work, func() error { return s.accept(work, arrivals) }) != nil {
				s.env.Log.Error("stopped before received events could be stored", "inbox", s.name, "lost", len(arrivals))
				return
			}
		}
	})
	return s.env.JS.Conn().Flush()
}

func (s *subscription) stopListening() {
	if s.live != nil {
		_ = s.live.Drain() // fails only if it is closed already
		s.live = nil
	}
}

// gather waits for a message, and returns it with those behind it. It returns none once sub is drained.
func (s *subscription) gather(ctx context.Context, sub *nats.Subscription) (arrivals []*arrival) {
	for size := 0; size < readBytes && len(arrivals) < 1000; {
		if waiting, _, _ := sub.Pending(); waiting <= 0 && len(arrivals) > 0 {
			break
		}
		m, err := sub.NextMsgWithContext(ctx)
		if errors.Is(err, nats.ErrSlowConsumer) {
			dropped, _ := sub.Dropped()
			s.env.Log.Error("events arrived faster than they could be stored", "inbox", s.name, "lost", dropped)
			continue
		}
		if err != nil {
			break
		}
		arrivals, size = append(arrivals, s.receive(m.Subject, m.Header, m.Data)), size+len(m.Data)
	}
	return arrivals
}
