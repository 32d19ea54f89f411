package entity

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	json "github.com/goccy/go-json"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	resyncTask   = "resync"
	resyncPrefix = "resync."
)

// Cause says who started a resync.
type Cause string

// An operator's resync and a takeover's send every record again. The others send only what was never seen.
const (
	CauseOperator  Cause = "operator"
	CauseTakeover  Cause = "takeover"
	CauseNewType   Cause = "new type"
	CauseFirstPass Cause = "first pass"
)

// scan is the data of a resync task.
type scan struct {
	ID    string   `json:"id"`
	Cause Cause    `json:"cause"`
	Types []string `json:"types,omitempty"`
	Rate  int      `json:"rate,omitempty"`
	// Through is where the first pass ends.
	Through uint64 `json:"through,omitempty"`
}

// Progress is how far a resync has come.
type Progress struct {
	ID      string    `json:"id"`
	Cause   Cause     `json:"cause"`
	Types   []string  `json:"types,omitempty"`
	Rate    int       `json:"rate,omitempty"`
	Started time.Time `json:"started"`
	// Done counts keys, and Total is an estimate that is 0 until an instance has begun.
	Done      uint64 `json:"done"`
	Total     uint64 `json:"total"`
	Finished  bool   `json:"finished,omitempty"`
	Cancelled bool   `json:"cancelled,omitempty"`
	// After is the source revision up to which all is done.
	After uint64 `json:"after"`

	seq uint64
}

// StartResync has the running instances send every record of the named types (none means all) again,
// at most perSecond a second if that is above 0. It returns the resync's ID.
func (s *Syncer) StartResync(ctx context.Context, types []string, perSecond int) (string, error) {
	if _, err := s.named(types); err != nil {
		return "", err
	}
	request := scan{Cause: CauseOperator, Types: types, Rate: perSecond}
	id, err := s.start(ctx, request)
	if err != nil {
		return "", err
	}
	request.ID = id
	// So that it shows while no instance runs. If one has been quicker, its record stands.
	if err := s.save(ctx, request.progress()); err != nil && !errors.Is(err, errInterrupted) {
		return "", err
	}
	return id, nil
}

func (r scan) progress() *Progress {
	return &Progress{ID: r.ID, Cause: r.Cause, Types: r.Types, Rate: r.Rate, Started: time.Now()}
}

func (s *Syncer) start(ctx context.Context, request scan) (string, error) {
	request.ID = rand.Text()[:8]
	name := request.ID
	if request.Cause != CauseOperator {
		name = fmt.Sprint(request.Cause, request.Types) // instances that start together ask for the same one
	}
	return request.ID, s.queue.Schedule(ctx, queue.Run{Task: resyncTask, Name: name, Data: store.Encode(request), Delay: s.env.Lease.Interval() / 4})
}

// Resyncs returns every resync that has a record, oldest first.
func (s *Syncer) Resyncs(ctx context.Context) ([]Progress, error) {
	listing, err := s.env.State.List(ctx, resyncPrefix+"*")
	if err != nil {
		return nil, err
	}
	all, err := s.readProgress(ctx, listing.Keys...)
	slices.SortFunc(all, func(a, b Progress) int { return a.Started.Compare(b.Started) })
	return all, err
}

func (s *Syncer) readProgress(ctx context.Context, keys ...string) ([]Progress, error) {
	entries, err := s.env.State.GetFresh(ctx, keys...)
	if err != nil {
		return nil, err
	}
	var all []Progress
	for _, entry := range entries {
		if entry.Seq == 0 {
			continue
		}
		progress := Progress{seq: entry.Seq}
		if err := json.Unmarshal(entry.Data, &progress); err != nil {
			return nil, err
		}
		all = append(all, progress)
	}
	return all, nil
}

// CancelResync stops a resync after the pages that it has begun.
func (s *Syncer) CancelResync(ctx context.Context, id string) error {
	for {
		found, err := s.readProgress(ctx, resyncPrefix+store.Token(id))
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return fmt.Errorf("there is no resync %q", id)
		}
		found[0].Cancelled = !found[0].Finished
		if err := s.save(ctx, &found[0]); !errors.Is(err, errInterrupted) {
			return err
		}
	}
}

var errInterrupted = errors.New("the resync was interrupted")

func (s *Syncer) save(ctx context.Context, progress *Progress) error {
	key := resyncPrefix + progress.ID
	seqs, err := s.env.State.Put(ctx, store.Write{Key: key, Data: store.Encode(progress), If: key, Seq: progress.seq})
	if progress.seq = seqs[0]; err == nil && seqs[0] == 0 {
		return errInterrupted
	}
	return err
}

func (s *Syncer) resync(ctx context.Context, data []byte, _ time.Time) (time.Duration, error) {
	var request scan
	if err := json.Unmarshal(data, &request); err != nil {
		return 0, err
	}
	found, err := s.readProgress(ctx, resyncPrefix+request.ID)
	if err != nil {
		return 0, err
	}
	progress := request.progress()
	if len(found) > 0 {
		progress = &found[0]
	} else if again, needed, err := s.scanDue(ctx, request); !needed {
		return again, err
	}
	if progress.Finished || progress.Cancelled {
		return 0, nil
	}
	if err = s.runScan(ctx, progress); errors.Is(err, errInterrupted) {
		return atOnce, nil
	}
	return 0, err
}

// scanDue holds a scan back until the consumer delivers all that the scan will not see.
func (s *Syncer) scanDue(ctx context.Context, request scan) (again time.Duration, needed bool, err error) {
	if request.Cause == CauseOperator {
		return 0, true, nil
	}
	ctx, cancel := s.env.WhileConnected(ctx, consumerLimit)
	defer cancel()
	again = s.env.Lease.Interval()
	info, err := s.consumerInfo(ctx)
	if errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return again, false, nil
	} else if err != nil {
		return 0, false, err
	}
	if _, err := s.named(request.Types); err != nil || info.Config.Metadata[component.OwnerKey] != s.config.Name || len(s.unfiltered(info.Config)) > 0 {
		return again, false, nil //nolint:nilerr // left for an instance that has these types
	}
	if request.Cause != CauseFirstPass {
		return 0, true, nil
	}
	if clean, err := s.passWasClean(ctx, info); clean || err != nil {
		return 0, false, err
	}
	return again, passIsOver(info, request.Through), nil
}

func (s *Syncer) runScan(ctx context.Context, progress *Progress) error {
	pace, step := rate.NewLimiter(rate.Inf, pageSize), pageSize
	if progress.Rate > 0 {
		step = min(max(progress.Rate/10, 1), pageSize)
		pace = rate.NewLimiter(rate.Limit(progress.Rate), step)
	}
	pages := s.newPager()
	err := s.Scan(ctx, progress.Types, progress.After, func(page []Scanned, total uint64) error {
		for keys := range slices.Chunk(page, step) {
			if queue.Closed(s.queue.Stopping()) {
				return errInterrupted
			}
			asks, err := s.asksFor(ctx, keys, progress.Cause)
			if err = cmp.Or(err, pace.WaitN(ctx, len(asks))); err != nil {
				return err
			}
			if err := pages.submit(asks, func() error {
				progress.Done += uint64(len(keys))
				progress.After, progress.Total = keys[len(keys)-1].Revision, max(total, progress.Done)
				return s.save(ctx, progress)
			}); err != nil {
				pages.open = nil
				return err
			}
		}
		return nil
	})
	if err = cmp.Or(pages.drain(), err); err != nil {
		return err
	}
	progress.Finished, progress.Total = true, progress.Done
	s.log.Info("resync finished", "cause", progress.Cause, "keys", progress.Done)
	return s.save(ctx, progress)
}

func (s *Syncer) asksFor(ctx context.Context, page []Scanned, cause Cause) ([]queue.Request, error) {
	asks := make([]queue.Request, 0, len(page))
	if cause == CauseOperator || cause == CauseTakeover {
		for _, scanned := range page {
			asks = append(asks, queue.Request{Key: scanned.Key, Reason: Resync})
		}
		return asks, nil
	}
	keys := make([]string, len(page))
	for i, scanned := range page {
		keys[i] = stateKey(s.Route(scanned.Key))
	}
	entries, err := s.env.State.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	for i, scanned := range page {
		if known, err := decodeState(entries[i]); err != nil || !known.Seen.follows(version{scanned.Revision, scanned.Time.UnixNano()}) {
			asks = append(asks, queue.Request{Key: scanned.Key})
		}
	}
	return asks, nil
}
