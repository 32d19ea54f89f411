// Package shoptest is a small program with entities, a view and an inbox, for
// the tests of the API, the commands and the console.
package shoptest

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/view"
)

// Faults are switches of the program's neighbours.
type Faults interface {
	// Fault returns an error while the named fault is on.
	Fault(name string) error
}

type customer struct {
	Name string `json:"name" ratchet:"required"`
}

type order struct {
	Customer string `json:"customer" ratchet:"required"`
	Items    int    `json:"items"`
}

type profile struct {
	Name view.Field[string] `json:"name"`
}

type refund struct {
	ID string `json:"id"`
	// Excuse is added to the bank's refusal.
	Excuse string `json:"excuse,omitempty"`
	// Needs names a signal to wait for.
	Needs string `json:"needs"`
}

// Declare returns the program. It syncs customers and their orders from the
// bucket "shop" to the bucket "index". The view "profiles" and the inbox
// "refunds" read the stream EVENTS. The fault "index" fails each send, and the
// faults "build" and "refund" make dead letters.
func Declare(js jetstream.JetStream, faults Faults) (*ratchet.Engine, error) {
	engine, err := ratchet.New(js, ratchet.Config{Name: "shop", Bucket: "shop", Lease: 5 * time.Second, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	index := ratchet.NewSink(engine, "index", func(ctx context.Context, m ratchet.Message) error {
		if err := faults.Fault("index"); err != nil {
			return err
		}
		_, err := js.Publish(ctx, "$KV.index."+m.Subject, m.Data)
		return err
	})
	send := func(b *ratchet.Builder, kind, document string) error {
		b.Send(index, ratchet.Message{Subject: kind + "." + b.ID(), Data: []byte(document)})
		return nil
	}
	customers := ratchet.SyncParent(engine, ratchet.Entity[customer]{
		Name: "customer", Prefix: "customers.",
		Build: func(_ context.Context, b *ratchet.Builder, c customer) error {
			return send(b, "customer", "name="+c.Name)
		},
		Remove: func(b *ratchet.Builder) error { return send(b, "customer", "") },
	}, ratchet.Share[customer, string]{From: func(c customer) string { return c.Name }})
	ratchet.Sync(engine, ratchet.Entity[order]{
		Name: "order", Prefix: "orders.",
		Build: func(_ context.Context, b *ratchet.Builder, o order) error {
			name, err := customers.Get(b, o.Customer)
			if err != nil {
				return err
			}
			if err := faults.Fault("build"); err != nil {
				return ratchet.Permanent(err)
			}
			return send(b, "order", "for="+name+" items="+strings.Repeat("i", o.Items))
		},
		Remove: func(b *ratchet.Builder) error { return send(b, "order", "") },
	})

	profiles := view.New[profile](engine, view.Config{Name: "profiles", Stream: "EVENTS", Subjects: []string{"events.profile"}})
	view.OnCreate(profiles, "created", func(e view.Event[customer]) profile { return profile{view.Set(e.Body.Name)} })
	view.OnUpdate(profiles, "renamed", func(e view.Event[customer]) profile { return profile{view.Set(e.Body.Name)} })

	inbox.New(engine, inbox.Config[refund]{
		Name: "refunds", ID: func(r refund) string { return r.ID },
		Handle: func(_ context.Context, run *inbox.Run, r refund) error {
			if r.Needs != "" {
				if _, err := inbox.Wait[bool](run, r.Needs, time.Hour); err != nil {
					return err
				}
			}
			if err := faults.Fault("bank"); err != nil {
				return inbox.Later(time.Hour, err)
			}
			if err := faults.Fault("refund"); err != nil {
				return ratchet.Permanent(errors.New("the bank said \x1b[31m<b>no</b>" + r.Excuse))
			}
			return nil
		},
	}).Consume("EVENTS", "events.refund")
	core.Of(engine).AddActivity(stocktake(js, "north"))
	core.Of(engine).AddActivity(stocktake(js, "south"))
	return engine, nil
}
