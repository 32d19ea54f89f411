package queue

import (
	"time"

	"github.com/ratchet/ratchet/internal/intake"
)

// Reason is the reason for a Request.
type Reason string

// The queue itself makes only Look and Recover requests. A handler may define further reasons.
const (
	// Look asks to bring the key up to date.
	Look Reason = ""
	// Retry follows a failure. It yields to other work.
	Retry Reason = "retry"
	// Recover says that a batch with this key lost its ticket: any part of its work may or may not have happened.
	Recover Reason = "recover"
	// Replay is an operator's request to try a dead letter again.
	Replay Reason = "replay"
)

// Request is a durable request to work on a key. The fields after Reason are the handler's own.
type Request struct {
	Key     string `json:"k"`
	Reason  Reason `json:"w,omitempty"`
	Attempt int    `json:"a,omitempty"`
	Token   uint64 `json:"t,omitempty"`
	Data    []byte `json:"d,omitempty"`
	// Since is a time in Unix microseconds.
	Since int64 `json:"s,omitempty"`
}

// Delivery is a message from a Source, with what the source's Route made of it.
type Delivery struct {
	*intake.Message
	Routed any
}

// Item is everything that has queued up for one key.
type Item struct {
	Key        string
	Deliveries []Delivery
	Requests   []Request
	// Index is the item's place in its batch.
	Index int

	receipts []*receipt
	again    []delayed
	class    class
	// listed says that the item is in the ready list of its class.
	listed  bool
	lingers bool
}

type delayed struct {
	Request
	delay time.Duration
	// on is nil for the item's own queue.
	on *Queue
}

// Again stores a request, for this key or another, when the item is committed. It comes due after delay.
func (i *Item) Again(delay time.Duration, request Request) { i.AgainOn(nil, delay, request) }

// AgainOn is Again on another queue.
func (i *Item) AgainOn(q *Queue, delay time.Duration, request Request) {
	i.again = append(i.again, delayed{request, delay, q})
}

// Linger has the commit leave the item's key on the ticket. The handler closes it after Commit has returned.
func (i *Item) Linger() { i.lingers = true }

// Redeliver has the commit hand the item's source messages back, to come again after delay, which must be above zero.
// They count against their consumer's MaxAckPending meanwhile. The item's jobs are acknowledged as usual.
func (i *Item) Redeliver(delay time.Duration) {
	for _, r := range i.receipts {
		if r.feed != nil && r.feed.Route != nil {
			r.redeliver = delay
		}
	}
}

// receipt is a message, job or Submit call that is settled once all of its items are.
type receipt struct {
	left int
	// message and feed are nil for Submit, which has done instead.
	message *intake.Message
	feed    *feed
	arrived time.Time
	done    chan struct{}
	// redeliver is set by Item.Redeliver.
	redeliver time.Duration
}
