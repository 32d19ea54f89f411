package voting

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/lfx"
)

// inviteTry is one call of the handler.
type inviteTry struct {
	*inviter
	voteID string
	// wanted is inviteFor, once in each turn. It is no step, because every send needs today's answer.
	wanted  func() (lfx.Invite, error)
	release func()
}

func (t *inviteTry) takeTurn(ctx context.Context) error {
	if err := t.turns.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("the auth service or the invite service is behind with other invites: %w", err)
	}
	t.release = sync.OnceFunc(func() { t.turns.Release(1) })
	t.wanted = sync.OnceValues(func() (lfx.Invite, error) { return t.inviteFor(ctx, t.voteID) })
	return nil
}

func (t *inviteTry) endTurn() { t.release() }

// findEarlier returns the UID of a mail that an earlier try sent, to the first address or the present one.
// If there is none, the try has a turn again.
func (t *inviteTry) findEarlier(ctx context.Context, first addressee) (string, error) {
	if uid, err := t.find(ctx, first); uid != "" || err != nil {
		return uid, err
	}
	invite, err := t.wanted()
	if present := addresseeOf(invite); err == nil && present.Email != "" && present != first {
		return t.find(ctx, present)
	}
	return "", err
}

// find can take a minute, and lets other invites go meanwhile.
func (t *inviteTry) find(ctx context.Context, to addressee) (string, error) {
	t.endTurn()
	if uid, err := t.invites.Find(ctx, to.Email, to.PollID); uid != "" || err != nil {
		return uid, err
	}
	return "", t.takeTurn(ctx)
}

// send is for when no mail is out. It returns "" if none is wanted any more.
func (t *inviteTry) send(ctx context.Context) (string, error) {
	defer t.endTurn()
	invite, err := t.wanted()
	if err != nil || invite.Recipient.Email == "" {
		return "", inbox.NoEffect(err)
	}
	uid, err := t.invites.Send(ctx, invite, t.endTurn)
	switch {
	case errors.Is(err, lfx.ErrInviteRefused):
		return "", inbox.NoEffect(ratchet.Permanent(err))
	case errors.Is(err, lfx.ErrNotMailed):
		return "", inbox.NoEffect(err)
	}
	return uid, err
}
