package voting

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/lfx"
)

const (
	// inviteConcurrency counts the jobs that wait for a turn, or for the fate of an earlier send, as well.
	inviteConcurrency = 64
	// inviteTimeout leaves a try the time to find out what became of one send, and to make another.
	inviteTimeout = 3 * time.Minute
)

// guest is the job of inviting a response's voter. It holds no personal data: each try reads the source.
type guest struct {
	VoteID string `json:"vote_id"`
	// Incarnation tells a response that was deleted and restored from a repeat of its first creation.
	Incarnation uint64 `json:"incarnation"`
}

// id is the vote's ID, unless that is too long for an event or the response was restored.
func (g guest) id() string {
	id := g.VoteID
	if len(id) > 128 {
		id = fmt.Sprintf("%.64s#%x", id, sha256.Sum256([]byte(id)))
	}
	if g.Incarnation != 0 {
		id += fmt.Sprint("@", g.Incarnation)
	}
	return id
}

// addressee is what it takes to find an invite that may have been mailed.
type addressee struct {
	Email  string `json:"email"`
	PollID string `json:"poll_id"`
}

type inviter struct {
	buckets buckets
	auth    lfx.Auth
	invites lfx.Invites
	baseURL string
	// turns keeps this instance's part of the invite service's queue short.
	turns *semaphore.Weighted
}

// InviteGuests declares the inbox "invite", which asks each new voter without an LFID to make one, with a link
// back to the poll under baseURL. Set the returned function as Options.OnResponse.
func InviteGuests(e *ratchet.Engine, conn *nats.Conn, baseURL string) func(*ratchet.Builder, Response) error {
	return inviteGuests(e, lfx.Invites{Conn: conn}, baseURL)
}

func inviteGuests(e *ratchet.Engine, invites lfx.Invites, baseURL string) func(*ratchet.Builder, Response) error {
	v := &inviter{
		buckets: buckets{e, invites.Conn}, auth: lfx.Auth{Conn: invites.Conn}, invites: invites,
		baseURL: strings.TrimRight(baseURL, "/"), turns: semaphore.NewWeighted(lfx.MaxQueuedInvites),
	}
	guests := inbox.New(e, inbox.Config[guest]{
		Name:        "invite",
		ID:          guest.id,
		Order:       func(g guest) (string, int64) { return g.VoteID, 0 },
		Handle:      v.invite,
		Concurrency: inviteConcurrency,
		Timeout:     inviteTimeout,
	})
	return func(b *ratchet.Builder, r Response) error {
		if !b.Created() || !r.needsInvite() {
			return nil
		}
		return guests.Send(b, guest{r.ID, b.Incarnation()})
	}
}

func (r *Response) needsInvite() bool {
	return strings.TrimSpace(r.Username) == "" && strings.TrimSpace(r.Email) != "" && !r.VoterRemoved
}

func (v *inviter) invite(ctx context.Context, run *inbox.Run, g guest) error {
	// The turn comes before the steps, so that a crash leaves few sends in doubt.
	t := &inviteTry{inviter: v, voteID: g.VoteID}
	if err := t.takeTurn(ctx); err != nil {
		return err
	}
	defer t.endTurn()

	// The address is kept, so that a mail that may be out can be found whatever becomes of the response.
	first, err := inbox.Step(run, "check", func() (addressee, error) {
		invite, err := t.wanted()
		return addresseeOf(invite), err
	})
	if err != nil || first.Email == "" {
		return err
	}
	uid, err := inbox.Step(run, "send", func() (string, error) {
		if run.MayHaveRun() {
			if uid, err := t.findEarlier(ctx, first); uid != "" || err != nil {
				return uid, err
			}
		}
		return t.send(ctx)
	})
	if err != nil || uid == "" {
		return err
	}
	return run.Do("mark", func() error { return v.buckets.markInvited(ctx, g.VoteID, uid) })
}

func addresseeOf(invite lfx.Invite) addressee {
	return addressee{invite.Recipient.Email, invite.Resource.UID}
}

// inviteFor returns the invite that a response calls for now, or the zero Invite.
func (v *inviter) inviteFor(ctx context.Context, voteID string) (none lfx.Invite, _ error) {
	if invited, err := v.buckets.invited(ctx, voteID); invited || err != nil {
		return none, err
	}
	var r Response
	if live, err := readSource(ctx, v.buckets, responseType, responsePrefix, voteID, &r); !live || !r.needsInvite() {
		return none, err
	}
	if r.ID != voteID || lfx.CheckID("poll_id", r.PollID) != nil {
		return none, errMalformed(responseType)
	}
	var poll Poll
	if live, err := readSource(ctx, v.buckets, pollType, pollPrefix, r.PollID, &poll); !live || poll.Status == "ended" {
		return none, err
	}
	email := strings.TrimSpace(r.Email)
	if known, err := v.auth.HasLFID(ctx, email); known || err != nil {
		return none, err
	}
	return lfx.Invite{
		Recipient: lfx.InviteRecipient{Email: email, Name: strings.TrimSpace(r.DisplayName)},
		Resource:  lfx.InviteResource{UID: r.PollID, Name: strings.TrimSpace(poll.Name), Type: pollType.Name},
		Role:      "Voter", ReturnURL: v.baseURL + "/votes/" + url.PathEscape(r.PollID), ExpirationDays: 30,
	}, nil
}
