package entity

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/dependency"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

// ErrNotFound is ratchet.ErrNotFound.
var ErrNotFound = errors.New("not found")

const (
	lookupTimeout = 5 * time.Second
	// How long each kind of answer is believed.
	foundFor   = 5 * time.Minute
	missingFor = time.Second
	failedFor  = 250 * time.Millisecond
)

// Lookup is a cached question to a dependency.
type Lookup struct {
	name       string
	find       func(context.Context, string) (string, error)
	dependency *dependency.Dependency

	mu      sync.Mutex
	answers *lru.Cache[string, *answer]
}

// answer may be read once done is closed.
type answer struct {
	done    chan struct{}
	value   string
	err     error
	expires time.Time
}

// failure is an error from a dependency.
type failure struct {
	dependency *dependency.Dependency
	err        error
	// own says that the dependency has answered for another key since.
	own bool
}

func (f *failure) Error() string { return f.dependency.Name + ": " + f.err.Error() }
func (f *failure) Unwrap() error { return f.err }

// NewLookup declares a lookup.
func (s *Syncer) NewLookup(name string, find func(context.Context, string) (string, error)) *Lookup {
	if !store.ValidName(name) || find == nil {
		s.engine.Reject("the lookup %q needs a function, and a name of %s", name, core.NameRule)
	}
	l := &Lookup{name: name, find: find, dependency: s.engine.NewDependency(name, lookupTimeout), answers: newCache[*answer]()}
	s.lookups[name], s.dependencies = l, append(s.dependencies, l.dependency)
	return l
}

// Lookup returns the value of key. If there is none the record waits, or, if it is optional, goes without for now.
func (b *Builder) Lookup(l *Lookup, key string, optional bool) (string, error) {
	if len(key) > maxID {
		return "", b.impossible(optional, fmt.Errorf("the key for %s is longer than %d bytes", l.name, maxID))
	}
	n := need{Kind: l.name, ID: key, Lookup: true}
	a := b.planner.answers[n]
	if a == nil {
		a = l.answer(b.ctx, key, false)
		b.planner.answers[n] = a
	}
	switch {
	case !queue.Closed(a.done):
		return "", b.Fail(blockedError{a.done})
	case a.err == nil:
		return a.value, nil
	case retry.IsPermanent(a.err):
		return "", b.impossible(optional, a.err)
	case !errors.Is(a.err, ErrNotFound):
		return "", b.Fail(a.err)
	}
	n.Missing = true
	if b.needs = append(b.needs, n); optional {
		return "", nil
	}
	return "", b.Fail(errWaiting)
}

// impossible is not sticky as other errors are, so that Build can say which field is at fault.
func (*Builder) impossible(optional bool, err error) error {
	if optional {
		return nil
	}
	return retry.Permanent(err)
}

// answer returns the cached answer or the one on its way, or else asks.
func (l *Lookup) answer(ctx context.Context, key string, anew bool) *answer {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a, ok := l.answers.Get(key); ok && (!queue.Closed(a.done) || !anew && time.Now().Before(a.expires)) {
		return a
	}
	a := &answer{done: make(chan struct{})}
	l.answers.Add(key, a)
	go l.ask(ctx, key, a)
	return a
}

func (l *Lookup) ask(ctx context.Context, key string, a *answer) {
	defer close(a.done)
	found := make(chan string, 1)
	err := l.dependency.Do(ctx, "", func(ctx context.Context) (bool, error) {
		value, err := l.findSafely(ctx, key)
		found <- value
		return answered(err), err
	})
	lasts := foundFor
	switch a.err = err; {
	case err == nil:
		a.value = <-found
		l.dependency.Proven.Store(&key)
	case errors.Is(err, ErrNotFound):
		lasts = missingFor
	case !answered(err):
		lasts = failedFor
		a.err = &failure{l.dependency, err, !errors.Is(err, dependency.ErrDown) && l.answersOthers(ctx, key)}
	}
	a.expires = time.Now().Add(lasts)
}

func (l *Lookup) answersOthers(ctx context.Context, failed string) bool {
	known := l.dependency.Proven.Load()
	if known == nil || *known == failed {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	if _, err := l.findSafely(ctx, *known); !answered(err) {
		return false
	}
	l.dependency.Answered()
	return true
}

func (l *Lookup) findSafely(ctx context.Context, key string) (_ string, err error) {
	defer retry.Recover(&err)
	return l.find(ctx, key)
}

func answered(err error) bool {
	return err == nil || errors.Is(err, ErrNotFound) || retry.IsPermanent(err)
}
