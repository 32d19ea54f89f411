package entity

import (
	"context"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/intake"
	"github.com/ratchet/ratchet/internal/store"
)

// cleanPassKey holds the creation time of the consumer whose first pass is known to have skipped nothing.
const cleanPassKey = "firstpass"

// firstPass tries to prove that a new consumer delivered every key. The server skips one for good whenever it
// cannot serve a pull, so every first pass is followed by a scan, unless one instance has counted them all in.
type firstPass struct {
	clean chan int64

	mu       sync.Mutex
	counting bool
	created  int64
	// The pass is of want keys, none of them after sequence through.
	want, got, through uint64
}

func (p *firstPass) begin(info *jetstream.ConsumerInfo, through uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.created, p.want, p.got, p.through = info.Created.UnixNano(), info.NumPending, 0, through
	if p.counting = info.Delivered.Consumer == 0; p.counting && p.want == 0 && through == 0 {
		p.prove()
	}
}

func (p *firstPass) count(m *intake.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.counting {
		return
	}
	p.got++
	if p.counting = m.ConsumerSeq == p.got && m.Deliveries == 1 && m.Seq <= p.through; p.counting && p.got == p.want {
		p.prove()
	}
}

func (p *firstPass) disturb() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counting = false
}

func (p *firstPass) prove() {
	p.counting = false
	select {
	case p.clean <- p.created:
	default:
	}
}

func (s *Syncer) recordCleanPasses(stop, work context.Context) {
	for stop.Err() == nil || len(s.consumer.pass.clean) > 0 {
		select {
		case created := <-s.consumer.pass.clean:
			// Without this write the scan runs, which costs only time.
			_, _ = s.env.State.Put(work, store.Write{Key: cleanPassKey, Data: strconv.AppendInt(nil, created, 10)})
		case <-stop.Done():
		}
	}
}

func (s *Syncer) passWasClean(ctx context.Context, info *jetstream.ConsumerInfo) (bool, error) {
	entries, err := s.env.State.GetFresh(ctx, cleanPassKey)
	if err != nil {
		return false, err
	}
	return string(entries[0].Data) == strconv.FormatInt(info.Created.UnixNano(), 10), nil
}

// passIsOver keeps the scan from doing the work of messages that are still to come. It is right at any time.
func passIsOver(info *jetstream.ConsumerInfo, through uint64) bool {
	// Redelivered events are not waited for: NATS 2.11 keeps one pending for good if its key is purged meanwhile.
	return info.AckFloor.Stream >= through ||
		info.NumAckPending <= info.NumRedelivered && (info.NumPending == 0 || info.Delivered.Stream >= through)
}
