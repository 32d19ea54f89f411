package ratchettest

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/entity"
)

// Offline calls a program's Build and Remove functions with no server. Nothing is sent.
type Offline struct {
	// Engine is for the program's declarations. It never runs.
	Engine *ratchet.Engine

	t       testing.TB
	offline entity.Offline
}

// Built is what a record amounts to.
type Built struct {
	// Live says that Build ran to its end. Messages are then its, by the sink's name, and otherwise those of Remove.
	Live     bool
	Messages map[string][]ratchet.Message
	// Waits is what it lacks, as commands show it: "needs thread:t1".
	Waits string
	// Err is why it is malformed, or cannot be built now.
	Err error
}

// NewOffline returns an Offline with an empty source.
func NewOffline(t testing.TB) *Offline {
	t.Helper()
	js, err := jetstream.New(&nats.Conn{})
	if err != nil {
		t.Fatal(err)
	}
	engine, err := ratchet.New(js, ratchet.Config{Name: "offline", Bucket: "offline"})
	if err != nil {
		t.Fatal(err)
	}
	return &Offline{engine, t, entity.Offline{Syncer: entity.Of(core.Of(engine)), Source: map[string][]byte{}, Answers: map[[2]string]string{}}}
}

// Put writes a key of the source, and returns its record as it is built for sinks that do not have it yet.
func (o *Offline) Put(key, value string) Built {
	o.t.Helper()
	o.offline.Source[key] = []byte(value)
	return o.build(key, true)
}

// Delete deletes a key of the source, and returns its removal.
func (o *Offline) Delete(key string) Built {
	o.t.Helper()
	delete(o.offline.Source, key)
	return o.build(key, false)
}

// Build returns a key's record as it is built again, for sinks that have it.
func (o *Offline) Build(key string) Built {
	o.t.Helper()
	return o.build(key, false)
}

// Answer stands in for a lookup's function, for one key. An empty value means that there is none.
func (o *Offline) Answer(lookup, key, value string) {
	o.offline.Answers[[2]string{lookup, key}] = value
}

func (o *Offline) build(key string, created bool) Built {
	o.t.Helper()
	if err := core.Of(o.Engine).Mistakes(); err != nil {
		o.t.Fatal(err)
	}
	out := o.offline.Build(o.t.Context(), key, created)
	built := Built{Live: out.Live, Messages: map[string][]ratchet.Message{}, Waits: out.Waits.String(), Err: out.Err}
	for _, m := range out.Messages {
		built.Messages[m.Sink] = append(built.Messages[m.Sink], ratchet.Message(m.Message))
	}
	return built
}
