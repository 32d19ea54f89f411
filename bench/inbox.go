package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
)

func inboxCases() []comparison {
	return []comparison{
		{name: "inbox: three steps, loopback", run: compareSteps(0, 4_000, 60_000)},
		{name: "inbox: three steps, 2 ms round trip", run: compareSteps(2*time.Millisecond, 300, 60_000)},
		{name: "inbox: 100,000 sleeping events", run: sleepingEvents},
		{name: "inbox: a backlog of 1M events", run: inboxBacklog, long: true},
	}
}

func init() {
	children["inbox"] = func(ctx context.Context, args []string) {
		engine, _ := declarePayments(newRig().connect(args[0]))
		check(engine.Run(ctx))
	}
}

type payment struct {
	ID      string `json:"id"`
	Account string `json:"account"`
	Cents   int    `json:"cents"`
	// Sleeps has the handler sleep for an hour after its first step, and Reply names where it says that it is done.
	Sleeps bool   `json:"sleeps,omitempty"`
	Reply  string `json:"reply,omitempty"`
}

var paymentSteps = []string{"score", "hold", "settle"}

// work is a step. It costs nothing, so that what is timed is the durability.
func (p payment) work(previous int) int { return previous + p.Cents }

func declarePayments(js jetstream.JetStream) (_ *ratchet.Engine, handled *atomic.Int64) {
	engine, handled := must(ratchet.New(js, ratchet.Config{Name: "bench", Logger: quiet})), new(atomic.Int64)
	inbox.New(engine, inbox.Config[payment]{
		Name: "payments",
		ID:   func(p payment) string { return p.ID },
		Handle: func(_ context.Context, run *inbox.Run, p payment) (err error) {
			result := 0
			for _, step := range paymentSteps {
				result, err = inbox.Step(run, step, func() (int, error) { return p.work(result), nil })
				if err == nil && p.Sleeps {
					err = run.Sleep("wait", time.Hour)
				}
				if err != nil {
					return err
				}
			}
			if handled.Add(1); p.Reply != "" {
				return js.Conn().Publish(p.Reply, nil)
			}
			return nil
		},
	}).Consume("PAYMENTS")
	return engine, handled
}

func publishPayments(r *rig, js jetstream.JetStream, n int, sleeps bool) {
	must(js.CreateStream(r.ctx, jetstream.StreamConfig{Name: "PAYMENTS", Subjects: []string{"payments"}}))
	for i := range n {
		must(js.PublishAsync("payments", must(json.Marshal(payment{ID: uuid(7, i), Account: uuid(8, i%1000), Cents: i, Sleeps: sleeps}))))
		if i%500 == 499 {
			<-js.PublishAsyncComplete()
		}
	}
	<-js.PublishAsyncComplete()
}

// paymentsAtRest reports whether n events are stored and no job is being worked on or waits to be.
// With sleepers, jobs that are not due are left.
func paymentsAtRest(r *rig, js jetstream.JetStream, n int, sleepers bool) bool {
	events, err := js.Stream(r.ctx, "RATCHET_INBOX_bench")
	if err != nil || events.CachedInfo().State.Msgs != uint64(n)+1 { //nolint:gosec // a count, and the epoch's mark
		return false
	}
	jobs := must(js.Consumer(r.ctx, "RATCHET_JOBS_bench", "payments")).CachedInfo()
	tickets := must(js.Stream(r.ctx, "RATCHET_STATE_bench")).CachedInfo().State.Msgs - 2 // the heartbeat and the mark
	return jobs.NumPending == 0 && tickets == 0 && (sleepers || jobs.NumAckPending == 0)
}

// compareSteps times both sides from events in a stream to their last durable write.
func compareSteps(roundTrip time.Duration, baselineEvents, events int) func(*rig) []figure {
	side := func(n int, work func(r *rig, near, far jetstream.JetStream, n int)) float64 {
		return within(func(r *rig) float64 {
			server := r.server()
			near, far := r.connect(server.URL()), r.connect(r.distant(server, roundTrip))
			publishPayments(r, near, n, false)
			start := time.Now()
			work(r, near, far, n)
			return perSecond(n, time.Since(start))
		})
	}
	return func(*rig) []figure {
		return ratio(againstSequential, side(scaled(baselineEvents), stepsOneAtATime), side(scaled(events), func(r *rig, near, far jetstream.JetStream, n int) {
			engine, handled := declarePayments(far)
			r.start(engine.Run)
			until("the events", func() bool { return handled.Load() >= int64(n) && paymentsAtRest(r, near, n, false) })
		}))
	}
}

// stepsOneAtATime is the baseline: a confirmed KV write for each step. It checks no ID and erases nothing.
func stepsOneAtATime(r *rig, _, js jetstream.JetStream, n int) {
	progress := must(js.CreateKeyValue(r.ctx, jetstream.KeyValueConfig{Bucket: "progress"}))
	messages := must(must(js.CreateConsumer(r.ctx, "PAYMENTS", jetstream.ConsumerConfig{Durable: "baseline"})).Messages())
	defer messages.Stop()
	for range n {
		message := must(messages.Next())
		var p payment
		check(json.Unmarshal(message.Data(), &p))
		result := 0
		for _, step := range paymentSteps {
			result = p.work(result)
			must(progress.Put(r.ctx, p.ID+"."+step, must(json.Marshal(result))))
		}
		check(message.Ack())
	}
}

// drainPayments has a process of its own work on n events, and returns once it is at rest.
func drainPayments(r *rig, n int, sleeps bool) (jetstream.JetStream, *process, time.Duration) {
	server := r.server()
	js := r.connect(server.URL())
	publishPayments(r, js, n, sleeps)
	child := r.child("inbox", server.URL())
	return js, child, until("the events", func() bool {
		time.Sleep(100 * time.Millisecond)
		_, err := js.Consumer(r.ctx, "PAYMENTS", "inbox_bench_payments_PAYMENTS")
		return err == nil && paymentsAtRest(r, js, n, sleeps)
	})
}

func inboxBacklog(r *rig) []figure {
	n := scaled(1_000_000)
	_, child, took := drainPayments(r, n, false)
	return []figure{{"rate", perSecond(n, took), "/s"}, {"peak memory", child.peakMiB(), "MiB"}}
}

func sleepingEvents(*rig) []figure {
	beside := func(sleepers int) []figure {
		return within(func(r *rig) []figure {
			const idle = 4 * time.Second
			js, child, _ := drainPayments(r, sleepers, true)
			server := &process{cmd: &exec.Cmd{Process: must(os.FindProcess(os.Getpid()))}} // the embedded server is all that works in this process
			time.Sleep(time.Second)                                                        // for the last collections
			childBefore, serverBefore := child.cpu(), server.cpu()
			time.Sleep(idle)
			share := func(p *process, before time.Duration) float64 { return 100 * float64(p.cpu()-before) / float64(idle) }
			with := fmt.Sprintf(", with %d asleep", sleepers)
			return []figure{
				{"idle CPU of the instance" + with, share(child, childBefore), "%"},
				{"idle CPU of embedded NATS" + with, share(server, serverBefore), "%"},
				{"median time of a new event" + with, milliseconds(paymentLatency(r, js)), "ms"},
			}
		})
	}
	return slices.Concat(beside(1), beside(scaled(100_000)))
}

func paymentLatency(r *rig, js jetstream.JetStream) time.Duration {
	done := must(js.Conn().SubscribeSync("done"))
	took := make([]time.Duration, 201)
	for i := range took {
		start := time.Now()
		must(js.Publish(r.ctx, "payments", must(json.Marshal(payment{ID: uuid(9, i), Reply: "done"}))))
		must(done.NextMsg(time.Minute))
		took[i] = time.Since(start)
		time.Sleep(2 * time.Millisecond) // light load
	}
	slices.Sort(took)
	return took[len(took)/2]
}
