package main

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/ratchet/ratchet/internal/embedded"
)

// bigPoll times what happens to all responses of one poll, and a live change to another poll meanwhile.
func bigPoll(responses, others int) func(*rig) []figure {
	return func(r *rig) []figure {
		const big, live = 1 << 30, 1<<30 + 1
		p, n := r.platform(0), scaled(responses)
		p.fill(votingAPI, scaled(others), typical)
		start := time.Now()
		p.write(n, func(i int) record { return typical.response(big+i, big) })
		until("the responses to be stored", p.acknowledged)
		figures := []figure{{"written and stored before their poll", time.Since(start).Seconds(), "s"}}

		var slowest time.Duration
		edition := 0
		for _, step := range []struct {
			name   string
			change record
		}{
			{"the poll arrives", typical.poll(big, false)},
			{"it turns anonymous", typical.poll(big, true)},
			{"it is deleted", record{key: typical.poll(big, true).key}},
			{"it is restored", typical.poll(big, true)},
		} {
			want, start := p.indexed.Load()+int64(n)+1, time.Now()
			for p.put(step.change); p.indexed.Load() < want; want++ {
				edition++
				slowest = max(slowest, p.toIndex(uuid(1, live), func() { p.put(election{edition: edition}.poll(live, false)) }))
				time.Sleep(50 * time.Millisecond) // light load
			}
			figures = append(figures, figure{step.name, time.Since(start).Seconds(), "s"})
		}
		return append(figures, figure{"slowest live change meanwhile", milliseconds(slowest), "ms"})
	}
}

func hugeRecords(r *rig) []figure {
	p, n := r.platform(0), scaled(700)
	p.write(n, election{responses: 49, size: 1_030_000}.nth)
	serviceBinary()
	running, rate := p.drain(votingAPI, n)
	return []figure{{"rate", rate, "/s"}, {"peak memory", running.peakMiB(), "MiB"}}
}

// cost counts NATS messages through a proxy, in a run apart from the one that it takes the CPU time from.
func cost(*rig) []figure {
	serviceBinary()
	n := scaled(40_000)
	each := func(total float64) float64 { return total / float64(n) }
	figures := within(func(r *rig) []figure {
		p := r.platform(0)
		p.write(n, typical.nth)
		var s service
		p.synced(n, func() { s = p.service() })
		cpu := s.cpu()
		allocations, _ := s.metric("go_memstats_mallocs_total")
		state := must(p.js.Stream(r.ctx, "RATCHET_STATE_voting")).CachedInfo().State
		return []figure{
			{"CPU in voting-api", each(float64(cpu.Microseconds())), "µs"},
			{"allocations", each(allocations), ""},
			{"writes to our state stream", each(float64(state.LastSeq)), ""},
			{"bytes in our state stream", each(float64(state.Bytes)), "B"},
		}
	})
	return append(figures, within(func(r *rig) []figure {
		server := r.server()
		proxy := must(embedded.NewProxy(server.Addr()))
		r.onClose(proxy.Close)
		var sent, received atomic.Int64
		proxy.Hold(func(f embedded.Frame) bool {
			if f.ToServer {
				sent.Add(1)
			} else {
				received.Add(1)
			}
			return false
		})
		r.platformOn(server.URL(), proxy.URL(), 1).fill(votingAPI, n, typical)
		return []figure{{"NATS messages sent", each(float64(sent.Load())), ""}, {"NATS messages received", each(float64(received.Load())), ""}}
	})...)
}

func million(r *rig) []figure {
	serviceBinary()
	p, n := r.platform(0), scaled(1_000_000)
	p.write(n, typical.nth)
	first, rate := p.drain(votingAPI, n)
	peak, drained := first.peakMiB(), time.Now()
	first.stop()

	s := p.service()
	ready := until("the service", func() bool { return s.get("/readyz") != nil })
	passEnded := func(since time.Time) func() bool {
		return func() bool {
			time.Sleep(100 * time.Millisecond) // a scrape is work for the service
			age, found := s.metric("ratchet_audit_age_seconds")
			return found && age < time.Since(since).Seconds()
		}
	}
	until("the first pass", passEnded(drained))
	const idle = 20 * time.Second
	before := s.cpu()
	time.Sleep(idle)
	figures := []figure{
		{"backfill", rate, "/s"},
		{"peak memory", peak, "MiB"},
		{"restart until ready", milliseconds(ready), "ms"},
		{"CPU while idle, of one core", 100 * (s.cpu() - before).Seconds() / idle.Seconds(), "%"},
	}

	changes := 0
	liveChanges := func(enough func(count int) bool) time.Duration {
		var waits []time.Duration
		for ; !enough(len(waits)); changes++ {
			waits = append(waits, p.toIndex(uuid(2, 1<<30+changes), func() { p.put(typical.response(1<<30+changes, 0)) }))
		}
		slices.Sort(waits)
		return waits[len(waits)/2]
	}
	usual := liveChanges(func(count int) bool { time.Sleep(100 * time.Millisecond); return count == 100 })
	unasked, start := p.indexed.Load()-int64(changes), time.Now()
	check(must(p.js.Stream(r.ctx, "RATCHET_JOBS_voting")).Purge(r.ctx)) // which starts a pass
	ended := passEnded(start)
	meanwhile := liveChanges(func(int) bool { return ended() })
	return append(figures,
		figure{"an audit pass, over the backfill's time", time.Since(start).Seconds() * rate / float64(n), "x"},
		figure{"  records that it sent", float64(p.indexed.Load() - int64(changes) - unasked), ""},
		figure{"  peak memory", s.peakMiB(), "MiB"},
		figure{"  a live change meanwhile, median", milliseconds(meanwhile), "ms"},
		figure{"  a live change otherwise, median", milliseconds(usual), "ms"},
	)
}
