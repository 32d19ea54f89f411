package lfx

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// The invite service's subjects.
const (
	SubjectSendInvite     = "lfx.invite-service.send_invite"
	SubjectInvitesByEmail = "lfx.invite-service.get_invites_by_email"
	SubjectInviteAccepted = "lfx.invite-service.invite_accepted"
)

// sendPatience is longer than a lookup's, because the invite service mails before it replies.
const sendPatience = 10 * time.Second

// ErrInviteRefused means that the invite service will never accept this invite.
var ErrInviteRefused = errors.New("the invite service refused the invite")

// Invite is a request to the invite service, the record that it keeps, and the event that it publishes when
// the invite is accepted. UID and AcceptedBy are the service's to set.
type Invite struct {
	UID            string          `json:"uid,omitempty"`
	Recipient      InviteRecipient `json:"recipient"`
	Resource       InviteResource  `json:"resource"`
	Role           string          `json:"role"`
	ReturnURL      string          `json:"return_url"`
	ExpirationDays int             `json:"expiration_days"`
	AcceptedBy     string          `json:"accepted_by,omitempty"`
}

// InviteRecipient is who is invited.
type InviteRecipient struct {
	Email string `json:"email"`
	Name  string `json:"name"`
}

// InviteResource is what someone is invited to.
type InviteResource struct {
	UID  string `json:"uid"`
	Name string `json:"name"`
	Type string `json:"type"`
}

// Invites is a client of the invite service.
type Invites struct{ Conn *nats.Conn }

// Send mails an invite and returns its UID. Every call mails the person, and after any error but
// ErrInviteRefused the mail may be out: call Find before sending again.
func (c Invites) Send(ctx context.Context, invite Invite) (string, error) {
	request, err := json.Marshal(invite)
	if err != nil {
		return "", err
	}
	data, err := ask(ctx, c.Conn, SubjectSendInvite, request, sendPatience)
	if err != nil {
		return "", err
	}
	var reply struct {
		serviceError
		UID string `json:"uid"`
	}
	if json.Unmarshal(data, &reply) != nil {
		return "", errors.New("the invite service's reply is unreadable")
	}
	switch reply.Error {
	case "malformed_request", "invalid_request":
		return "", fmt.Errorf("%w: %s", ErrInviteRefused, reply.Error)
	case "email_dispatch_failed", "internal_error":
		return "", fmt.Errorf("the invite service failed: %s", reply.Error)
	case "":
		if reply.UID != "" {
			return reply.UID, nil
		}
	}
	return "", errors.New("the invite service did not confirm the invite")
}

// Find returns the UID of an invite to this address for this resource, or "" if there is none.
func (c Invites) Find(ctx context.Context, email, resourceUID string) (string, error) {
	request, err := json.Marshal(struct {
		Email string `json:"email"`
	}{email})
	if err != nil {
		return "", err
	}
	data, err := ask(ctx, c.Conn, SubjectInvitesByEmail, request, lookupPatience)
	if err != nil {
		return "", err
	}
	var invites []Invite
	if json.Unmarshal(data, &invites) != nil {
		return "", errors.New("the invite service could not list the invites of the address")
	}
	for _, invite := range invites {
		if invite.Resource.UID == resourceUID {
			return invite.UID, nil
		}
	}
	return "", nil
}
