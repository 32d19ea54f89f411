package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/embedded"
)

// syncCases time the voting-api binary, with its default settings, from its start until all is acknowledged.
func syncCases() []comparison {
	return []comparison{
		versus("sync: backfill, JSON, 1 KB", 3000, 40_000, backfill(typical, 0)),
		versus("sync: backfill, msgpack, 1 KB", 3000, 40_000, backfill(election{responses: 49, size: 1000, msgpack: true}, 0)),
		versus("sync: backfill, 200 B", 3000, 40_000, backfill(election{responses: 49}, 0)),
		versus("sync: backfill, 100 KB", 500, 2000, backfill(election{responses: 49, size: 100_000}, 0)),
		versus("sync: backfill, 2 ms round trip", 250, 30_000, backfill(typical, 2*time.Millisecond)),
		versus("sync: backfill, 10,000 projects", 3000, 20_000, backfill(election{responses: 1, size: 1000, projects: 10_000}, 0)),
		versus("sync: backfill, three-node cluster", 1000, 15_000, onCluster),
		versus("sync: updates", 2000, 30_000, rewrite(election{responses: 49, size: 1000, edition: 1}.nth)),
		versus("sync: deletes", 2000, 30_000, rewrite(func(i int) record { return record{key: typical.nth(i).key} })),
		versus("sync: one hot key", 20_000, 20_000, hotKey),
		{name: "sync: a user's own type", run: ownType},
		{name: "sync: latency at a 2 ms round trip", run: latency},
		{name: "sync: slow neighbours", run: slowNeighbours},
		{name: "sync: a poll with 100,000 responses", run: bigPoll(100_000, 0)},
		{name: "sync: a poll with 10,000 responses among 100,000 other records", run: bigPoll(10_000, 100_000)},
		{name: "sync: 100,000 children of one parent", run: childrenOfOne},
		{name: "sync: 100,000 children of 25,000 parents", run: childrenOfMany},
		{name: "sync: a backlog of 1 MiB records", run: hugeRecords},
		{name: "engine: 20 entities, 20 views and 20 inboxes, 1 KB", run: manyTypes(3000, 1000)},
		{name: "engine: 20 entities, 20 views and 20 inboxes, 100 KB", run: manyTypes(50, 100_000)},
		{name: "sync: the cost of one record", run: cost},
		{name: "sync: a million records", run: million, long: true},
	}
}

// workload returns a program's rate on n records.
type workload func(r *rig, start program, n int) float64

func versus(name string, few, many int, rate workload) comparison {
	return comparison{name: name, run: func(*rig) []figure {
		serviceBinary()
		return ratio(againstSequential,
			within(func(r *rig) float64 { return rate(r, sequential, scaled(few)) }),
			within(func(r *rig) float64 { return rate(r, votingAPI, scaled(many)) }))
	}}
}

func backfill(e election, roundTrip time.Duration) workload {
	return func(r *rig, start program, n int) float64 { return r.platform(roundTrip).fill(start, n, e) }
}

func (p *platform) fill(start program, n int, e election) float64 {
	p.write(n, e.nth)
	_, rate := p.drain(start, n)
	return rate
}

func onCluster(r *rig, start program, n int) float64 {
	cluster := must(embedded.StartCluster(r.serverOptions(), false))
	r.onClose(cluster.Stop)
	return r.platformOn(cluster.URL(), cluster.URL(), 3).fill(start, n, typical)
}

// rewrite times a restarted program on a change to each record.
func rewrite(change func(int) record) workload {
	return func(r *rig, start program, n int) float64 {
		p := r.platform(0)
		p.write(n, typical.nth)
		first, _ := p.drain(start, n)
		first.stop()
		p.write(n, change)
		_, rate := p.drain(start, n)
		return rate
	}
}

// hotKey counts revisions of one key, written at full speed, until the last is indexed.
// The bucket keeps only 20, so either program may skip the rest.
func hotKey(r *rig, start program, n int) float64 {
	p := r.platform(0)
	p.fill(start, 2, typical)
	return perSecond(n, p.toIndex(fmt.Sprintf(`"seat %d"`, n), func() {
		p.write(n, func(i int) record { return election{size: 1000, edition: i + 1}.response(1, 0) })
	}))
}

func ownType(*rig) []figure {
	serviceBinary()
	rate := func(start program) float64 {
		return within(func(r *rig) float64 { return backfill(typical, 0)(r, start, scaled(40_000)) })
	}
	return ratio("against voting-api", rate(votingAPI), rate(userType))
}

func latency(*rig) (figures []figure) {
	for i, start := range []program{votingAPI, sequential} {
		figures = append(figures, within(func(r *rig) (medians []figure) {
			p := r.platform(2 * time.Millisecond)
			p.write(1, typical.nth)
			running, _ := p.drain(start, 1)
			for edition, what := range []string{"a new record", "an update", "the first update after a restart"} {
				if edition == 2 {
					running.stop()
					start(p)
					p.toIndex(uuid(2, 1<<30), func() { p.put(typical.response(1<<30, 0)) })
				}
				waits := make([]time.Duration, scaled(80))
				for n := range waits {
					waits[n] = p.toIndex(uuid(2, n), func() { p.put(election{size: 1000, edition: edition}.response(n, 0)) })
					time.Sleep(20 * time.Millisecond) // light load
				}
				slices.Sort(waits)
				medians = append(medians, figure{[]string{"ratchet", "baseline"}[i] + ", median for " + what, milliseconds(waits[len(waits)/2]), "ms"})
			}
			return medians
		})...)
	}
	return figures
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func slowNeighbours(*rig) (figures []figure) {
	serviceBinary()
	for _, instances := range []int{1, 2, 4} {
		figures = append(figures, within(func(r *rig) []figure {
			p, n := r.platform(0), scaled(3000)
			p.delay.Store(int64(time.Millisecond))
			rate := p.fill(func(p *platform) *process {
				for range instances - 1 {
					votingAPI(p)
				}
				return votingAPI(p)
			}, n, typical)
			return []figure{
				{fmt.Sprintf("sinks that sleep 1 ms a message, instances: %d", instances), rate, "/s"},
				{"  messages to fga-sync for each record", float64(p.access.Load()) / float64(n), ""},
			}
		})...)
	}
	return figures
}
