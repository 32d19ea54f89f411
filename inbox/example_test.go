package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/internal/embedded"
)

type Signup struct {
	ID      string `json:"id"`
	User    string `json:"user"`
	Version int64  `json:"version"`
}

func signupID(s Signup) string { return s.ID }

// A handler is called again after a sleep or a failure, but its finished steps are not.
func Example() {
	demo := newDemo("")
	signups := inbox.New(demo.engine, inbox.Config[Signup]{
		Name: "welcome",
		ID:   func(s Signup) string { return s.ID },
		Handle: func(_ context.Context, run *inbox.Run, s Signup) error {
			account, err := inbox.Step(run, "open account", func() (int, error) {
				fmt.Println("opening an account for", s.User)
				return 42, nil
			})
			if err != nil {
				return err
			}
			if err := run.Sleep("let it settle", 100*time.Millisecond); err != nil {
				return err
			}
			return run.Do("greet", func() error {
				fmt.Println("welcome to account", account)
				return demo.finish()
			})
		},
	})
	demo.run(func(ctx context.Context) error {
		return signups.Add(ctx, Signup{ID: "e1", User: "sam"}, Signup{ID: "e1", User: "sam"})
	})
	// Output:
	// opening an account for sam
	// welcome to account 42
}

// A step that failed, timed out or was cut off may have had its effect all the same.
func ExampleRun_MayHaveRun() {
	demo := newDemo("")
	mailed := map[string]bool{}
	signups := inbox.New(demo.engine, inbox.Config[Signup]{
		Name: "welcome", ID: signupID,
		Handle: func(_ context.Context, run *inbox.Run, s Signup) error {
			return run.Do("mail", func() error {
				if run.MayHaveRun() && mailed[s.User] {
					fmt.Println("the mail is out already")
					return demo.finish()
				}
				fmt.Println("mailing", s.User)
				mailed[s.User] = true
				return errors.New("no reply from the mail service")
			})
		},
	})
	demo.run(func(ctx context.Context) error { return signups.Add(ctx, Signup{ID: "e1", User: "sam"}) })
	// Output:
	// mailing sam
	// the mail is out already
}

// Events with one key run one at a time, in version order.
func ExampleConfig_order() {
	demo := newDemo("")
	signups := inbox.New(demo.engine, inbox.Config[Signup]{
		Name: "welcome", ID: signupID,
		Order: func(s Signup) (string, int64) { return s.User, s.Version },
		Handle: func(_ context.Context, _ *inbox.Run, s Signup) error {
			if fmt.Println(s.User, s.Version); s.Version == 3 {
				return demo.finish()
			}
			return nil
		},
	})
	demo.run(func(ctx context.Context) error {
		return signups.Add(ctx, Signup{"c", "sam", 3}, Signup{"a", "sam", 1}, Signup{"b", "sam", 2})
	})
	// Output:
	// sam 1
	// sam 2
	// sam 3
}

func ExampleInbox_Consume() {
	demo := newDemo("")
	check(demo.js.CreateStream(context.Background(), jetstream.StreamConfig{Name: "USERS", Subjects: []string{"users.>"}}))
	inbox.New(demo.engine, inbox.Config[Signup]{Name: "welcome", ID: signupID, Handle: demo.greet}).Consume("USERS", "users.signup")
	demo.run(func(ctx context.Context) error {
		_, err := demo.js.Publish(ctx, "users.signup", []byte(`{"id":"e1","user":"sam"}`))
		return err
	})
	// Output: welcome, sam
}

// A synced entity adds an event when a record is first seen.
func ExampleInbox_Send() {
	demo := newDemo("crm")
	crm := check(demo.js.CreateKeyValue(context.Background(), jetstream.KeyValueConfig{Bucket: "crm"}))
	signups := inbox.New(demo.engine, inbox.Config[Signup]{Name: "welcome", ID: signupID, Handle: demo.greet})
	type Customer struct{ Name string }
	ratchet.Sync(demo.engine, ratchet.Entity[Customer]{
		Name: "customer", Prefix: "customer.",
		Build: func(_ context.Context, b *ratchet.Builder, c Customer) error {
			if !b.Created() {
				return nil
			}
			// The same on every try, and new if the customer is deleted and created again.
			id := fmt.Sprint(b.ID(), "@", b.Incarnation())
			return signups.Send(b, Signup{ID: id, User: c.Name})
		},
		Remove: func(*ratchet.Builder) error { return nil },
	})
	demo.run(func(ctx context.Context) error {
		_, err := crm.PutString(ctx, "customer.c1", `{"name":"sam"}`)
		return err
	})
	// Output: welcome, sam
}

// A handler waits a day for a signal, and otherwise takes another path. The Simulator needs no server and no day.
func ExampleSimulate() {
	signups := inbox.Simulate(inbox.Config[Signup]{
		Name: "welcome", ID: signupID,
		Handle: func(_ context.Context, run *inbox.Run, s Signup) error {
			plan, err := inbox.Wait[string](run, "confirmed", 24*time.Hour)
			if run.Catch(err) {
				return run.Do("remove", func() error {
					fmt.Printf("removing %s: %v\n", s.User, err)
					return nil
				})
			} else if err != nil {
				return err
			}
			return run.SetResult(plan)
		},
	})
	check(0, signups.Add(Signup{ID: "e1", User: "sam"}, Signup{ID: "e2", User: "kim"}, Signup{ID: "e3", User: "lee"}))
	check(0, signups.Signal("e1", "confirmed", "gold"))
	check(0, signups.Cancel("e2"))
	signups.Advance(24 * time.Hour)
	fmt.Printf("%s %s\n", signups.Get("e1").State, signups.Get("e1").Result)
	// Output:
	// removing kim: the event was cancelled
	// removing lee: the signal did not come in time
	// done "gold"
}

// demo is an engine on an embedded server, which runs until a handler calls finish.
type demo struct {
	js     jetstream.JetStream
	engine *ratchet.Engine
	stop   func()
	close  func()
}

func check[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newDemo(bucket string) *demo {
	dir := check(os.MkdirTemp("", "inbox-example"))
	server := check(embedded.Start(embedded.Options{Dir: dir}))
	conn := check(nats.Connect(server.URL()))
	js := check(jetstream.New(conn))
	engine := check(ratchet.New(js, ratchet.Config{Name: "example", Bucket: bucket, Logger: slog.New(slog.DiscardHandler)}))
	return &demo{js: js, engine: engine, close: func() {
		conn.Close()
		server.Stop()
		_ = os.RemoveAll(dir)
	}}
}

func (d *demo) run(begin func(context.Context) error) {
	defer d.close()
	var ctx context.Context
	ctx, d.stop = context.WithTimeout(context.Background(), time.Minute)
	begun := make(chan error, 1)
	go func() { begun <- begin(context.WithoutCancel(ctx)) }()
	if err := d.engine.Run(ctx); err != nil {
		panic(err)
	}
	if err := <-begun; err != nil {
		panic(err)
	}
}

func (d *demo) finish() error {
	d.stop()
	return nil
}

func (d *demo) greet(_ context.Context, _ *inbox.Run, s Signup) error {
	fmt.Println("welcome,", s.User)
	return d.finish()
}
