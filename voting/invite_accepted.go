package voting

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/lfx"
)

// acceptance is what we need of an invite_accepted event.
type acceptance struct {
	UID       string `json:"uid" ratchet:"lenient"`
	Username  string `json:"accepted_by"`
	Recipient struct {
		Email string `json:"email"`
	} `json:"recipient"`
}

// ForwardAcceptances declares the inbox "invite_accepted", which tells ITX of every invite that is accepted,
// whatever it was for. While itx lacks settings, the events wait.
func ForwardAcceptances(e *ratchet.Engine, itx *lfx.ITX) {
	inbox.New(e, inbox.Config[acceptance]{
		Name: "invite_accepted", ID: acceptance.id, Decode: decodeAcceptance, Concurrency: 8,
		Handle: func(ctx context.Context, run *inbox.Run, a acceptance) error {
			return run.Do("tell ITX", func() error {
				if err := itx.Configured(); err != nil {
					return inbox.Later(15*time.Second, err)
				}
				return itx.InviteAccepted(ctx, a.Recipient.Email, a.Username)
			})
		},
	}).Subscribe(lfx.SubjectInviteAccepted, "voting-service-invite-accepted")
}

func decodeAcceptance(data []byte, a *acceptance) error {
	err := ratchet.Decode(data, a)
	a.Recipient.Email, a.Username = strings.TrimSpace(a.Recipient.Email), strings.TrimSpace(a.Username)
	switch {
	case err != nil:
		return err
	case a.Recipient.Email == "":
		return errors.New("recipient.email is missing")
	case a.Username == "":
		return errors.New("accepted_by is missing")
	}
	return nil
}

// id makes two events the same only if they also say the same.
func (a acceptance) id() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", a.UID, a.Recipient.Email, a.Username))
	return strings.TrimPrefix(fmt.Sprintf("%.36s.%x", a.UID, sum[:8]), ".")
}
