// Package ops shows and mends a Ratchet program: its backlog and instances, any
// record's fate, what waits, what is dead, and what has drifted downstream.
//
// An [API] reads the program's state from NATS, so it works while the service is
// down, and it changes things only by queueing work for the service. Packages
// [github.com/ratchet/ratchet/ops/cli] and
// [github.com/ratchet/ratchet/ops/console] are thin layers over it.
package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/core"
)

// ErrDeclined says that a confirmation was refused, and nothing was changed.
var ErrDeclined = errors.New("declined")

// API operates one program. It is safe for concurrent use. The error for a key,
// type or dead letter that does not exist wraps [ratchet.ErrNotFound].
type API struct {
	engine   *core.Engine
	attached atomic.Bool
}

// New returns the API of an engine that has all of the program's declarations.
// The engine may be running, but need not be. New does no I/O.
func New(engine *ratchet.Engine) *API { return &API{engine: core.Of(engine)} }

// Name returns the program's name.
func (a *API) Name() string { return a.engine.Config().Name }

// Close frees the subscriptions of an engine that never ran, which is then unusable.
// It leaves a running engine and the NATS connection alone.
func (a *API) Close() { a.engine.Detach() }

// Progress says how far long work has come.
type Progress struct {
	Phase string
	// Total is an estimate, and 0 if there is none.
	Done, Total uint64
}

func (p Progress) report(to func(Progress)) {
	if to != nil {
		to(p)
	}
}

func (a *API) attach(ctx context.Context) error {
	if a.attached.Load() {
		return nil
	}
	err := a.engine.Attach(ctx)
	if errors.Is(err, core.ErrNoState) {
		return fmt.Errorf("%w: start the service once, or check that NATS_URL and the credentials are those that it uses", err)
	}
	a.attached.Store(err == nil)
	return err
}

func (a *API) typeNamed(name string) (core.Type, bool) {
	types := a.engine.Types()
	if i := slices.IndexFunc(types, func(t core.Type) bool { return t.Name == name }); i >= 0 {
		return types[i], true
	}
	return core.Type{}, false
}

// notFoundError is an error that matches ratchet.ErrNotFound without repeating its words.
type notFoundError string

func (e notFoundError) Error() string { return string(e) }
func (e notFoundError) Unwrap() error { return ratchet.ErrNotFound }

func notFoundf(format string, args ...any) error { return notFoundError(fmt.Sprintf(format, args...)) }

// anyOf returns "a, b or c".
func anyOf(words []string) string {
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " or " + words[last]
	}
	return strings.Join(words, "")
}
