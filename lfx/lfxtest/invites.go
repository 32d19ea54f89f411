package lfxtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/lfx"
)

const mailFailure = `{"error":"email_dispatch_failed"}`

// Invites stands in for the auth service and the invite service. Like the real one, that takes one send at a time,
// however long its caller has been gone, lists an invite before it is mailed, and deletes it if the mail fails.
type Invites struct {
	// Auth finds usernames, Send mails invites, and List finds the invites of an address.
	Auth, Send, List *Service

	conn      *nats.Conn
	mu        sync.Mutex
	usernames map[string]string
	stored    int          // counts the deleted invites too
	mailing   []lfx.Invite // listed, and not mailed yet
	mailed    []lfx.Invite
	mailer    mood
	watch     func(lfx.Invite)
}

// StartInvites starts the services, which stop when conn closes. No address has an LFID until Register or Accept.
func StartInvites(conn *nats.Conn) (*Invites, error) {
	v := &Invites{conn: conn, usernames: map[string]string{}, watch: func(lfx.Invite) {}}
	v.Auth = NewService(conn, lfx.SubjectEmailToUsername, []byte(`{"success":false,"error":"auth_service_unavailable"}`), v.username)
	v.Send = NewService(conn, lfx.SubjectSendInvite, []byte(mailFailure), v.send)
	v.List = NewService(conn, lfx.SubjectInvitesByEmail, []byte(`{"error":"internal_error"}`), v.list)
	return v, cmp.Or(v.Auth.Up(), v.Send.Up(), v.List.Up())
}

// MailerDown makes each mail fail after this long. The real service gives a silent mailer 10 s.
func (v *Invites) MailerDown(after time.Duration) { v.setMailer(mood{failing: true, delay: after}) }

// MailerUp makes each mail go out, after this long.
func (v *Invites) MailerUp(after time.Duration) { v.setMailer(mood{delay: after}) }

func (v *Invites) setMailer(mailer mood) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.mailer = mailer
}

// Register gives an address an LFID.
func (v *Invites) Register(email, username string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.usernames[strings.ToLower(email)] = username
}

// Accept registers the invite's recipient, and publishes the acceptance.
func (v *Invites) Accept(invite lfx.Invite, username string) error {
	v.Register(invite.Recipient.Email, username)
	invite.AcceptedBy = username
	event, err := json.Marshal(invite)
	if err != nil {
		return err
	}
	return cmp.Or(v.conn.Publish(lfx.SubjectInviteAccepted, event), v.conn.Flush())
}

// Watch has f called with each invite that is mailed from now on.
func (v *Invites) Watch(f func(lfx.Invite)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.watch = f
}

// Mailed returns the invites that went to an address, in order.
func (v *Invites) Mailed(email string) []lfx.Invite {
	v.mu.Lock()
	defer v.mu.Unlock()
	return addressedTo(email, v.mailed)
}

func addressedTo(email string, invites []lfx.Invite) []lfx.Invite {
	return slices.DeleteFunc(append([]lfx.Invite{}, invites...), func(invite lfx.Invite) bool {
		return !strings.EqualFold(invite.Recipient.Email, email)
	})
}

func (v *Invites) username(request *nats.Msg) []byte {
	v.mu.Lock()
	defer v.mu.Unlock()
	return []byte(cmp.Or(v.usernames[strings.ToLower(string(request.Data))], `{"success":false,"error":"user not found"}`))
}

func (v *Invites) send(request *nats.Msg) []byte {
	var invite lfx.Invite
	if json.Unmarshal(request.Data, &invite) != nil {
		return []byte(`{"error":"malformed_request"}`)
	}
	if !strings.Contains(invite.Recipient.Email, "@") || invite.Role == "" {
		return []byte(`{"error":"invalid_request"}`)
	}
	mailer := v.store(&invite)
	time.Sleep(mailer.delay)

	v.mu.Lock()
	v.mailing = slices.DeleteFunc(v.mailing, func(other lfx.Invite) bool { return other.UID == invite.UID })
	if !mailer.failing {
		v.mailed = append(v.mailed, invite)
	}
	watch := v.watch
	v.mu.Unlock()
	if mailer.failing {
		return []byte(mailFailure)
	}
	watch(invite)
	return fmt.Appendf(nil, `{"uid":%q}`, invite.UID)
}

// store lists a new invite, and returns how its mail will go.
func (v *Invites) store(invite *lfx.Invite) (mailer mood) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.stored++
	invite.UID, invite.CreatedAt = fmt.Sprint("invite-", v.stored), time.Now()
	v.mailing = append(v.mailing, *invite)
	return v.mailer
}

func (v *Invites) list(request *nats.Msg) []byte {
	var query lfx.InviteRecipient
	if json.Unmarshal(request.Data, &query) != nil {
		return []byte(`{"error":"malformed_request"}`)
	}
	if query.Email == "" {
		return []byte(`{"error":"invalid_request"}`)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	reply, err := json.Marshal(addressedTo(query.Email, slices.Concat(v.mailed, v.mailing)))
	if err != nil {
		return nil
	}
	return reply
}
