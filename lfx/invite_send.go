package lfx

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// MaxQueuedInvites is how many sends a caller may have waiting at the invite service, which takes one at a time.
// [Invites] allows for that many ahead of each.
const MaxQueuedInvites = 3

var (
	// ErrInviteRefused means that the invite service will never accept this invite.
	ErrInviteRefused = errors.New("the invite service refused the invite")
	// ErrNotMailed means that a send is over and no mail went out, so it is safe to send again.
	ErrNotMailed = errors.New("the invite was not mailed")

	errUnconfirmed = errors.New("the invite service did not confirm the invite")
)

// Invites is a client of the invite service.
type Invites struct {
	Conn *nats.Conn
	// MailTime is how long the service tries to mail one invite, and all waits follow from it. The default is
	// the real service's 10 s.
	MailTime time.Duration
}

// Send mails an invite and returns its UID. It waits until it knows what became of the invite, however late
// the reply is, or until ctx ends. Meanwhile it calls dequeued whenever it sees that the service has got to it.
//
// After any error but [ErrInviteRefused] and [ErrNotMailed] the mail may be out: call Find before sending again.
func (c Invites) Send(ctx context.Context, invite Invite, dequeued func()) (string, error) {
	request, err := json.Marshal(invite)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	replies := make(chan sendOutcome, 1)
	go func() {
		uid, err := readSendReply(ask(ctx, c.Conn, SubjectSendInvite, request))
		replies <- sendOutcome{uid, err}
	}()

	watch := c.watch(invite.Recipient.Email, invite.Resource.UID)
	for looks := time.Tick(watch.interval()); ; {
		select {
		case reply := <-replies:
			// The service has done with this send, so the list can tell whether it got as far as the mail.
			if errors.Is(reply.err, errUnconfirmed) && watch.unlisted(ctx) {
				return "", fmt.Errorf("%w: %w", ErrNotMailed, reply.err)
			}
			return reply.uid, reply.err
		case <-looks:
		}
		// A look that fails decides nothing, and the reply may still come.
		switch fate, uid, _ := watch.look(ctx); fate {
		case mailed:
			return uid, nil
		case notMailed:
			return "", fmt.Errorf("%w: the invite service neither answered nor lists it", ErrNotMailed)
		case mailing:
			dequeued()
		case unknown:
		}
	}
}

type sendOutcome struct {
	uid string
	err error
}

func readSendReply(data []byte, err error) (string, error) {
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, errNotConnected) {
		return "", fmt.Errorf("%w: %w", ErrNotMailed, err)
	}
	if err != nil {
		return "", err
	}
	var reply struct {
		serviceError
		UID string `json:"uid"`
	}
	if json.Unmarshal(data, &reply) != nil {
		return "", errUnconfirmed
	}
	switch reply.Error {
	case "malformed_request", "invalid_request":
		return "", fmt.Errorf("%w: %s", ErrInviteRefused, reply.Error)
	case "email_dispatch_failed":
		return "", fmt.Errorf("%w: %s", ErrNotMailed, reply.Error)
	case "internal_error":
		return "", fmt.Errorf("%w: %s", errUnconfirmed, reply.Error)
	case "":
		if reply.UID != "" {
			return reply.UID, nil
		}
	}
	return "", errUnconfirmed
}

// Find returns the UID of a mailed invite to this address for this resource. It returns "" only once no send
// that was made before the call can still be mailed, which takes a minute or more.
func (c Invites) Find(ctx context.Context, email, resourceUID string) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watch := c.watch(email, resourceUID)
	for looks := time.Tick(watch.interval()); ; <-looks {
		if fate, uid, err := watch.look(ctx); fate == mailed || fate == notMailed || err != nil {
			return uid, err
		}
	}
}

func (c Invites) watch(email, resourceUID string) *inviteWatch {
	return &inviteWatch{
		conn: c.Conn, mailTime: cmp.Or(c.MailTime, 10*time.Second), email: email, resourceUID: resourceUID,
		began: time.Now(), firstListed: map[string]time.Time{},
	}
}
