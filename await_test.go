package ratchet_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ratchettest"
)

type awaitedNote struct {
	Folder string `json:"folder"`
	Text   string `json:"text"`
}

// awaited is a program with a sink that works and one that can be down, and a caller in another process.
type awaited struct {
	*testing.T
	server *ratchettest.Server
	bucket jetstream.KeyValue
	// held has what the first sink holds, by ID.
	held sync.Map
	down atomic.Bool

	caller       *ratchet.Engine
	steady, weak *ratchet.Sink
	traffic      *ratchettest.Proxy
}

func newAwaited(t *testing.T) *awaited {
	t.Parallel()
	a := &awaited{T: t, server: ratchettest.NewServer(t)}
	a.bucket, a.traffic = a.server.Bucket("records", 1), a.server.Proxy()
	a.caller, a.steady, a.weak = a.declare(a.traffic.Connect())
	return a
}

func (a *awaited) declare(js jetstream.JetStream) (engine *ratchet.Engine, steady, weak *ratchet.Sink) {
	engine, err := ratchet.New(js, ratchet.Config{Name: "notes", Bucket: "records", Logger: slog.New(slog.DiscardHandler)})
	a.must(err)
	steady = ratchet.NewBatchSink(engine, "steady", func(_ context.Context, changes []ratchet.Change) []error {
		time.Sleep(10 * time.Millisecond) // so that a claim is seen before its send is done
		errs := make([]error, len(changes))
		for i, c := range changes {
			switch {
			case c.Removed:
				a.held.Delete(c.ID)
			case string(c.Messages[0].Data) == "refused":
				errs[i] = ratchet.Permanent(errors.New("no such text"))
			default:
				a.held.Store(c.ID, string(c.Messages[0].Data))
			}
		}
		return errs
	})
	weak = ratchet.NewSink(engine, "weak", func(context.Context, ratchet.Message) error {
		if a.down.Load() {
			return errors.New("down")
		}
		return nil
	})
	folders := ratchet.SyncParent(engine, ratchet.Entity[awaitedNote]{
		Name: "folder", Prefix: "folder.",
		Build: func(context.Context, *ratchet.Builder, awaitedNote) error { return nil },
	}, ratchet.Share[awaitedNote, string]{From: func(folder awaitedNote) string { return folder.Text }})
	ratchet.Sync(engine, ratchet.Entity[awaitedNote]{
		Name: "note", Prefix: "note.",
		Build: func(_ context.Context, b *ratchet.Builder, note awaitedNote) error {
			if note.Folder != "" {
				if _, err := folders.Get(b, note.Folder); err != nil {
					return err
				}
			}
			b.Send(steady, ratchet.Message{Data: []byte(note.Text)})
			b.Send(weak, ratchet.Message{Data: []byte(note.Text)})
			return nil
		},
		Remove: func(b *ratchet.Builder) error {
			b.Send(weak, ratchet.Message{})
			return nil
		},
	})
	return engine, steady, weak
}

func (a *awaited) start() (stop func()) {
	engine, _, _ := a.declare(a.server.Connect())
	return ratchettest.Run(a.T, engine.Run)
}

func (a *awaited) must(err error) {
	a.Helper()
	if err != nil {
		a.Fatal(err)
	}
}

func (a *awaited) put(key, value string) uint64 {
	revision, err := a.bucket.PutString(a.Context(), key, value)
	a.must(err)
	return revision
}

func (a *awaited) await(patience time.Duration, key string, revision uint64, sinks ...*ratchet.Sink) error {
	ctx, cancel := context.WithTimeout(a.Context(), patience)
	defer cancel()
	return a.caller.Await(ctx, key, revision, sinks...)
}

// write puts a note's text, awaits it, and checks that the sink has it.
func (a *awaited) write(id, text string, sinks ...*ratchet.Sink) (revision uint64) {
	a.Helper()
	revision = a.put("note."+id, `{"text":"`+text+`"}`)
	a.must(a.await(time.Minute, "note."+id, revision, sinks...))
	if got, _ := a.held.Load(id); got != text {
		a.Fatalf("after Await, the sink holds %v, want %s", got, text)
	}
	return revision
}

func (a *awaited) fails(err, want error, text string) {
	a.Helper()
	if err == nil || want != nil && !errors.Is(err, want) || !strings.Contains(err.Error(), text) {
		a.Errorf("got %v, want %v with %q", err, want, text)
	}
}

func TestAwaitReturnsOnceTheSinksHoldIt(t *testing.T) {
	a := newAwaited(t)
	a.start()
	for n := range 20 {
		a.write("a", fmt.Sprint("text", n/2))
	}
	a.must(a.await(time.Minute, "note.a", 1))

	last := a.write("a", "last")
	a.must(a.bucket.Delete(t.Context(), "note.a"))
	a.must(a.await(time.Minute, "note.a", last+1))
	if text, held := a.held.Load("a"); held {
		t.Errorf("after its delete was awaited, the sink holds %s", text)
	}
	a.must(a.await(time.Minute, "note.purged", last))
}

func TestAwaitWaitsOnlyForTheNamedSinks(t *testing.T) {
	a := newAwaited(t)
	a.start()
	a.down.Store(true)
	revision := a.write("a", "text", a.steady)
	a.fails(a.await(2*time.Second, "note.a", revision), context.DeadlineExceeded, "weak does not have it yet")
	a.down.Store(false)
	a.must(a.await(time.Minute, "note.a", revision, a.weak))
}

func TestAwaitReturnsTheCause(t *testing.T) {
	a := newAwaited(t)
	a.start()
	await := func(value string, sinks ...*ratchet.Sink) error {
		return a.await(time.Minute, "note.a", a.put("note.a", value), sinks...)
	}
	a.write("a", "good")
	a.fails(await(`{"text":`), ratchet.ErrDead, "note.a")
	a.fails(await(`{"text":"refused"}`), ratchet.ErrDead, "no such text")
	a.must(await(`{"text":"refused"}`, a.weak))
	a.fails(await(`{"folder":"f"}`), ratchet.ErrWaiting, "needs folder:f")

	a.fails(a.await(time.Minute, "note.a", 1000), nil, "which is below 1000")
	a.fails(a.await(time.Minute, "note.a", 0), nil, "the revision is 0")
	a.fails(a.await(time.Minute, "other.a", 1), nil, "no entity has that key")
	a.fails(a.await(time.Minute, "note.*", 1), nil, "no entity has that key")
}

func TestAwaitOutwaitsAParentThatIsWritten(t *testing.T) {
	a := newAwaited(t)
	stop := a.start()
	revision := a.put("note.a", `{"folder":"f"}`)
	a.fails(a.await(time.Minute, "note.a", revision), ratchet.ErrWaiting, "needs folder:f")
	stop()
	a.put("folder.f", `{}`)
	a.fails(a.await(2*time.Second, "note.a", revision), context.DeadlineExceeded, "its parent is being synced")
	a.start()
	a.must(a.await(time.Minute, "note.a", revision))
}

func TestAwaitIsNotFooledByARecreatedBucket(t *testing.T) {
	a := newAwaited(t)
	stop := a.start()
	a.write("a", "first")
	a.write("a", "second")
	stop()
	a.must(a.server.Connect().DeleteKeyValue(t.Context(), "records"))
	a.bucket = a.server.Bucket("records", 1)
	revision := a.put("note.a", `{"text":"new"}`)
	a.fails(a.await(2*time.Second, "note.a", revision), context.DeadlineExceeded, "no instance has synced")
	a.start()
	a.must(a.await(time.Minute, "note.a", revision))
	if got, _ := a.held.Load("a"); got != "new" {
		t.Errorf("after Await, the sink holds %v", got)
	}
}

func TestAwaitersShareTheirPolls(t *testing.T) {
	const callers = 1000
	a := newAwaited(t)
	a.start()
	a.write("first", "text")
	a.down.Store(true)
	revisions := make([]uint64, callers)
	for n := range revisions {
		revisions[n] = a.put(fmt.Sprint("note.", n), `{}`)
	}
	var requests, asked atomic.Int64
	a.traffic.Hold(func(f ratchettest.Frame) bool {
		if f.ToServer && strings.Contains(f.Subject, "DIRECT.GET") {
			requests.Add(1)
			asked.Add(int64(strings.Count(string(f.Data), ".record.note.")))
		}
		return false
	})
	var waiting sync.WaitGroup
	for n, revision := range revisions {
		waiting.Go(func() {
			if err := a.await(2*time.Minute, fmt.Sprint("note.", n), revision); err != nil {
				t.Error(err)
			}
		})
	}
	ratchettest.Until(t, "each has asked a few times", func() bool { return asked.Load() > 3*callers })
	// Before 2.15 a server is asked for one key a request.
	if version := a.server.Connect().Conn().ConnectedServerVersion(); version >= "2.15" && requests.Load() > callers/2 {
		t.Errorf("%d keys took %d requests", asked.Load(), requests.Load())
	}
	a.down.Store(false)
	waiting.Wait()
}
