package voting_test

import (
	"fmt"
	"testing"

	"github.com/ratchet/ratchet/lfx"
	"github.com/ratchet/ratchet/ratchettest"
)

func (p *inviting) guests(n int) (ids []string) {
	p.poll("p", "")
	for i := range n {
		ids = append(ids, fmt.Sprint("g", i))
		p.guest(ids[i], "p", "")
	}
	return ids
}

// eachInvitedOnce counts when all jobs are done and the service's queue is empty, so that no mail is still to come.
func (p *inviting) eachInvitedOnce(ids []string) {
	p.t.Helper()
	for _, id := range ids {
		p.job(id, "done")
	}
	must(p.t, p.Send.Up())
	_, err := p.js.Conn().RequestWithContext(p.t.Context(), lfx.SubjectSendInvite, nil)
	must(p.t, err)
	for _, id := range ids {
		p.invitedOnce(id)
	}
}

func (p *inviting) sendsBegun(n int) {
	p.t.Helper()
	ratchettest.Until(p.t, fmt.Sprint(n, " sends have begun"), func() bool { return p.Send.Requests() >= n })
}

// othersQueue puts other services' invites in the queue.
func (p *inviting) othersQueue(n int) {
	for range n {
		must(p.t, p.js.Conn().Publish(lfx.SubjectSendInvite, []byte(`{"recipient":{"email":"other@example.org"},"role":"View"}`)))
	}
}

func TestAMailerOutageEndsWithOneMailEach(t *testing.T) {
	for name, repliesLost := range map[string]bool{"with replies": false, "without": true} {
		t.Run(name, func(t *testing.T) {
			p := newInviting(t)
			p.MailerDown(mailTime)
			if repliesLost {
				p.Send.Silence()
			}
			p.launch(lfx.ITXConfig{})
			p.launch(lfx.ITXConfig{})
			ids := p.guests(12)
			p.sendsBegun(6)
			p.MailerUp(0)
			must(t, p.Send.Up())
			p.eachInvitedOnce(ids)
		})
	}
}

func TestASendFarBackInTheQueueIsNotRepeated(t *testing.T) {
	for name, crash := range map[string]bool{"while it waits": false, "after a crash": true} {
		t.Run(name, func(t *testing.T) {
			p := newInviting(t)
			p.MailerUp(mailTime)
			kill := p.launch(lfx.ITXConfig{})
			p.othersQueue(14) // far more than the waits allow for
			ids := p.guests(2)
			if crash {
				ratchettest.Until(t, "a send is in the queue", func() bool { return p.List.Requests() > 0 })
				kill()
				p.launch(lfx.ITXConfig{})
			}
			p.eachInvitedOnce(ids)
		})
	}
}

func TestAnInviteThatIsListedAndThenDeletedIsSentAgain(t *testing.T) {
	p := newInviting(t)
	p.MailerDown(2 * mailTime)
	p.Send.Silence()
	p.launch(lfx.ITXConfig{})
	ids := p.guests(1)
	ratchettest.Until(t, "it is being mailed", func() bool { return p.Send.Requests() > 0 && p.List.Requests() > 0 })
	p.MailerUp(0)
	must(t, p.Send.Up())
	p.eachInvitedOnce(ids)
}
