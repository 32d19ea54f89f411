package core

import (
	"context"
	"os"
	"time"

	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/dependency"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/telemetry"
)

// Instance is what a running engine says of itself in each heartbeat.
type Instance struct {
	ID      string    `json:"id"`
	Host    string    `json:"host"`
	Started time.Time `json:"started"`
	// Beat is when the heartbeat was stored.
	Beat time.Time `json:"-"`
	// Problem says why the instance is not ready, if it is not.
	Problem string `json:"problem,omitempty"`
	// Follows lists the subjects of the instance's entities.
	Follows      []string            `json:"follows,omitempty"`
	Counts       []telemetry.Count   `json:"counts"`
	Dependencies []dependency.Report `json:"neighbours"`
	// Parts holds what was given to AddToHeartbeat, by name.
	Parts map[string]json.RawMessage `json:"parts,omitempty"`
}

// Follow adds a subject to Instance.Follows.
func (e *Engine) Follow(subject string) { e.follows = append(e.follows, subject) }

// AddToHeartbeat has every heartbeat carry the JSON that part returns. part must not block.
func (e *Engine) AddToHeartbeat(name string, part func() []byte) {
	e.Declaring()
	if e.parts == nil {
		e.parts = map[string]func() []byte{}
	}
	e.parts[name] = part
}

func (e *Engine) heartbeat() []byte {
	host, _ := os.Hostname() // only a label
	instance := Instance{ID: e.env.Lease.Instance, Host: host, Started: *e.started.Load(), Follows: e.follows, Counts: e.metrics.Counts()}
	if err := e.Ready(); err != nil {
		instance.Problem = err.Error()
	}
	for _, n := range e.dependencies {
		instance.Dependencies = append(instance.Dependencies, n.Report())
	}
	instance.Parts = make(map[string]json.RawMessage, len(e.parts))
	for name, part := range e.parts {
		instance.Parts[name] = part()
	}
	return store.Encode(instance)
}

// Instances returns the live instances.
func (e *Engine) Instances(ctx context.Context) ([]Instance, error) {
	beats, err := e.env.Lease.Heartbeats(ctx)
	if err != nil {
		return nil, err
	}
	var instances []Instance
	for _, beat := range beats {
		if !beat.Alive {
			continue
		}
		instance := Instance{Beat: beat.Time}
		if err := json.Unmarshal(beat.Data, &instance); err != nil {
			return nil, err
		}
		instances = append(instances, instance)
	}
	return instances, nil
}
