package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

type hidden struct{ code string }

func program(t *testing.T, server *ratchettest.Server, name, bucket string) *ratchet.Engine {
	t.Helper()
	engine, err := ratchet.New(server.Connect(), ratchet.Config{Name: name, Bucket: bucket, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	return engine
}

// plain takes an event's printed form as its ID, and does nothing.
func plain[T any](name string) inbox.Config[T] {
	return inbox.Config[T]{
		Name: name, ID: func(event T) string { return fmt.Sprint(event) },
		Handle: func(context.Context, *inbox.Run, T) error { return nil },
	}
}

func awaitDead(t *testing.T, engine *ratchet.Engine, key, reason string) (letter ops.Letter) {
	t.Helper()
	ratchettest.Eventually(t, func() (err error) {
		letter, err = ops.New(engine).DeadLetter(t.Context(), key)
		return err
	})
	if !strings.Contains(letter.Reason, reason) {
		t.Errorf("the reason is %q, want %q", letter.Reason, reason)
	}
	return letter
}

func TestProgramsWithSimilarNamesEachGetEveryEvent(t *testing.T) {
	server := newServer(t)
	server.Stream("EV", "ev")
	var handled atomic.Int32
	for name, box := range map[string]string{
		"shop": "eu_orders", "shop_eu": "orders", "bar": "eu-orders", "bar-eu": "orders", strings.Repeat("_", 64): strings.Repeat("x", 64),
	} {
		engine, cfg := program(t, server, name, ""), plain[order](box)
		cfg.Handle = func(context.Context, *inbox.Run, order) error { handled.Add(1); return nil }
		inbox.New(engine, cfg).Consume("EV")
		ratchettest.Run(t, engine.Run)
	}
	_, err := server.Connect().Publish(t.Context(), "ev", []byte(`{"id":"o"}`))
	must(t, err)
	ratchettest.Until(t, "each program has the event", func() bool { return handled.Load() == 5 })
}

func TestEachMistakeGivesOneError(t *testing.T) {
	server := newServer(t)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for want, declare := range map[string]func(*ratchet.Engine){
		"code would be lost": func(e *ratchet.Engine) { inbox.New(e, plain[hidden]("a")).Consume("EV") },
		"record into string": func(e *ratchet.Engine) { inbox.New(e, plain[string]("a")).Subscribe("s", "q") },
		"is already that of": func(e *ratchet.Engine) { inbox.New(e, plain[order]("a")); inbox.New(e, plain[order]("a")) },
		"must be 1 to 64":    func(e *ratchet.Engine) { inbox.New(e, plain[order](strings.Repeat("a", 65))).Consume("EV") },
		"":                   func(e *ratchet.Engine) { inbox.New(e, plain[order](strings.Repeat("a", 64))).Consume("EV") },
	} {
		engine := program(t, server, "shop", "shop")
		declare(engine)
		err := engine.Run(stopped)
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n")) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWhatJSONWouldLoseIsRefused(t *testing.T) {
	engine := program(t, newServer(t), "shop", "")
	own, steps := plain[hidden]("own"), plain[string]("steps")
	own.Decode = func([]byte, *hidden) error { return nil }
	steps.Handle = func(_ context.Context, run *inbox.Run, _ string) error {
		_, err := inbox.Step(run, "pay", func() (hidden, error) {
			t.Error("the step ran")
			return hidden{code: "paid"}, nil
		})
		return err
	}
	owns, in := inbox.New(engine, own), inbox.New(engine, steps)
	ratchettest.Run(t, engine.Run)
	if err := owns.Add(t.Context(), hidden{}); err == nil || !strings.Contains(err.Error(), "code would be lost") {
		t.Errorf("Add gives %v", err)
	}
	must(t, in.Add(t.Context(), "e"))
	if letter := awaitDead(t, engine, "steps:e", "code would be lost"); string(letter.Value) != `"e"` {
		t.Errorf("the letter shows %s, want only the event", letter.Value)
	}
}

func TestADroppedErrorFromSendFailsTheBuild(t *testing.T) {
	server := newServer(t)
	_, err := server.Bucket("shop", 1).PutString(t.Context(), "order.o", `{}`)
	must(t, err)
	engine := program(t, server, "shop", "shop")
	in := inbox.New(engine, plain[string]("ship"))
	ratchet.Sync(engine, ratchet.Entity[order]{
		Name: "order", Prefix: "order.", Remove: func(*ratchet.Builder) error { return nil },
		Build: func(_ context.Context, b *ratchet.Builder, o order) error {
			_ = in.Send(b, o.ID)
			return nil
		},
	})
	ratchettest.Run(t, engine.Run)
	awaitDead(t, engine, "order.o", "inbox ship: the event needs an ID")
}

func TestASleepIsNotListedAsFinished(t *testing.T) {
	engine, cfg := program(t, newServer(t), "shop", ""), plain[string]("naps")
	cfg.Handle = func(_ context.Context, run *inbox.Run, _ string) error {
		if err := run.Do("first", func() error { return nil }); err != nil {
			return err
		}
		return run.Sleep("nap", time.Hour)
	}
	in := inbox.New(engine, cfg)
	ratchettest.Run(t, engine.Run)
	must(t, in.Add(t.Context(), "e"))
	ratchettest.Eventually(t, func() error {
		explained, err := core.Of(engine).Types()[0].Explain(t.Context(), "e")
		if text := fmt.Sprint(explained); err == nil && !strings.Contains(text, "{sleeps in nap} {steps stored first}") {
			return fmt.Errorf("explained as %s", text)
		}
		return err
	})
}

func TestEventsAndResultsComeBackExactly(t *testing.T) {
	type invoice struct {
		Amount big.Int
		Extra  map[string]any
	}
	const digits = "123456789012345678901234567890"
	sent := invoice{Extra: map[string]any{"n": uint64(9007199254740993)}}
	sent.Amount.SetString(digits, 10)
	engine, got := program(t, newServer(t), "shop", ""), make(chan string, 1)
	in := inbox.New(engine, inbox.Config[invoice]{
		Name: "invoices", ID: func(invoice) string { return "i" },
		Handle: func(_ context.Context, run *inbox.Run, event invoice) error {
			result, err := inbox.Step(run, "copy", func() (invoice, error) { return sent, nil })
			if err = errors.Join(err, run.Sleep("so that it is read back", 50*time.Millisecond)); err == nil {
				got <- fmt.Sprint(&event.Amount, event.Extra, &result.Amount, result.Extra)
			}
			return err
		},
	})
	ratchettest.Run(t, engine.Run)
	if err := in.Add(t.Context(), invoice{Extra: map[string]any{"text": "\xff"}}); err == nil {
		t.Error("text that JSON would change was accepted")
	}
	must(t, in.Add(t.Context(), sent))
	if got, one := <-got, digits+" map[n:9007199254740993]"; got != one+" "+one {
		t.Errorf("the event and the result are %s", got)
	}
}
