package main

import (
	"strings"

	"github.com/ratchet/ratchet/lfx"
	"github.com/ratchet/ratchet/lfx/lfxtest"
)

// startInvites starts stand-ins for invites, whose every guest accepts at once. Nothing is mailed.
func (box *sandbox) startInvites() error {
	invites, err := lfxtest.StartInvites(box.JetStream.Conn())
	if err != nil {
		return err
	}
	itx, err := lfxtest.NewITX()
	if err != nil {
		return err
	}
	box.Defer(itx.Close)
	box.itx = itx.Config()

	invites.Watch(func(invite lfx.Invite) {
		box.screen.row("invite", invite.Recipient.Email, "sent", "role="+invite.Role, "link="+printable(invite.ReturnURL))
		username, _, _ := strings.Cut(invite.Recipient.Email, "@")
		box.screen.row("invite", invite.Recipient.Email, "accepted", "username="+printable(username))
		_ = invites.Accept(invite, username) // fails only when dev is stopping
	})
	itx.Watch(func(a lfxtest.Acceptance) { box.screen.row("itx", a.Email, "now belongs to", printable(a.Username)) })
	return nil
}
