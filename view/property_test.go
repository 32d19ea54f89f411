package view_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/ratchettest"
	"github.com/ratchet/ratchet/view"
	"github.com/ratchet/ratchet/view/internal/testdb"
	"github.com/ratchet/ratchet/view/mongo"
	"github.com/ratchet/ratchet/view/postgres"
	"github.com/ratchet/ratchet/view/storage"
)

// Package viewtest tries every permutation through Apply. This goes through the stream: three engines share
// the consumer, one of them crashes, and both the models and the hook's index must come out right.
func TestShuffledStreamOnConcurrentEngines(t *testing.T) {
	t.Parallel()
	// The cases mostly wait for a lease to end, so all run at once, which t.Parallel would not let them.
	var cases sync.WaitGroup
	defer cases.Wait()
	for name, open := range map[string]func(*testing.T) storage.Store{
		"natskv": func(*testing.T) storage.Store { return nil },
		"mongo":  func(t *testing.T) storage.Store { return mongo.New(testdb.Mongo(t), "accounts") },
		"postgres": func(t *testing.T) storage.Store {
			pool, schema := testdb.Postgres(t)
			return postgres.New(pool, schema+".accounts")
		},
	} {
		for seed := range uint64(2) {
			run := func(t *testing.T) {
				r, x := newSerialRig(t), &index{}
				config, proxy := view.Config{Store: open(t)}, r.Proxy()
				instances := []*instance{newInstance(t, proxy.Connect(), config), r.instance(config), r.instance(config)}
				var stops []func()
				for _, i := range instances {
					i.OnChange(x.hook)
					stops = append(stops, i.run())
				}
				events, want := histories(seed, 60)
				events = ratchettest.Shuffle(seed, ratchettest.Duplicate(seed, events))
				r.publish(events[:len(events)/2]...)
				proxy.Cut()
				r.publish(events[len(events)/2:]...)
				stops[0]()
				r.drained()
				for id, model := range want {
					if got := get(t, instances[1].View, id); got != model {
						t.Errorf("%s is %q, want %q", id, got, model)
					}
					x.await(t, id, model)
				}
			}
			cases.Go(func() { t.Run(fmt.Sprint(name, "/seed ", seed), run) })
		}
	}
}

// histories returns events in their true order, and the models that they lead to.
func histories(seed uint64, models int) (events []view.RawEvent, want map[string]string) {
	random := rand.New(rand.NewPCG(seed, 0))
	want = map[string]string{}
	for n := range models {
		id, name, balance := fmt.Sprint("account.", n), "", ""
		for version := int64(1); version <= 12; version++ {
			value := random.Int64()
			switch roll := random.IntN(8); {
			case name == "":
				events = append(events, event("create", id, version, fmt.Sprintf(`{"name":"%d"}`, value)))
				name, balance = fmt.Sprint(value, "@", version), "0@0"
			case roll == 0:
				events, name = append(events, event("delete", id, version, "{}")), ""
			case roll < 4:
				events, name = append(events, event("update", id, version, fmt.Sprintf(`{"name":"%d"}`, value))), fmt.Sprint(value, "@", version)
			default:
				events, balance = append(events, event("update", id, version, fmt.Sprintf(`{"balance":%d}`, value))), fmt.Sprint(value, "@", version)
			}
		}
		if want[id] = name + " " + balance; name == "" {
			want[id] = "absent"
		}
	}
	return events, want
}

func TestLaggingReplica(t *testing.T) {
	t.Parallel()
	cluster := ratchettest.NewCluster(t)
	js := cluster.Connect()
	ratchettest.Eventually(t, func() error {
		_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS", Subjects: []string{"events.>"}, Replicas: 3})
		return err
	})
	v := newInstance(t, js, view.Config{}).View
	ratchettest.Eventually(t, func() error { return v.Apply(t.Context(), event("create", "a", 1, `{"name":"n"}`)) })

	const bucket = "KV_view_bank_accounts"
	stream, err := js.Stream(t.Context(), bucket)
	must(t, err)
	if got := stream.CachedInfo().Config.Replicas; got != 3 {
		t.Fatalf("the bucket has %d replicas, want the stream's 3", got)
	}
	follower := cluster.Nodes[0]
	if follower == cluster.Leader(bucket) {
		follower = cluster.Nodes[1]
	}
	defer cluster.Lag(follower, bucket)()
	v = newInstance(t, follower.Connect(), view.Config{}).View
	for version := int64(2); version < 30; version++ {
		must(t, v.Apply(t.Context(), event("update", "a", version, `{"balance":1}`)))
		if got, want := get(t, v, "a"), fmt.Sprint("n@1 1@", version); got != want {
			t.Fatalf("read %q after writing %q", got, want)
		}
	}
}
