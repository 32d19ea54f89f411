package core

// Each of our streams holds a mark, which is written again with every heartbeat and also notes where the other
// streams' marks stand. A stream whose mark is gone, or is behind what anyone has seen, has lost messages.

import (
	"context"
	"slices"
	"time"

	json "github.com/goccy/go-json"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/store"
)

// markedKey in a stream's metadata says that it has held a mark of that version. The first release wrote none.
const (
	markedKey = "ratchet.epoch"
	marked    = "1"
)

// Loss is how a stream lost messages.
type Loss string

// The losses. Restored also stands for a server that came back without writes which it had acknowledged.
const (
	Deleted  Loss = "deleted"
	Purged   Loss = "purged"
	Restored Loss = "restored"
)

// Epoch is the time for which one of our streams has kept all that it was given. All instances agree on it.
type Epoch struct {
	// Created is when the stream was made, and Began when the epoch began, on the server's clock.
	// Began is later in each epoch, so it also names one.
	Created time.Time `json:"-"`
	Began   time.Time `json:"began"`
	// Loss ended the epoch before. It is empty if none is known.
	Loss Loss `json:"loss,omitempty"`
}

type mark struct {
	Epoch
	// Seen is the positions of the other streams' marks, by role.
	Seen map[string]position `json:"seen,omitempty"`

	seq     uint64
	written time.Time
}

type position struct {
	Began time.Time `json:"began"`
	Seq   uint64    `json:"seq"`
}

func (p position) before(other *position) bool {
	return other != nil && (p.Began.Before(other.Began) || p.Began.Equal(other.Began) && p.Seq < other.Seq)
}

// Epoch returns the epoch of a stream from NewStream, or of Env's State or Jobs. It is zero until Run or Attach
// has found the stream. To miss no loss across restarts, store the Began that was dealt with, and compare.
func (e *Engine) Epoch(stream *store.Stream) Epoch {
	if epoch := e.own(stream).epoch.Load(); epoch != nil {
		return *epoch
	}
	return Epoch{}
}

// OnLoss has Run call notify, which must not block, once the stream works again after a loss. Every running instance
// is told within a heartbeat. Of a loss while none ran, the first to start is told, before its services begin.
func (e *Engine) OnLoss(stream *store.Stream, notify func(Epoch)) {
	e.Declaring()
	own := e.own(stream)
	own.onLoss = append(own.onLoss, notify)
}

func (e *Engine) own(stream *store.Stream) *ownStream {
	return e.streams[slices.IndexFunc(e.streams, func(own *ownStream) bool { return own.Stream == stream })]
}

// readMark takes an unreadable mark for a missing one that can be overwritten.
func (own *ownStream) readMark(ctx context.Context) (mark, error) {
	entries, err := own.Fetch(ctx, store.Query{Last: store.EpochKey})
	if err != nil {
		return mark{}, err
	}
	var m mark
	if json.Unmarshal(entries[0].Data, &m) != nil {
		m = mark{}
	}
	m.seq, m.written = entries[0].Seq, entries[0].Time
	return m, nil
}

func (own *ownStream) readEpoch(ctx context.Context, info *jetstream.StreamInfo) error {
	m, err := own.readMark(ctx)
	if err == nil {
		m.Created = info.Created
		own.epoch.CompareAndSwap(nil, &m.Epoch)
	}
	return err
}

// recall learns from one stream's mark where the others' have stood.
func (e *Engine) recall(ctx context.Context, witness *ownStream) error {
	m, err := witness.readMark(ctx)
	for _, own := range e.streams {
		if seen, ok := m.Seen[own.role]; ok && !seen.before(own.known.Load()) {
			own.known.Store(&seen)
		}
	}
	return err
}

// lossOf compares a stream with what is known of it.
func (own *ownStream) lossOf(m mark, info *jetstream.StreamInfo) Loss {
	known := own.known.Load()
	switch {
	case !m.Began.IsZero():
		rewound := own.checked && m.Began.Equal(known.Began) && own.Generation() != own.generation
		if rewound || (position{m.Began, m.seq}).before(known) {
			return Restored
		}
		return ""
	case known != nil && info.Created.After(known.Began):
		return Deleted
	case info.Config.Metadata[markedKey] != "":
		return Purged
	case known != nil:
		return Restored
	}
	return ""
}

// checkEpoch begins a new epoch if the stream has lost messages, or learns of one that another instance began.
func (e *Engine) checkEpoch(ctx context.Context, own *ownStream, info *jetstream.StreamInfo) error {
	m, err := own.readMark(ctx)
	if err != nil {
		return err
	}
	loss, known := own.lossOf(m, info), own.known.Load()
	if loss != "" || m.Began.IsZero() {
		m.Epoch, m.written = Epoch{Began: info.TimeStamp, Loss: loss}, time.Time{}
		if known != nil && !m.Began.After(known.Began) {
			m.Began = known.Began.Add(time.Millisecond) // another server's clock
		}
	}
	changed := loss != "" || own.checked && !m.Began.Equal(known.Began)
	generation := own.generation
	if changed {
		generation = own.StartOver()
	} else if !own.checked {
		generation = own.Generation()
	}
	if info.TimeStamp.Sub(m.written) > e.env.Lease.Interval()/2 {
		seq, err := e.writeMark(ctx, own, m)
		if err != nil {
			return err
		}
		if seq == 0 && m.written.IsZero() {
			return e.watch(ctx, own) // another instance was first
		}
		m.seq = max(m.seq, seq)
	}
	m.Created = info.Created
	own.epoch.Store(&m.Epoch)
	own.known.Store(&position{m.Began, m.seq})
	own.generation, own.checked = generation, true
	if changed {
		e.lost(ctx, own, m.Epoch)
	}
	if info.Config.Metadata[markedKey] == "" {
		info.Config.Metadata[markedKey] = marked
		_, err = e.env.JS.UpdateStream(ctx, info.Config)
	}
	return store.Failed("set up", own.Name(), err)
}

func (e *Engine) writeMark(ctx context.Context, own *ownStream, m mark) (seq uint64, err error) {
	m.Seen = map[string]position{}
	for _, other := range e.streams {
		if known := other.known.Load(); known != nil && other != own {
			m.Seen[other.role] = *known
		}
	}
	seqs, err := own.Put(ctx, store.Write{Key: store.EpochKey, Data: store.Encode(m), If: store.EpochKey, Seq: m.seq})
	return seqs[0], err
}

func (e *Engine) lost(ctx context.Context, own *ownStream, epoch Epoch) {
	e.env.Log.Error("one of the program's own streams lost messages", "stream", own.Name(), "cause", string(epoch.Loss))
	if own.Stream == e.env.State {
		_ = e.beat(ctx) // the lease's term ended with the stream; a failure shows in Ready
	}
	for _, notify := range own.onLoss {
		notify(epoch)
	}
}

// leaveMarks moves each mark a last time, so that the next start can tell any earlier backup from the stream itself.
// The state stream goes first and last, since it notes where the others stand.
func (e *Engine) leaveMarks(ctx context.Context) {
	for _, own := range append(slices.Clone(e.streams), e.own(e.env.State)) {
		m, err := own.readMark(ctx)
		known := own.known.Load()
		if err != nil || known == nil || (position{m.Began, m.seq}).before(known) || own.Generation() != own.generation {
			continue // a loss is for the next check to find
		}
		if seq, _ := e.writeMark(ctx, own, m); seq != 0 {
			own.known.Store(&position{m.Began, seq})
		}
	}
}
