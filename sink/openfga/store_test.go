package openfga

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/openfga/go-sdk/client"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
	"github.com/ratchet/ratchet/sink/sinktest"
)

func TestConformance(t *testing.T) {
	server := startServer(t)
	sinktest.Run(t, func(t *testing.T) sinktest.Store {
		const refused = "refusedvalue"
		s := newStore(t, server)
		return sinktest.Store{
			Addr: server.Addr, Refused: refused,
			Declare: func(e *ratchet.Engine, addr string) sinktest.Put {
				fga := s.connect(client.ClientConfiguration{ApiUrl: "http://" + addr})
				access := New(e, fga, Config{Types: []Type{notes, {Name: "task", Relations: []string{"*"}}}})
				return func(b *ratchet.Builder, value string) error {
					if value == refused {
						return access.Put(b, Grant("owner", "robot", value))
					}
					return access.Put(b, Grant("owner", "user", value))
				}
			},
			// Two owners read as one wrong value.
			Read: func(ctx context.Context, typ, id string) (string, error) {
				tuples, err := s.tuples(ctx, typ+":"+id)
				return strings.TrimPrefix(strings.Join(tuples, ", "), "owner user:"), err
			},
			Kill: func() func() {
				server.Kill()
				return func() { must(t, server.Restart()) }
			},
		}
	})
}

func newEngine(t *testing.T, js jetstream.JetStream) *ratchet.Engine {
	engine, err := ratchet.New(js, ratchet.Config{Name: "test", Bucket: "records", Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	return engine
}

// syncWords declares an entity whose record is a list of words.
func syncWords(e *ratchet.Engine, name string, build func(b *ratchet.Builder, words []string) error) {
	ratchet.Sync(e, ratchet.Entity[[]string]{
		Name: name, Prefix: name + ".",
		Decode: func(value []byte, words *[]string) error {
			*words = strings.Fields(string(value))
			return nil
		},
		Build: func(_ context.Context, b *ratchet.Builder, words []string) error { return build(b, words) },
	})
}

// sharedNote is a program in which two entities own different relations of one object, and a third has no tuples.
type sharedNote struct {
	*realStore
	bucket jetstream.KeyValue
	api    *ops.API
}

func startSharedNote(t *testing.T) *sharedNote {
	t.Parallel()
	nats := ratchettest.NewServer(t)
	p := &sharedNote{realStore: newStore(t, startServer(t)), bucket: nats.Bucket("records", 1)}
	engine := newEngine(t, nats.Connect())
	access := New(engine, p.fga, Config{Types: []Type{
		{Name: "note", Relations: []string{"owner"}}, {Name: "note", Entity: "sharing", Relations: []string{"viewer"}},
	}})
	syncWords(engine, "note", func(b *ratchet.Builder, owners []string) error {
		return access.Put(b, Grant("owner", "user", owners...))
	})
	syncWords(engine, "sharing", func(b *ratchet.Builder, viewers []string) error {
		return access.Put(b, Grant("viewer", "user", viewers[1:]...), Grant("viewer", viewers[0], "first"))
	})
	syncWords(engine, "task", func(*ratchet.Builder, []string) error { return nil })
	ratchettest.Run(t, engine.Run)
	ratchettest.Eventually(t, engine.Ready)
	p.api = ops.New(engine)
	return p
}

func (p *sharedNote) put(key string, words ...string) {
	_, err := p.bucket.PutString(p.Context(), key, strings.Join(words, " "))
	must(p.T, err)
}

func (p *sharedNote) reaches(object string, want ...string) {
	p.Helper()
	ratchettest.Eventually(p.T, func() error { return p.differs(object, want...) })
}

func TestEntitiesShareAnObjectAndVerifyMendsIt(t *testing.T) {
	p := startSharedNote(t)
	p.add("note:a", "guest user:theirs")
	p.add("task:a", "owner user:theirs")
	p.put("note.a", "ada")
	p.put("sharing.a", "user")
	p.put("task.a", "anything")
	p.reaches("note:a", "guest user:theirs", "owner user:ada", "viewer user:first")

	p.add("note:a", "viewer user:intruder")
	strays := []string{"note:plain", "note:auth0|x", "note:a..b", "note:é", "note:a.*", "note:>"} // few are KV keys
	for _, object := range strays {
		p.add(object, "owner user:intruder", "guest user:theirs")
	}
	verify := func(repair bool) (report ops.Report) {
		ratchettest.Eventually(t, func() (err error) {
			report, err = p.api.Verify(t.Context(), ops.VerifyOptions{Repair: repair, Confirm: func(uint64) bool { return true }})
			if err == nil && report.InFlight > 0 {
				err = fmt.Errorf("verify reports %+v", report)
			}
			return err
		})
		return report
	}
	if got, want := verify(false), (ops.Report{Checked: 3, Stale: 1, Stray: 6}); got != want {
		t.Fatalf("verify reports %+v, want %+v", got, want)
	}
	verify(true)
	for _, object := range strays {
		p.reaches(object, "guest user:theirs")
	}
	if report := verify(false); report.Drifts() > 0 {
		t.Errorf("after the repair, verify reports %+v", report)
	}

	must(t, p.bucket.Delete(t.Context(), "sharing.a"))
	p.reaches("note:a", "guest user:theirs", "owner user:ada")
	p.holds("task:a", "owner user:theirs")
}

func TestAHalfWrittenObjectIsMendedByTheOldContent(t *testing.T) {
	p := startSharedNote(t)
	good := append([]string{"user"}, numbered("old", 150)...)
	held := append(numbered("viewer user:old", 150), "viewer user:first")
	p.put("sharing.a", good...)
	p.reaches("note:a", held...)
	p.put("sharing.a", append([]string{"robot"}, numbered("new", 150)...)...)
	ratchettest.Until(t, "it is a dead letter", func() bool {
		page, err := p.api.DeadLetters(t.Context(), ops.Query{})
		return err == nil && len(page.Items) == 1
	})
	p.put("sharing.a", good...)
	p.reaches("note:a", held...)
}

func TestMistakesInTheDeclaration(t *testing.T) {
	js := ratchettest.NewServer(t).Connect()
	connect := func(storeID string) *client.OpenFgaClient {
		fga, err := client.NewSdkClient(&client.ClientConfiguration{ApiUrl: "http://127.0.0.1:1", StoreId: storeID})
		must(t, err)
		return fga
	}
	fga, all := connect("01ARZ3NDEKTSV4RRFFQ69G5FAV"), []string{"*"}
	for want, mistake := range map[string]struct {
		fga   *client.OpenFgaClient
		types []Type
	}{
		"the client is nil":          {nil, []Type{notes}},
		"needs a StoreId":            {connect(""), []Type{notes}},
		"needs a Type":               {fga, nil},
		"the Relations that it owns": {fga, []Type{{Name: "note"}}},
		"bare name":                  {fga, []Type{{Name: "note", Relations: []string{"note#owner"}}}},
		`no entity is named "memo"`:  {fga, []Type{{Name: "memo", Relations: all}}},
		"has two Types":              {fga, []Type{notes, {Name: "memo", Entity: "note", Relations: all}}},
		"own the same relation":      {fga, []Type{notes, {Name: "note", Entity: "task", Relations: all, Except: []string{"owner"}}}},
	} {
		engine := newEngine(t, js)
		New(engine, mistake.fga, Config{Types: mistake.types})
		for _, name := range []string{"note", "task"} {
			syncWords(engine, name, func(*ratchet.Builder, []string) error { return nil })
		}
		if err := engine.Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
