package lfx

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// inviteFate is what became of a send. The invite service takes a send from its queue, stores the invite,
// tries the mail, and deletes the invite if that fails.
type inviteFate int

const (
	unknown   inviteFate = iota // not listed, but it may be in the queue
	mailing                     // listed, but it may yet be deleted
	mailed                      // listed for longer than the service spends on a send
	notMailed                   // not listed, and past the queue
)

// inviteWatch finds the fate of a send that has no reply, from the service's list of an address's invites.
type inviteWatch struct {
	conn               *nats.Conn
	mailTime           time.Duration
	email, resourceUID string

	began, lastProbe time.Time
	firstListed      map[string]time.Time // by UID
	pastQueue        atomic.Bool
}

func (w *inviteWatch) interval() time.Duration { return w.mailTime / 10 }

// sendLimit is when the service gives up on a send, whatever it is doing.
func (w *inviteWatch) sendLimit() time.Duration { return 3 * w.mailTime }

func (w *inviteWatch) look(ctx context.Context) (_ inviteFate, uid string, _ error) {
	// Both are read before the list, which may be old by the time that it arrives.
	asked, pastQueue := time.Now(), w.pastQueue.Load()
	invites, err := w.list(ctx)
	if err != nil {
		return unknown, "", err
	}
	for _, invite := range invites {
		if asked.Sub(w.listedSince(invite)) > w.sendLimit() {
			return mailed, invite.UID, nil
		}
	}
	switch {
	case len(invites) > 0:
		return mailing, "", nil
	case pastQueue:
		return notMailed, "", nil
	case time.Since(w.began) > w.sendLimit()+MaxQueuedInvites*w.mailTime && time.Since(w.lastProbe) > w.mailTime:
		w.lastProbe = time.Now()
		go w.probe(ctx)
	}
	return unknown, "", nil
}

// listedSince goes by our own clock where the service's is missing or ahead.
func (w *inviteWatch) listedSince(invite Invite) time.Time {
	first, seen := w.firstListed[invite.UID]
	if !seen {
		first = time.Now()
		w.firstListed[invite.UID] = first
	}
	if !invite.CreatedAt.IsZero() && invite.CreatedAt.Before(first) {
		return invite.CreatedAt
	}
	return first
}

// probe joins the queue with an empty request, which the service refuses. Its answer proves that all earlier
// sends are over. Time alone cannot: other instances and services share the queue.
func (w *inviteWatch) probe(ctx context.Context) {
	if _, err := ask(ctx, w.conn, SubjectSendInvite, nil); err == nil {
		w.pastQueue.Store(true)
	}
}

func (w *inviteWatch) unlisted(ctx context.Context) bool {
	invites, err := w.list(ctx)
	return err == nil && len(invites) == 0
}

func (w *inviteWatch) list(ctx context.Context) ([]Invite, error) {
	request, err := json.Marshal(struct {
		Email string `json:"email"`
	}{w.email})
	if err != nil {
		return nil, err
	}
	data, err := lookUp(ctx, w.conn, SubjectInvitesByEmail, request)
	if err != nil {
		return nil, err
	}
	var invites []Invite
	if json.Unmarshal(data, &invites) != nil {
		return nil, errors.New("the invite service could not list the invites of the address")
	}
	return slices.DeleteFunc(invites, func(invite Invite) bool { return invite.Resource.UID != w.resourceUID }), nil
}
