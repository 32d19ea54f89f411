package view

import (
	"strings"
	"sync"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/telemetry"
)

// A producer chooses the types, so only so many are remembered, and only so much of each.
const maxUnknownTypes, maxUnknownTypeBytes = 100, 100

// unknownTypes are the event types without a handler that have been logged.
type unknownTypes struct {
	mu     sync.Mutex
	logged map[string]bool
}

func (u *unknownTypes) isNew(eventType string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.logged[eventType] || len(u.logged) == maxUnknownTypes {
		return false
	}
	if u.logged == nil {
		u.logged = map[string]bool{}
	}
	u.logged[strings.Clone(eventType)] = true
	return true
}

// skips reports whether an event is another's business, and counts it if so.
// One without a type is not: it becomes a dead letter.
func (v *View[M]) skips(eventType string) bool {
	if _, ok := v.handlers[eventType]; ok || eventType == "" {
		return false
	}
	v.counts.Count(telemetry.Skipped, 1)
	if eventType = notes.Clip(eventType, maxUnknownTypeBytes); v.unknown.isNew(eventType) {
		v.log.Warn("skipping events of a type that has no handler", "type", eventType)
	}
	return true
}
