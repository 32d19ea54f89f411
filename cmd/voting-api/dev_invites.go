package main

import (
	"strings"

	"github.com/ratchet/ratchet/lfx"
	"github.com/ratchet/ratchet/lfx/lfxtest"
)

// startInvites turns invites on against stand-ins, whose every guest accepts at once. Nothing is mailed.
func (box *sandbox) startInvites() (stop func(), _ error) {
	invites, err := lfxtest.StartInvites(box.neighbour)
	if err != nil {
		return nil, err
	}
	itx, err := lfxtest.NewITX()
	if err != nil {
		return nil, err
	}
	box.settings.Invites, box.settings.Environment, box.settings.ITXConfig = true, "dev", itx.Config()

	invites.Watch(func(invite lfx.Invite) {
		box.screen.row("invite", invite.Recipient.Email, "sent", "role="+invite.Role, "link="+printable(invite.ReturnURL))
		username, _, _ := strings.Cut(invite.Recipient.Email, "@")
		box.screen.row("invite", invite.Recipient.Email, "accepted", "username="+printable(username))
		_ = invites.Accept(invite, username) // fails only when dev is stopping
	})
	itx.Watch(func(a lfxtest.Acceptance) { box.screen.row("itx", a.Email, "now belongs to", printable(a.Username)) })
	return itx.Close, nil
}
