package component

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// progress is how far a consumer has come. NATS moves a consumer past what its stream has dropped and keeps
// no count of that, so it has to be worked out from two of these.
type progress struct {
	// Consumer tells one consumer, with one set of filters, from another of its name.
	Consumer string `json:"consumer"`
	// Passed is the stream's sequence up to which nothing is left to deliver.
	Passed uint64 `json:"passed"`
	// Deliveries includes repeated ones.
	Deliveries uint64 `json:"deliveries"`
	Pending    uint64 `json:"pending"`
	// Expired is the sequence up to which the stream holds nothing, and Removed counts all that it no longer holds.
	Expired uint64 `json:"expired"`
	Removed uint64 `json:"removed"`
	// Whole says that each of the stream's sequences is an event for this consumer.
	Whole bool `json:"whole,omitempty"`
	// Keeps says that the stream keeps its events after they are acknowledged.
	Keeps bool `json:"keeps,omitempty"`
}

// progressOf needs the stream to have been described before the consumer.
func progressOf(stream *jetstream.StreamInfo, consumer *jetstream.ConsumerInfo) progress {
	filters := consumer.Config.FilterSubjects
	if consumer.Config.FilterSubject != "" {
		filters = []string{consumer.Config.FilterSubject}
	}
	p := progress{
		Consumer:   fmt.Sprint(consumer.Created.UnixMilli(), filters),
		Deliveries: consumer.Delivered.Consumer, Pending: consumer.NumPending,
		Expired: less(stream.State.FirstSeq, 1), Removed: less(stream.State.LastSeq, stream.State.Msgs),
		Whole: takesAll(stream.Config, filters), Keeps: stream.Config.Retention == jetstream.LimitsPolicy,
	}
	p.Passed = max(consumer.Delivered.Stream, p.Expired)
	if !p.Whole && p.Pending == 0 {
		p.Passed = max(p.Passed, stream.State.LastSeq)
	}
	return p
}

// takesAll is false for a stream in which a newer event replaces an older one, and for one that may have gaps.
func takesAll(stream jetstream.StreamConfig, filters []string) bool {
	if stream.MaxMsgsPerSubject > 0 || stream.AllowRollup || stream.Mirror != nil {
		return false
	}
	if len(filters) == 0 {
		return true
	}
	return len(stream.Sources) == 0 && stream.SubjectTransform == nil && !slices.ContainsFunc(stream.Subjects, func(subject string) bool {
		return !slices.ContainsFunc(filters, func(filter string) bool { return covers(filter, subject) })
	})
}

// covers reports whether filter matches every subject that pattern does.
func covers(filter, pattern string) bool {
	f, p := strings.Split(filter, "."), strings.Split(pattern, ".")
	for i := range min(len(f), len(p)) {
		if f[i] == ">" {
			return true
		}
		if f[i] != p[i] && (f[i] != "*" || p[i] == ">") {
			return false
		}
	}
	return len(f) == len(p)
}

// dropped counts unread events. Possible ones are gone with their subjects, which may have been another reader's.
type dropped struct {
	Certain  uint64 `json:"certain,omitempty"`
	Possible uint64 `json:"possible,omitempty"`
}

func (d dropped) total() uint64 { return d.Certain + d.Possible }

func (d dropped) plus(other dropped) dropped {
	return dropped{d.Certain + other.Certain, d.Possible + other.Possible}
}

func (d dropped) String() string {
	count := fmt.Sprint(d.total(), " events")
	if d.total() == 1 {
		count = "1 event"
	}
	switch {
	case d.Possible == 0:
		return count
	case d.Certain == 0:
		return "up to " + count
	}
	return fmt.Sprint(d.Certain, " to ", count)
}

// droppedSince compares p with an earlier progress. Watching says that an instance was reading throughout.
// Redeliveries in between make the count too low, never too high.
func (p progress) droppedSince(before progress, watching bool) dropped {
	if p.Consumer != before.Consumer {
		return dropped{}
	}
	delivered := less(p.Deliveries, before.Deliveries)
	skipped := less(less(p.Passed, before.Passed), delivered)
	if p.Whole && before.Whole {
		return dropped{Certain: skipped}
	}
	found := dropped{Certain: min(less(before.Pending, delivered+p.Pending), less(p.Removed, before.Removed))}
	// A consumer that keeps up gets each event as it comes, so what it skips was never its own.
	if p.Keeps && (!watching || before.Pending > 0 && p.Pending > 0) {
		found.Possible = less(min(skipped, less(p.Expired, before.Passed)), found.Certain)
	}
	return found
}

// less is a - b, or 0 if b is larger.
func less(a, b uint64) uint64 { return a - min(a, b) }
