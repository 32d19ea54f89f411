package inbox_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/ratchettest"
)

func subscribe(t *testing.T, server *ratchettest.Server, d *diary, subject string) *instance {
	t.Helper()
	in := declare(t, server, config{Handle: d.note})
	in.Subscribe(subject, "workers")
	return in.run()
}

func publish(t *testing.T, js jetstream.JetStream, subject string, events ...order) {
	t.Helper()
	for _, event := range events {
		must(t, js.Conn().Publish(subject, fmt.Appendf(nil, `{"id":%q}`, event.ID)))
	}
	must(t, js.Conn().Flush())
}

func streamOf(t *testing.T, js jetstream.JetStream, subject string) jetstream.Stream {
	t.Helper()
	name, err := js.StreamNameBySubject(t.Context(), subject)
	must(t, err)
	stream, err := js.Stream(t.Context(), name)
	must(t, err)
	return stream
}

func TestASubscriptionLosesNothingAcrossStops(t *testing.T) {
	for name, other := range map[string]*jetstream.StreamConfig{
		"alone":                     nil,
		"beside a stream":           {Name: "SHOP", Subjects: []string{"shop.>"}},
		"beside an interest stream": {Name: "SHOP", Subjects: []string{"shop.*"}, Retention: jetstream.InterestPolicy},
	} {
		t.Run(name, func(t *testing.T) {
			server := newServer(t)
			js := server.Connect()
			if other != nil {
				_, err := js.CreateStream(t.Context(), *other)
				must(t, err)
			}
			publish(t, js, "shop.placed", order{ID: "before the first run"})
			var d diary
			var all []order
			in := subscribe(t, server, &d, "shop.placed")
			for round := range 3 {
				during, between := orders(fmt.Sprint("during", round, "-"), 100), orders(fmt.Sprint("between", round, "-"), 100)
				publish(t, js, "shop.placed", during...)
				if round == 1 {
					in.proxy.Cut()
				}
				in.stop()
				publish(t, js, "shop.placed", between...)
				publish(t, js, "shop.other", order{ID: "on another subject"})
				in, all = subscribe(t, server, &d, "shop.placed"), append(append(all, during...), between...)
			}
			in.reach("done", all...)
			in.reach("", order{ID: "before the first run"}, order{ID: "on another subject"})
		})
	}
}

func TestASubscriptionAnswersNoRequest(t *testing.T) {
	server := newServer(t)
	conn := server.Connect().Conn()
	in := subscribe(t, server, new(diary), "placed")
	replies, err := conn.SubscribeSync("reply")
	must(t, err)
	must(t, conn.PublishRequest("placed", "reply", []byte(`{"id":"o"}`)))
	in.reach("done", order{ID: "o"})
	if reply, err := replies.NextMsg(100 * time.Millisecond); !errors.Is(err, nats.ErrTimeout) {
		t.Errorf("the publisher got %+v, %v", reply, err)
	}
}

func TestTwoProgramsSubscribeToOneSubjectAndLeaveNothingInItsStream(t *testing.T) {
	server := newServer(t)
	js := server.Connect()
	var first, second diary
	launch := func() func() {
		engine, cfg := program(t, server, "other", ""), plain[order]("orders")
		cfg.ID, cfg.Handle = func(o order) string { return o.ID }, second.note
		inbox.New(engine, cfg).Subscribe("placed", "others")
		stop := ratchettest.Run(t, engine.Run)
		ratchettest.Eventually(t, engine.Ready)
		return stop
	}
	subscribe(t, server, &first, "placed")
	launch()()
	publish(t, js, "placed", orders("o", 20)...)
	first.await(t, "o", 20)
	launch()
	second.await(t, "o", 20)
	ratchettest.Until(t, "the stream is empty", func() bool { return streamOf(t, js, "placed").CachedInfo().State.Msgs == 0 })
}

func TestASubscriptionThatNoStreamCanKeepStillGetsEveryMessage(t *testing.T) {
	for name, other := range map[string]jetstream.StreamConfig{
		"a work queue": {Subjects: []string{"shop.>"}, Retention: jetstream.WorkQueuePolicy},
		"a part":       {Subjects: []string{"shop.eu"}},
		"a transform":  {Subjects: []string{"shop.>"}, SubjectTransform: &jetstream.SubjectTransformConfig{Source: "shop.>", Destination: "kept.>"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := newServer(t)
			js := server.Connect()
			other.Name = "SHOP"
			_, err := js.CreateStream(t.Context(), other)
			must(t, err)
			in := subscribe(t, server, new(diary), "shop.*")
			publish(t, js, "shop.eu", order{ID: "eu"})
			publish(t, js, "shop.us", order{ID: "us"})
			in.reach("done", order{ID: "eu"}, order{ID: "us"})
			if streamOf(t, js, "shop.eu").CachedInfo().State.Msgs == 0 {
				t.Error("the other stream's messages were taken")
			}
			if log := strings.Join(in.log.read(""), ""); !strings.Contains(log, "are missed") || !strings.Contains(log, "stream SHOP") {
				t.Errorf("the log does not name the gap: %s", log)
			}
		})
	}
}

func TestASubscriptionsStreamIsMadeAgain(t *testing.T) {
	server := newServer(t)
	js := server.Connect()
	in := subscribe(t, server, new(diary), "placed")
	name := streamOf(t, js, "placed").CachedInfo().Config.Name
	must(t, js.DeleteStream(t.Context(), name))
	ratchettest.Until(t, "it has its consumer again", func() bool {
		stream, err := js.Stream(t.Context(), name)
		return err == nil && stream.CachedInfo().State.Consumers == 1
	})
	publish(t, js, "placed", order{ID: "o"})
	in.reach("done", order{ID: "o"})
	ratchettest.Eventually(t, in.engine.Ready)
}
