package ratchet_test

import (
	"context"
	"strings"
	"testing"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ratchettest"
)

func entityOf[T any]() ratchet.Entity[T] {
	return ratchet.Entity[T]{
		Name: "order", Prefix: "order.",
		Build:  func(context.Context, *ratchet.Builder, T) error { return nil },
		Remove: func(*ratchet.Builder) error { return nil },
	}
}

func TestRunRefusesTypesThatCannotWork(t *testing.T) {
	type typo struct {
		Name string `ratchet:"requierd"`
	}
	type hidden struct {
		name string `ratchet:"required"`
	}
	js := ratchettest.NewServer(t).Connect()
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for want, declare := range map[string]func(*ratchet.Engine){
		`unknown ratchet tag option "requierd"`: func(e *ratchet.Engine) { ratchet.Sync(e, entityOf[typo]()) },
		"name has a ratchet tag, but is not":    func(e *ratchet.Engine) { ratchet.Sync(e, entityOf[hidden]()) },
		"cannot decode a record into string":    func(e *ratchet.Engine) { ratchet.Sync(e, entityOf[string]()) },
		"name would be lost": func(e *ratchet.Engine) {
			ratchet.SyncParent(e, entityOf[*struct{}](), ratchet.Share[*struct{}, hidden]{From: func(*struct{}) hidden { return hidden{name: "n"} }})
		},
		"entity order needs a Child.Parent": func(e *ratchet.Engine) {
			ratchet.SyncChildren(e, entityOf[product](), ratchet.Child[product, product]{})
		},
		"entity order needs a Child.Share": func(e *ratchet.Engine) {
			ratchet.SyncChildren(e, entityOf[product](), ratchet.Child[product, string]{Parent: func(p product) string { return p.Seller }})
		},
		`the sink "s" needs a function`:   func(e *ratchet.Engine) { ratchet.NewSink(e, "s", nil) },
		`the sink "r" needs a function`:   func(e *ratchet.Engine) { ratchet.NewRequestSink(e, "r", nil) },
		`the sink "b" needs a function`:   func(e *ratchet.Engine) { ratchet.NewBatchSink(e, "b", nil) },
		`the lookup "l" needs a function`: func(e *ratchet.Engine) { ratchet.NewLookup(e, "l", nil) },
		"entity order needs a Build":      func(e *ratchet.Engine) { ratchet.Sync(e, ratchet.Entity[struct{}]{Name: "order", Prefix: "order."}) },
		"": func(e *ratchet.Engine) {
			own := entityOf[string]()
			own.Decode = func([]byte, *string) error { return nil }
			ratchet.Sync(e, own)
		},
	} {
		engine, err := ratchet.New(js, ratchet.Config{Name: "shop", Bucket: "shop"})
		if err != nil {
			t.Fatal(err)
		}
		declare(engine)
		if err := engine.Run(stopped); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
