package entity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/deliver"
	"github.com/ratchet/ratchet/internal/dependency"
	"github.com/ratchet/ratchet/internal/flat"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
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

// Lookup is a cached question to another service.
type Lookup struct {
	syncer  *Syncer
	name    string
	find    func(context.Context, string) (string, error)
	line    *deliver.Line
	backlog *backlog

	mu      sync.Mutex
	answers *lru.Cache[string, *answer]
}

// answer may be read once done is closed.
type answer struct {
	deliver.Parcel
	asked time.Time
	// hash is that of the lookup's name and the key.
	hash  uint32
	found chan string
	done  chan struct{}

	value   string
	err     error
	expires time.Time
}

// NewLookup declares a lookup.
func (s *Syncer) NewLookup(name string, find func(context.Context, string) (string, error)) *Lookup {
	if !store.ValidName(name) || find == nil {
		s.engine.Reject("the lookup %q needs a function, and a name of %s", name, core.NameRule)
	}
	l := &Lookup{syncer: s, name: name, find: find, answers: newCache[*answer](cacheSize)}
	l.line = deliver.NewLine(s.engine.NewDependency(name, dependency.Lookup), lookupTimeout, deliver.Func(l.ask))
	l.backlog = s.addBacklog(&backlog{name: "lookup=" + name, lookup: l, room: l.line.Pace(true)})
	s.lookups = append(s.lookups, l)
	return l
}

func (s *Syncer) lookup(name string) *Lookup {
	if i := slices.IndexFunc(s.lookups, func(l *Lookup) bool { return l.name == name }); i >= 0 {
		return s.lookups[i]
	}
	return nil
}

// Hash returns what a state lists for a key that its record has used.
func (l *Lookup) Hash(key string) uint32 {
	return uint32(xxhash.Sum64String(l.name + ":" + key)) //nolint:gosec // any bits will do
}

// Forget drops this instance's answer for key.
func (l *Lookup) Forget(key string) { l.answers.Remove(key) }

// question says how a lookup is to be asked.
type question struct {
	// since is how old an answer may be.
	since time.Time
	class deliver.Class
	// paced says that the asker keeps to the lookup's pace by itself.
	paced bool
}

// answer returns the cached answer or the one on its way, or else asks.
func (l *Lookup) answer(ctx context.Context, key string, q question) *answer {
	l.mu.Lock()
	cached, ok := l.answers.Get(key)
	if ok && l.believes(cached, q.since) {
		l.mu.Unlock()
		return cached
	}
	a := &answer{asked: time.Now(), hash: l.Hash(key), found: make(chan string, 1), done: make(chan struct{})}
	a.Parcel = deliver.Parcel{Ctx: ctx, Owner: a, Class: q.class, ID: key}
	if !q.paced && l.line.Room(q.class) == 0 {
		l.mu.Unlock()
		l.line.Refused(q.class)
		a.Done(nil, deliver.ErrNoRoom)
		return a
	}
	l.answers.Add(key, a)
	l.mu.Unlock()
	l.line.Submit(&a.Parcel)
	return a
}

func (l *Lookup) believes(a *answer, since time.Time) bool {
	notice := l.syncer.notice.Load()
	if a.asked.Before(since) || a.asked.Before(notice.Forgotten) || a.asked.Before(notice.ForgottenKeys[a.hash]) {
		return false
	}
	return !queue.Closed(a.done) || time.Now().Before(a.expires)
}

// ask tells the line only whether the service did its job. The value goes to the answer.
func (l *Lookup) ask(ctx context.Context, p *deliver.Parcel) error {
	value, err := l.call(ctx, p.ID)
	p.Owner.(*answer).found <- value //nolint:forcetypeassert // a lookup's line has no other parcels
	return err
}

func (l *Lookup) call(ctx context.Context, key string) (string, error) {
	value, err := l.find(ctx, key)
	switch {
	case errors.Is(err, ErrNotFound):
		return "", retry.Permanent(ErrNotFound)
	case errors.Is(err, flat.ErrDeleted), errors.Is(err, deliver.ErrQueued):
		// These mean something only from Build or a sink, and must not be taken for that when Build passes them on.
		if retry.IsPermanent(err) {
			return "", retry.Permanent(errors.New(err.Error()))
		}
		return "", errors.New(err.Error())
	}
	return value, err
}

// Check implements deliver.Owner.
func (a *answer) Check() error { return a.Ctx.Err() }

// Done implements deliver.Owner.
func (a *answer) Done(_ *deliver.Parcel, err error) {
	lasts := failedFor
	switch {
	case err == nil:
		a.value, lasts = <-a.found, foundFor
	case errors.Is(err, ErrNotFound):
		lasts = missingFor
	case retry.IsPermanent(err):
		lasts = foundFor
	case deliver.Judge(err) == reconcile.Untried:
		lasts = 0
	}
	a.err, a.expires = err, time.Now().Add(lasts)
	close(a.done)
}

// Lookup returns the value of key. If there is none the record waits, or, if it is optional, goes without for now.
func (b *Builder) Lookup(l *Lookup, key string, optional bool) (string, error) {
	if len(key) > maxID {
		return "", impossible(optional, fmt.Errorf("the key for %s is longer than %d bytes", l.name, maxID))
	}
	a, err := b.world.answer(l, key)
	if err != nil {
		return "", b.Fail(err)
	}
	if !slices.Contains(b.inputs.Lookups, a.hash) {
		b.inputs.Lookups = append(b.inputs.Lookups, a.hash)
		b.inputs.Answers = 31*b.inputs.Answers + xxhash.Sum64String(a.value)
	}
	need := reconcile.Need{Kind: l.name, ID: key, Lookup: true, Missing: true, Optional: optional}
	switch {
	case a.err == nil:
		return a.value, nil
	case errors.Is(a.err, ErrNotFound):
		return "", b.lacks(need)
	case retry.IsPermanent(a.err):
		need.Never, need.Optional = true, true
		b.need(need)
		return "", impossible(optional, a.err)
	}
	return "", b.Fail(l.blocks(a.err))
}

// blocks returns the error of a build that has no answer.
func (l *Lookup) blocks(err error) error {
	return &blockedError{
		cause: reconcile.Cause{Kind: reconcile.LookupFails, Name: l.name},
		tried: deliver.Judge(err) == reconcile.Failed, err: fmt.Errorf("%s: %w", l.name, err),
	}
}

// impossible is not sticky as other errors are, so that Build can say which field is at fault.
func impossible(optional bool, err error) error {
	if optional {
		return nil
	}
	return retry.Permanent(err)
}
