package main

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/ratchet/ratchet/bench/payments"
	"github.com/ratchet/ratchet/internal/embedded"
)

var released = flag.String("released", "", "a checkout of the first release, which adds the comparisons with it")

// inboxLoad is a run of a worker in a process of its own. No keys means no order.
type inboxLoad struct {
	events, keys int
	syncAlways   bool
}

func inboxWorkerCases() []comparison {
	unordered, oneKey := inboxLoad{events: 60_000}, inboxLoad{events: 5_000, keys: 1}
	between := func(name string, baseline, ours inboxLoad) func(*rig) []figure {
		return func(*rig) []figure { return ratio(name, baseline.rate(ourWorker()), ours.rate(ourWorker())) }
	}
	cases := []comparison{
		{name: "inbox: 1,000 ordering keys", run: between("against no order", unordered, inboxLoad{events: 30_000, keys: 1000})},
		{name: "inbox: 50,000 events of one key", run: between("against 5,000", oneKey, inboxLoad{events: 50_000, keys: 1}), long: true},
	}
	if *released == "" {
		return cases
	}
	against := func(load inboxLoad) func(*rig) []figure {
		return func(*rig) []figure {
			return ratio("against the first release", load.rate(releasedWorker()), load.rate(ourWorker()))
		}
	}
	return append(cases,
		comparison{name: "inbox, released: no order", run: against(unordered)},
		comparison{name: "inbox, released: one key", run: against(oneKey)},
		comparison{name: "inbox, released: 1,000 keys", run: against(inboxLoad{events: 20_000, keys: 1000})},
		comparison{name: "inbox, released: sync_interval always", run: against(inboxLoad{events: 10_000, syncAlways: true})},
		comparison{name: "inbox, released: one event at a time", run: func(*rig) []figure {
			before, now := loneLatency(releasedWorker()), loneLatency(ourWorker())
			return []figure{{"time against the first release", now / before, "x"}, {"  ratchet", now, "ms"}, {"  baseline", before, "ms"}}
		}},
	)
}

// rate times the worker from its start to its last durable write.
func (l inboxLoad) rate(worker string) float64 {
	return within(func(r *rig) float64 {
		options, n := r.serverOptions(), scaled(l.events)
		if l.syncAlways {
			options.JetStream = "sync_interval: always"
		}
		server := must(embedded.Start(options))
		r.onClose(server.Stop)
		js := r.connect(server.URL())
		publishPayments(r, js, n, func(i int, p *payments.Payment) {
			if l.keys > 0 {
				p.Account, p.Ordered = uuid(8, i%l.keys), true
			}
		})
		handled := must(js.Conn().SubscribeSync("handled"))
		check(js.Conn().Flush())
		start := time.Now()
		r.spawn(worker, nil, "-url", server.URL(), "-events", string(must(json.Marshal(n))))
		must(handled.NextMsg(15 * time.Minute))
		until("the last writes", func() bool { return paymentsAtRest(r, js, n, false) })
		return perSecond(n, time.Since(start))
	})
}

func loneLatency(worker string) float64 {
	return within(func(r *rig) float64 {
		server := r.server()
		js := r.connect(server.URL())
		publishPayments(r, js, 0, nil)
		r.spawn(worker, nil, "-url", server.URL())
		return milliseconds(paymentLatency(r, js))
	})
}

var (
	ourWorker      = sync.OnceValue(func() string { return buildWorker(".", "ours") })
	releasedWorker = sync.OnceValue(func() string { return buildWorker(*released, "released") })
)

// buildWorker builds this checkout's worker against the library in another. Run the bench from the project's root.
func buildWorker(checkout, name string) string {
	dir := filepath.Join(must(filepath.Abs("dist")), "bench")
	check(os.MkdirAll(dir, 0o750))
	var overlay struct{ Replace map[string]string }
	overlay.Replace = map[string]string{}
	for _, file := range []string{"bench/payments/payments.go", "bench/payments/worker/main.go"} {
		overlay.Replace[must(filepath.Abs(filepath.Join(checkout, file)))] = must(filepath.Abs(file))
	}
	list, worker := filepath.Join(dir, name+".json"), filepath.Join(dir, name)
	check(os.WriteFile(list, must(json.Marshal(overlay)), 0o600))
	build := exec.Command("go", "build", "-C", checkout, "-buildvcs=false", "-overlay", list, "-o", worker, "./bench/payments/worker")
	build.Stderr = os.Stderr
	check(build.Run())
	return worker
}
