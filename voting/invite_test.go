package voting_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/lfx"
	"github.com/ratchet/ratchet/lfx/lfxtest"
	"github.com/ratchet/ratchet/ratchettest"
	"github.com/ratchet/ratchet/voting"
)

const (
	sentMarker = "v1_vote_response_lfid_invite_sent."
	mailTime   = 500 * time.Millisecond // for the real service's 10 s
)

// inviting is a platform with invites on.
type inviting struct {
	*platform
	*lfxtest.Invites
	server *ratchettest.Server
	engine *ratchet.Engine
}

func newInviting(t *testing.T) *inviting {
	t.Parallel()
	server := ratchettest.NewServer(t)
	p := &inviting{platform: &platform{t: t, js: server.Connect()}, server: server}
	var err error
	p.Platform, err = lfxtest.Start(t.Context(), p.js)
	must(t, err)
	must(t, p.Mapper.Map(t.Context(), "project", "P", projectUID))
	p.Invites, err = lfxtest.StartInvites(p.js.Conn())
	must(t, err)
	t.Cleanup(func() {
		if strings.Contains(p.logs(), "@example.org") {
			t.Errorf("an address is in the log:\n%s", p.logs())
		}
	})
	return p
}

// launch starts an instance, and returns what kills it.
func (p *inviting) launch(itxConfig lfx.ITXConfig) (kill func()) {
	proxy := p.server.Proxy()
	js := proxy.Connect()
	itx, err := lfx.NewITX(itxConfig)
	must(p.t, err)
	p.engine, err = ratchet.New(js, ratchet.Config{
		Name: "voting", Bucket: "v1-objects", Markers: "v1-mappings", Lease: 2 * time.Second, Logger: slog.New(slog.NewTextHandler(p, nil)),
	})
	must(p.t, err)
	voting.ForwardAcceptances(p.engine, itx)
	voting.Sync(p.engine, lfx.New(p.engine, js.Conn(), lfx.Options{}), voting.Options{
		OnResponse: voting.InviteGuestsThrough(p.engine, lfx.Invites{Conn: js.Conn(), MailTime: mailTime}, "https://app.example.org/"),
	})
	stop := ratchettest.Run(p.t, p.engine.Run)
	ratchettest.Eventually(p.t, p.engine.Ready)
	return func() {
		proxy.Cut()
		stop()
	}
}

func (p *inviting) guest(id, pollID, fields string) {
	p.t.Helper()
	p.response(id, pollID, fmt.Sprintf(`"user_email":" %s@example.org ","user_name":"A Guest",%s`, id, fields))
}

// job waits until a response's first invite job is in this state.
func (p *inviting) job(id, state string) {
	p.t.Helper()
	types := core.Of(p.engine).Types()
	explain := types[slices.IndexFunc(types, func(t core.Type) bool { return t.Name == "invite" })].Explain
	ratchettest.Eventually(p.t, func() error {
		got, err := explain(p.t.Context(), id)
		if err == nil && got.State != state {
			err = fmt.Errorf("the job of %s is %v, want %q", id, got, state)
		}
		return err
	})
}

func (p *inviting) invitedOnce(id string) lfx.Invite {
	p.t.Helper()
	ratchettest.Until(p.t, id+" is mailed", func() bool { return len(p.Mailed(id+"@example.org")) > 0 })
	p.marked(sentMarker+id, p.Mailed(id + "@example.org")[0].UID)
	mailed := p.Mailed(id + "@example.org")
	if len(mailed) != 1 {
		p.t.Errorf("%s was mailed %d times", id, len(mailed))
	}
	return mailed[0]
}

func (p *inviting) spared(state string, ids ...string) {
	p.t.Helper()
	for _, id := range ids {
		p.marked("vote_response:"+id, "1")
		if p.job(id, state); len(p.Mailed(id+"@example.org")) > 0 {
			p.t.Errorf("%s was mailed", id)
		}
	}
}

func TestWhoIsInvited(t *testing.T) {
	p := newInviting(t)
	p.Register("known@example.org", "known")
	for key, value := range map[string]string{sentMarker + "pending": "pending", sentMarker + "blank": "", "vote_response.old": "1"} {
		_, err := p.Mappings.PutString(t.Context(), key, value)
		must(t, err)
	}
	p.launch(lfx.ITXConfig{})
	p.launch(lfx.ITXConfig{})
	p.poll("p=1", `"name":"Board",`)
	p.poll("closed", `"status":"ended",`)
	longest := strings.Repeat("a.", 99) + "aa"
	for id, fields := range map[string]string{
		"New": "", longest: "", "known": "", "pending": "", "blank": "", "old": "",
		"member": `"username":"m",`, "removed": `"voter_removed":"true",`,
	} {
		p.guest(id, "p=1", fields)
	}
	p.guest("late", "closed", "")
	p.response("nomail", "p=1", "")
	p.response("refused", "p=1", `"user_email":"no address",`)

	got := p.invitedOnce("New")
	if want := (lfx.Invite{
		UID: got.UID, CreatedAt: got.CreatedAt, Recipient: lfx.InviteRecipient{Email: "New@example.org", Name: "A Guest"},
		Resource: lfx.InviteResource{UID: "p=1", Name: "Board", Type: "vote"},
		Role:     "Voter", ReturnURL: "https://app.example.org/votes/p=1", ExpirationDays: 30,
	}); got != want {
		t.Errorf("the invite is %+v, want %+v", got, want)
	}
	p.invitedOnce(longest)
	p.spared("done", "known", "pending", "blank", "late")
	p.spared("", "old", "member", "removed", "nomail")
	p.spared("dead", "refused")
	p.logged("dead letter", "key=invite:refused", "invalid_request")
	if sends := p.Send.Requests(); sends != 3 {
		t.Errorf("there were %d sends, want 3", sends)
	}
}

func TestEachTryChecksTheConditionsAgain(t *testing.T) {
	p := newInviting(t)
	p.Send.Fail()
	p.launch(lfx.ITXConfig{})
	p.poll("p", "")
	p.poll("ending", "")
	p.guest("late", "ending", "")
	for _, id := range []string{"stays", "joined", "removed", "marked", "known", "deleted", "mended"} {
		p.guest(id, "p", "")
		p.logged("key=invite:"+id, "email_dispatch_failed")
	}
	p.logged("key=invite:late", "email_dispatch_failed")
	p.poll("ending", `"status":"ended",`)
	p.guest("joined", "p", `"username":"j",`)
	p.guest("removed", "p", `"voter_removed":true,`)
	p.guest("mended", "p", `"voter_removed":"perhaps",`)
	p.Register("known@example.org", "k")
	_, err := p.Mappings.PutString(t.Context(), sentMarker+"marked", "pending")
	must(t, err)
	must(t, p.Source.Delete(t.Context(), "itx-poll-vote.deleted"))
	// Once each has met its change, no try that began before that is left.
	for _, id := range []string{"late", "joined", "removed", "marked", "known", "deleted"} {
		p.job(id, "done")
	}
	p.logged("key=invite:mended", "malformed")
	must(t, p.Send.Up())

	p.invitedOnce("stays")
	p.spared("done", "late", "joined", "removed", "marked", "known")
	p.guest("mended", "p", "")
	p.invitedOnce("mended")
	p.marked("vote_response:deleted", "!del")
	p.guest("deleted", "p", "")
	p.invitedOnce("deleted")
}

func TestAGuestIsInvitedWhenItsPollIsRestored(t *testing.T) {
	p := newInviting(t)
	p.Auth.Fail()
	p.launch(lfx.ITXConfig{})
	p.poll("p", "")
	p.guest("g", "p", "")
	p.marked("vote_response:g", "1")
	must(t, p.Source.Delete(t.Context(), "itx-poll.p"))
	p.marked("vote_response:g", "!del")
	p.job("g", "done")
	must(t, p.Auth.Up())
	p.poll("p", "")
	p.invitedOnce("g")
}

func TestALostReplyMailsNobodyTwice(t *testing.T) {
	p := newInviting(t)
	p.Send.Silence()
	p.launch(lfx.ITXConfig{})
	p.poll("p", "")
	p.guest("g", "p", "")
	p.invitedOnce("g")
}

func TestACrashDuringASendMailsNobodyTwice(t *testing.T) {
	p := newInviting(t)
	p.Send.Silence()
	p.List.Fail()
	kill := p.launch(lfx.ITXConfig{})
	p.poll("p", "")
	p.guest("g", "p", "")
	p.guest("gone", "p", "")
	p.marked("vote_response:gone", "1")
	ratchettest.Until(t, "both are mailed", func() bool { return len(p.Mailed("g@example.org"))+len(p.Mailed("gone@example.org")) == 2 })
	kill()
	must(t, p.Source.Delete(t.Context(), "itx-poll-vote.gone"))
	must(t, p.Send.Up())
	p.launch(lfx.ITXConfig{})
	p.logged("key=invite:g ", "could not list")
	must(t, p.List.Up())
	p.invitedOnce("g")
	p.invitedOnce("gone") // so a restore would not mail again
}

func TestAnAcceptanceWaitsForITX(t *testing.T) {
	p := newInviting(t)
	itx, err := lfxtest.NewITX()
	must(t, err)
	t.Cleanup(itx.Close)
	kill := p.launch(lfx.ITXConfig{})
	invite := lfx.Invite{UID: "i1", Recipient: lfx.InviteRecipient{Email: "g@example.org"}, Resource: lfx.InviteResource{Type: "meeting"}}
	must(t, p.Accept(invite, "g"))
	must(t, p.Accept(invite, "g"))
	for event, reason := range map[string]string{
		`{`: "not valid JSON", `{"accepted_by":"g"}`: "recipient.email is missing", `{"recipient":{"email":"g@example.org"}}`: "accepted_by is missing",
	} {
		must(t, p.js.Conn().Publish(lfx.SubjectInviteAccepted, []byte(event)))
		p.logged("dead letter", reason)
	}
	p.logged("key=invite_accepted:i1.", "set ITX_BASE_URL")
	kill()

	itx.Answer(http.StatusServiceUnavailable)
	p.launch(itx.Config())
	p.logged("key=invite_accepted:i1.", "status 503")
	itx.Revoke(time.Hour)
	itx.Answer(http.StatusOK)
	ratchettest.Until(t, "ITX is told", func() bool { return len(itx.Accepted()) > 0 })
	if got, want := itx.Accepted(), []lfxtest.Acceptance{{Email: "g@example.org", Username: "g"}}; !slices.Equal(got, want) {
		t.Errorf("ITX was told %v, want %v", got, want)
	}
}
