package ratchettest_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ratchettest"
)

// A program crashes just after it has sent a record, and before it hears that the record was applied.
// The next instance finishes the work.
func Example() {
	t := new(exampleT) // in a test, this is its *testing.T
	defer t.cleanUp()
	server := ratchettest.NewServer(t)
	source := server.Bucket("people", 1)
	index := ratchettest.NewSink(t, server.Connect().Conn(), "index.>")

	start := func(proxy *ratchettest.Proxy) (stop func()) {
		engine, _ := ratchet.New(proxy.Connect(), ratchet.Config{
			Name: "example", Bucket: "people", Lease: time.Second, Logger: slog.New(slog.DiscardHandler),
		})
		sink := ratchet.NewRequestSink(engine, "index", ratchettest.Confirm)
		type person struct{ Name string }
		ratchet.Sync(engine, ratchet.Entity[person]{
			Name: "person", Prefix: "person.",
			Build: func(_ context.Context, b *ratchet.Builder, p person) error {
				b.Send(sink, ratchet.Message{Subject: "index.put." + b.ID(), Data: []byte(p.Name)})
				return nil
			},
			Remove: func(b *ratchet.Builder) error {
				b.Send(sink, ratchet.Message{Subject: "index.delete." + b.ID()})
				return nil
			},
		})
		return ratchettest.Run(t, engine.Run)
	}

	proxy := server.Proxy()
	crashed := proxy.CutAfter(1, ratchettest.Published("index."))
	stop := start(proxy)
	_, _ = source.PutString(context.Background(), "person.1", `{"name": "Ada"}`)
	<-crashed
	stop()

	start(server.Proxy())
	ratchettest.Until(t, "it is sent again", func() bool { return len(index.Applied()) >= 2 })
	for _, message := range index.Applied()[:2] {
		fmt.Println(message.Subject, string(message.Data))
	}
	// Output:
	// index.put.1 Ada
	// index.put.1 Ada
}

// exampleT is as much of a *testing.T as the kit uses. An example is not given one.
type exampleT struct {
	testing.TB
	cleanups []func()
}

func (t *exampleT) Helper()                           {}
func (t *exampleT) Cleanup(f func())                  { t.cleanups = append(t.cleanups, f) }
func (t *exampleT) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }
func (t *exampleT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func (t *exampleT) TempDir() string {
	dir, err := os.MkdirTemp("", "ratchettest")
	if err != nil {
		panic(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (t *exampleT) cleanUp() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
