package intake

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// ackReply ends the subject on which the answers to CheckAcks come.
	ackReply = "ack"
	// The acks are taken to be lost once this many checks, a second apart, have had no answer.
	unansweredChecks = 5
)

var errAcksLost = errors.New("acknowledgements do not reach the consumer, so its messages will come again")

type ackCheck struct {
	// subject is that of the latest delivery's ack, until a check is answered.
	subject    string
	sent       time.Time
	unanswered int
}

// CheckAcks returns an error while acks, which get no reply, keep failing. Call it between pulls. It does not wait.
func (p *Puller) CheckAcks() error {
	p.mu.Lock()
	subject, unanswered := p.acks.subject, p.acks.unanswered
	due := subject != "" && time.Since(p.acks.sent) >= time.Second
	if due {
		p.acks.sent = time.Now()
		p.acks.unanswered++
	}
	p.mu.Unlock()
	if due {
		// The server replies to an ack of a kind that it does not know, and does nothing else.
		_ = p.conn.PublishRequest(subject, p.inbox+ackReply, []byte("?")) // a failure shows as no answer
	}
	if unanswered < unansweredChecks {
		return nil
	}
	tokens := strings.Split(subject, ".")
	return p.orRefused(errAcksLost, strings.Join(tokens[:min(len(tokens), ackPrefixTokens(subject))], ".")+".>")
}

func (p *Puller) ackAnswered(status string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if status == "" {
		p.acks.subject, p.acks.unanswered = "", 0
	}
}

// orRefused adds the likely cure to err if the server has refused this user a subject: it then stays silent.
// The connection keeps only its last error, which may be about another of them.
func (p *Puller) orRefused(err error, subjects string) error {
	if !errors.Is(p.conn.LastError(), nats.ErrPermissionViolation) {
		return err
	}
	return fmt.Errorf("%w: check that this NATS user may publish to %s", err, subjects)
}
