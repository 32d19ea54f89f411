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

	"github.com/ratchet/ratchet/bench/payments"
	"github.com/ratchet/ratchet/inbox"
)

func inboxCases() []comparison {
	return append([]comparison{
		{name: "inbox: three steps, loopback", run: compareSteps(0, 4_000, 60_000)},
		{name: "inbox: three steps, 2 ms round trip", run: compareSteps(2*time.Millisecond, 300, 60_000)},
		{name: "inbox: 100,000 paused events", run: pausedEvents},
		{name: "inbox: a backlog of 1M events", run: inboxBacklog, long: true},
	}, inboxWorkerCases()...)
}

var pauses = map[string]func(*inbox.Run) error{
	"asleep": payments.Sleep,
	"awaiting a signal": func(run *inbox.Run) error {
		_, err := inbox.Wait[bool](run, "confirmed", time.Hour)
		return err
	},
}

func init() {
	children["inbox"] = func(ctx context.Context, args []string) {
		check(payments.Run(ctx, newRig().connect(args[0]), pauses[args[1]], func() {}))
	}
}

// publishPayments lets change, if set, alter each payment.
func publishPayments(r *rig, js jetstream.JetStream, n int, change func(i int, p *payments.Payment)) {
	must(js.CreateStream(r.ctx, jetstream.StreamConfig{Name: "PAYMENTS", Subjects: []string{"payments"}}))
	for i := range n {
		p := payments.Payment{ID: uuid(7, i), Account: uuid(8, i%1000), Cents: i}
		if change != nil {
			change(i, &p)
		}
		must(js.PublishAsync("payments", must(json.Marshal(p))))
		if i%500 == 499 {
			<-js.PublishAsyncComplete()
		}
	}
	<-js.PublishAsyncComplete()
}

// paymentsAtRest reports whether n events are stored and no job is being worked on or waits to be.
// With paused events, jobs that are not due are left.
func paymentsAtRest(r *rig, js jetstream.JetStream, n int, paused bool) bool {
	events, err := js.Stream(r.ctx, "RATCHET_INBOX_bench")
	if err != nil {
		return false
	}
	const marks = 1                                                                   // the stream's own, which the first release did not have
	if extra := int(events.CachedInfo().State.Msgs) - n; extra < 0 || extra > marks { //nolint:gosec // a count
		return false
	}
	rests := true
	for jobs := range must(js.Stream(r.ctx, "RATCHET_JOBS_bench")).ListConsumers(r.ctx).Info() {
		rests = rests && jobs.NumPending == 0 && (paused || jobs.NumAckPending == 0)
	}
	tickets := must(must(js.Stream(r.ctx, "RATCHET_STATE_bench")).Info(r.ctx, jetstream.WithSubjectFilter("ratchet.bench.state.ticket.>")))
	return rests && len(tickets.State.Subjects) == 0
}

// compareSteps times both sides from events in a stream to their last durable write.
func compareSteps(roundTrip time.Duration, baselineEvents, events int) func(*rig) []figure {
	side := func(n int, work func(r *rig, near, far jetstream.JetStream, n int)) float64 {
		return within(func(r *rig) float64 {
			server := r.server()
			near, far := r.connect(server.URL()), r.connect(r.distant(server, roundTrip))
			publishPayments(r, near, n, nil)
			start := time.Now()
			work(r, near, far, n)
			return perSecond(n, time.Since(start))
		})
	}
	return func(*rig) []figure {
		return ratio(againstSequential, side(scaled(baselineEvents), stepsOneAtATime), side(scaled(events), func(r *rig, near, far jetstream.JetStream, n int) {
			var handled atomic.Int64
			r.start(func(ctx context.Context) error { return payments.Run(ctx, far, nil, func() { handled.Add(1) }) })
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
		var p payments.Payment
		check(json.Unmarshal(message.Data(), &p))
		result := 0
		for _, step := range payments.Steps {
			result = p.Work(result)
			must(progress.Put(r.ctx, p.ID+"."+step, must(json.Marshal(result))))
		}
		check(message.Ack())
	}
}

// drainPayments has a process of its own work on n events, and returns once it is at rest.
func drainPayments(r *rig, n int, pause string) (jetstream.JetStream, *process, time.Duration) {
	server := r.server()
	js := r.connect(server.URL())
	publishPayments(r, js, n, func(_ int, p *payments.Payment) { p.Pauses = pause != "" })
	child := r.child("inbox", server.URL(), pause)
	return js, child, until("the events", func() bool {
		time.Sleep(100 * time.Millisecond)
		_, err := js.Consumer(r.ctx, "PAYMENTS", "inbox_bench_payments_PAYMENTS")
		return err == nil && paymentsAtRest(r, js, n, pause != "")
	})
}

func inboxBacklog(r *rig) []figure {
	n := scaled(1_000_000)
	_, child, took := drainPayments(r, n, "")
	return []figure{{"rate", perSecond(n, took), "/s"}, {"peak memory", child.peakMiB(), "MiB"}}
}

func pausedEvents(*rig) []figure {
	beside := func(count int, pause string) []figure {
		return within(func(r *rig) []figure {
			const idle = 4 * time.Second
			js, child, _ := drainPayments(r, count, pause)
			server := &process{cmd: &exec.Cmd{Process: must(os.FindProcess(os.Getpid()))}} // the embedded server is all that works in this process
			time.Sleep(time.Second)                                                        // for the last collections
			childBefore, serverBefore := child.cpu(), server.cpu()
			time.Sleep(idle)
			share := func(p *process, before time.Duration) float64 { return 100 * float64(p.cpu()-before) / float64(idle) }
			with := fmt.Sprintf(", with %d %s", count, pause)
			return []figure{
				{"idle CPU of the instance" + with, share(child, childBefore), "%"},
				{"idle CPU of embedded NATS" + with, share(server, serverBefore), "%"},
				{"median time of a new event" + with, milliseconds(paymentLatency(r, js)), "ms"},
			}
		})
	}
	return slices.Concat(beside(1, "asleep"), beside(scaled(100_000), "asleep"), beside(scaled(100_000), "awaiting a signal"))
}

func paymentLatency(r *rig, js jetstream.JetStream) time.Duration {
	done := must(js.Conn().SubscribeSync("done"))
	took := make([]time.Duration, 201)
	for i := range took {
		start := time.Now()
		must(js.Publish(r.ctx, "payments", must(json.Marshal(payments.Payment{ID: uuid(9, i), Reply: "done"}))))
		must(done.NextMsg(time.Minute))
		took[i] = time.Since(start)
		time.Sleep(2 * time.Millisecond) // light load
	}
	slices.Sort(took)
	return took[len(took)/2]
}
