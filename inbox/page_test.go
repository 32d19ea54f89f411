package inbox_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestEventsThatArriveTogetherCostOneWriteEach(t *testing.T) {
	var d diary
	in := declare(t, newServer(t), config{Handle: d.note})
	writes, err := in.js.Conn().SubscribeSync("ratchet.test.inbox.orders.event.>")
	must(t, err)
	events := orders("o", 300)
	in.run().add(events...)
	in.reach("done", events...)
	in.clean()
	if count, _, _ := writes.Pending(); count != len(events) {
		t.Errorf("%d events took %d writes of their own", len(events), count)
	}
}

func TestAPagesEventsOutliveTheirMarkers(t *testing.T) {
	var d diary
	in := declare(t, newServer(t), config{Handle: d.note})
	events := orders("o", 20)
	in.add(events...)
	// As after an outage that is longer than the retention.
	stream := in.core().NewStream("inbox", jetstream.LimitsPolicy)
	listing, err := stream.List(t.Context(), "orders.>")
	must(t, err)
	entries, err := stream.GetFresh(t.Context(), listing.Keys...)
	must(t, err)
	for _, entry := range entries {
		if strings.Contains(entry.Key, ".page.") {
			_, err = in.js.Publish(t.Context(), stream.Subject(entry.Key), []byte(strings.ReplaceAll(string(entry.Data), `"expires":`, `"expires":-`)))
		} else {
			_, err = stream.Delete(t.Context(), entry.Seq)
		}
		must(t, err)
	}
	in.run().reach("done", events...)
	in.add(events...)
	in.clean()
	for _, event := range events {
		d.expect(t, event.ID+";", "")
	}
}

// A line of more than 200 entries is followed entry by entry, and not listed.
func TestALateLowVersionGoesFirstInALongLine(t *testing.T) {
	server := newServer(t)
	client := declare(t, server, config{Order: byCustomer})
	var d diary
	cfg := config{Order: byCustomer, Handle: func(ctx context.Context, _ *inbox.Run, o order) error {
		if d.write("%d", o.Version); o.Version%50 == 0 {
			return client.Add(ctx, order{ID: "late " + o.ID, Customer: "c", Version: -1 - o.Version})
		}
		return nil
	}}
	events := orders("o", 300)
	var want []string
	for i := range events {
		events[i].Customer, events[i].Version = "c", int64(i)
		if want = append(want, fmt.Sprint(i)); i%50 == 0 {
			want = append(want, fmt.Sprint(-1-i))
		}
	}
	client.add(ratchettest.Shuffle(1, events)...)
	start(t, server, cfg)
	start(t, server, cfg)
	client.ends("o299", inbox.Done, "")
	d.expect(t, "", want...)
	client.clean()
}
