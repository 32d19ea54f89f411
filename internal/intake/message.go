package intake

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// Message is one delivery.
type Message struct {
	Subject string
	Header  nats.Header
	Data    []byte
	// Seq and Time are the message's place in its stream.
	Seq  uint64
	Time time.Time
	// Deliveries counts this one, ConsumerSeq counts all of the consumer's, and Pending is what it has left.
	Deliveries, ConsumerSeq, Pending uint64

	conn  *nats.Conn
	reply string
}

// ackPrefixTokens returns how many tokens of an ack's subject name the consumer.
// The subject is $JS.ACK.[domain.account.]stream.consumer.deliveries.seq.consumerSeq.time.pending[.more].
func ackPrefixTokens(subject string) int {
	if strings.Count(subject, ".") > 8 {
		return 6
	}
	return 4
}

func newMessage(conn *nats.Conn, m *nats.Msg) *Message {
	var fields [5]uint64
	i := -ackPrefixTokens(m.Reply)
	for token := range strings.SplitSeq(m.Reply, ".") {
		if 0 <= i && i < len(fields) {
			fields[i], _ = strconv.ParseUint(token, 10, 63) // the server wrote it
		}
		i++
	}
	return &Message{
		Subject: m.Subject, Header: m.Header, Data: m.Data, conn: conn, reply: m.Reply,
		Deliveries: fields[0], Seq: fields[1], ConsumerSeq: fields[2], Pending: fields[4],
		Time: time.Unix(0, int64(fields[3])), //nolint:gosec // parsed as 63 bits
	}
}

// Ack says that the message's outcome is durable.
func (m *Message) Ack() { m.answer(nil) }

// Nak hands the message back, to be delivered again after delay.
func (m *Message) Nak(delay time.Duration) {
	if delay <= 0 {
		m.answer([]byte("-NAK"))
		return
	}
	m.answer(fmt.Appendf(nil, `-NAK {"delay":%d}`, delay))
}

// InProgress restarts the message's ack wait.
func (m *Message) InProgress() { m.answer([]byte("+WPI")) }

// A lost answer only means a redelivery, which every handler must cope with anyway.
func (m *Message) answer(body []byte) { _ = m.conn.Publish(m.reply, body) }
