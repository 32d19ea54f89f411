package lfx

import "time"

// The invite service's subjects.
const (
	SubjectSendInvite     = "lfx.invite-service.send_invite"
	SubjectInvitesByEmail = "lfx.invite-service.get_invites_by_email"
	SubjectInviteAccepted = "lfx.invite-service.invite_accepted"
)

// Invite is a request to the invite service, the record that it keeps, and the event that it publishes when
// the invite is accepted. UID, CreatedAt and AcceptedBy are the service's to set.
type Invite struct {
	UID            string          `json:"uid,omitempty"`
	Recipient      InviteRecipient `json:"recipient"`
	Resource       InviteResource  `json:"resource"`
	Role           string          `json:"role"`
	ReturnURL      string          `json:"return_url"`
	ExpirationDays int             `json:"expiration_days"`
	CreatedAt      time.Time       `json:"created_at,omitzero"`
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
