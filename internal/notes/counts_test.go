package notes_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/wire"
	"github.com/ratchet/ratchet/ratchettest"
)

type rig struct {
	*testing.T
	*notes.Store
	js     jetstream.JetStream
	stream jetstream.Stream
	state  *store.Stream
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, js: ratchettest.NewServer(t).Connect()}
	var err error
	r.stream, err = r.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "STATE", Subjects: []string{"state.>"}, MaxMsgsPerSubject: 1})
	r.must(err)
	r.state = store.Own(r.js, wire.New(r.js.Conn()), "STATE", "state.")
	r.Store = notes.New(r.state)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func note(status notes.Status, id int, cause string) notes.Note {
	return notes.Note{Ref: notes.Ref{Status: status, Kind: fmt.Sprint("kind", id%2), ID: fmt.Sprint("id.", id)}, Cause: cause, Body: []byte("x")}
}

// expectExact compares the stored counts with a listing.
func (r *rig) expectExact() {
	r.Helper()
	var want notes.Counts
	for _, status := range []notes.Status{notes.Waiting, notes.Dead} {
		tally := notes.Tally{Kinds: map[string]int64{}, Causes: map[string]int64{}}
		r.must(r.Each(r.Context(), status, func(note notes.Listed) { tally.Kinds[note.Kind]++; tally.Causes[note.Cause]++ }))
		*want.Of(status) = tally
	}
	got, err := r.StoredCounts(r.Context())
	r.must(err)
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		r.Fatalf("-listed +stored:\n%s", diff)
	}
}

func TestSeveralWritersKeepTheCountsExactWithoutARecount(t *testing.T) {
	r := newRig(t)
	r.must(r.Recount(t.Context(), 0))
	instances := []*notes.Store{r.Store, notes.New(r.state)}
	var writers sync.WaitGroup
	for w := range 4 {
		writers.Go(func() {
			random, s := rand.New(rand.NewPCG(1, uint64(w))), instances[w%2]
			for range 150 {
				n := note([]notes.Status{notes.Waiting, notes.Dead}[random.IntN(2)], 100*w+random.IntN(12), fmt.Sprint("cause é ", random.IntN(3)))
				var err error
				switch found, _ := s.Find(t.Context(), n.Ref); {
				case random.IntN(3) == 0:
					err = s.Remove(t.Context(), n.Ref, n.Ref)
				case len(found) == 0 && random.IntN(2) == 0:
					err = s.Add(t.Context(), n)
				case len(found) > 0 && random.IntN(2) == 0:
					err = s.Restate(t.Context(), found[0], n.Cause)
				default:
					err = s.Put(t.Context(), n, n)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	r.expectExact()
}

func TestARecountMendsAnyDamage(t *testing.T) {
	for name, damage := range map[string]func(*rig) error{
		"a note that was not counted": func(r *rig) error {
			_, err := r.js.Publish(r.Context(), "state.note.kind0.other.dead.late", []byte(`{"status":"dead"}`))
			return err
		},
		"a removal that was not counted": func(r *rig) error {
			return r.stream.Purge(r.Context(), jetstream.WithPurgeSubject("state.note.kind1.>"))
		},
		"lost counts": func(r *rig) error { return r.stream.Purge(r.Context(), jetstream.WithPurgeSubject("state.counts")) },
		"lost state":  func(r *rig) error { return r.stream.Purge(r.Context()) },
		"unreadable counts": func(r *rig) error {
			_, err := r.js.Publish(r.Context(), "state.counts", []byte("{"))
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.must(r.Recount(t.Context(), 0))
			r.must(r.Add(t.Context(), note(notes.Dead, 0, "a"), note(notes.Dead, 1, "a"), note(notes.Waiting, 1, "b")))
			r.must(damage(r))
			r.must(r.Add(t.Context(), note(notes.Waiting, 2, "b")))
			ratchettest.Until(t, "a recount is due", func() bool {
				before := r.lastSeq()
				r.must(r.Recount(t.Context(), 0))
				return r.lastSeq() != before
			})
			r.expectExact()
		})
	}
}

func (r *rig) lastSeq() uint64 {
	info, err := r.stream.Info(r.Context())
	r.must(err)
	return info.State.LastSeq
}

func TestNotesThatWereNeverCountedAreListed(t *testing.T) {
	r := newRig(t)
	_, err := r.js.Publish(t.Context(), "state.note.vote.v1.dead.bad", []byte(`{"status":"dead","kind":"vote","id":"v1","cause":"bad","lane":"sync"}`))
	r.must(err)
	if _, err := r.StoredCounts(t.Context()); !errors.Is(err, notes.ErrUncounted) {
		t.Errorf("got %v", err)
	}
	if counts, err := r.Counts(t.Context()); err != nil || counts.Dead.Kinds["vote"] != 1 {
		t.Errorf("got %v, %v", counts, err)
	}
}

func TestCountsCostOneSmallReadHoweverManyCauses(t *testing.T) {
	r := newRig(t)
	r.must(r.Recount(t.Context(), 0))
	var many []notes.Note
	for i := range 3000 {
		many = append(many, note(notes.Waiting, i, fmt.Sprint("needs parent:", min(i, 2500))))
	}
	r.must(r.Add(t.Context(), many...))
	before := r.js.Conn().Stats()
	r.must(r.Recount(t.Context(), time.Minute))
	counts, err := r.Counts(t.Context())
	r.must(err)
	if read := r.js.Conn().Stats().InBytes - before.InBytes; read > 10_000 {
		t.Errorf("read %d bytes", read)
	}
	if w := counts.Waiting; w.Total() != 3000 || w.Complete() || w.Groups()[0] != (notes.Group{Cause: "needs parent:2500", Count: 500}) {
		t.Errorf("got %d in all, and first %v", w.Total(), w.Groups()[0])
	}
}

func TestALetterKeepsTheTimeOfItsFirstFailure(t *testing.T) {
	r := newRig(t)
	find := func() notes.Note {
		found, err := r.Find(t.Context(), note(notes.Dead, 0, "").Ref)
		r.must(err)
		return found[0]
	}
	r.must(r.Put(t.Context(), note(notes.Dead, 0, "a")))
	first := find()
	r.must(r.Put(t.Context(), note(notes.Dead, 0, "a")))
	r.must(r.Put(t.Context(), note(notes.Dead, 0, "b")))
	r.must(r.Restate(t.Context(), find(), "c"))
	if last := find(); !last.Since().Equal(first.Time) || !last.Time.After(first.Time) {
		t.Errorf("first at %v; now since %v, stored at %v", first.Time, last.Since(), last.Time)
	}
}
