package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/view"
)

const (
	userStream = "USERS"
	// userConsumer is the view's own name for it. The baseline uses it too.
	userConsumer = "view_bench_users"
	// viewEvents makes 15,000 users of four events each, too far apart for a queue to merge any.
	viewEvents = 60_000
)

// baselineWorkers are the numbers of workers among which the baseline's best is found.
var baselineWorkers = []int{1, 4, 16, 64}

func viewCases() (cases []comparison) {
	for _, backend := range userBackends {
		for _, shape := range []string{"spread keys", "one hot key", "shuffled, 10% duplicates"} {
			cases = append(cases, comparison{name: "view on " + backend.name + ": " + shape, run: func(*rig) []figure {
				if backend.variable != "" && os.Getenv(backend.variable) == "" {
					log.Printf("set %s to measure %s", backend.variable, backend.name)
					return nil
				}
				return compareViews(backend, func(events int) userLoad {
					if shape == "one hot key" {
						return userLoad{users: 1, versions: max(scaled(events), 4)}
					}
					return userLoad{users: scaled(events / 4), versions: 4, shuffled: shape != "spread keys"}
				})
			}})
		}
	}
	return cases
}

// compareViews gives the baseline fewer events than the view, so that each run takes about a second.
func compareViews(backend userBackend, load func(events int) userLoad) []figure {
	ours := measureUsers(backend, load(viewEvents), viewSide)
	var single, best, bestWorkers float64
	for _, workers := range baselineWorkers {
		rate := measureUsers(backend, load(backend.baselineEvents), func(js jetstream.JetStream, store userStore) userSide {
			return baselineSide(js, store.plain, workers)
		})
		if workers == 1 {
			single = rate
		}
		if rate > best {
			best, bestWorkers = rate, float64(workers)
		}
	}
	return []figure{
		{againstSequential, ours / single, "x"}, {"against the best number of workers", ours / best, "x"},
		{"  ratchet", ours, "/s"}, {"  baseline, one worker", single, "/s"}, {"  baseline, best", best, "/s"},
		{"  workers at its best", bestWorkers, ""},
	}
}

// userSide is the view or the baseline, on a store that is set up.
type userSide struct {
	run  func(context.Context) error
	read func(ctx context.Context, id string) (userBody, error)
}

// measureUsers returns the events a second at which a side works off a backlog, from its start to the last
// acknowledgement. It then checks up to 500 of the models.
func measureUsers(backend userBackend, load userLoad, newSide func(jetstream.JetStream, userStore) userSide) float64 {
	return within(func(r *rig) float64 {
		url := r.server().URL()
		js, observer := r.connect(url), r.connect(url)
		side := newSide(js, backend.open(r, js, os.Getenv(backend.variable)))
		stream := must(observer.CreateStream(r.ctx, jetstream.StreamConfig{Name: userStream, Subjects: []string{"users"}}))
		count := load.publish(observer, "users")

		r.start(side.run)
		took := until("every event to be acknowledged", func() bool {
			consumer, err := stream.Consumer(r.ctx, userConsumer)
			if errors.Is(err, jetstream.ErrConsumerNotFound) {
				return false
			}
			info := must(consumer, err).CachedInfo()
			return info.Delivered.Stream == uint64(count) && info.NumAckPending == 0
		})
		for user := 0; user < load.users; user += 1 + load.users/500 {
			if got := must(side.read(r.ctx, userEvent(user, 1).ModelID)); got != load.newest(user) {
				panic(fmt.Sprintf("user %d is %+v, want %+v", user, got, load.newest(user)))
			}
		}
		return perSecond(count, took)
	})
}

func viewSide(js jetstream.JetStream, store userStore) userSide {
	type user struct {
		PersonalData view.Field[userName]   `json:"personalData"`
		Status       view.Field[userStatus] `json:"status"`
	}
	engine := must(ratchet.New(js, ratchet.Config{Name: "bench", Logger: quiet}))
	users := view.New[user](engine, view.Config{Name: "users", Stream: userStream, Store: store.view})
	view.OnCreate(users, userCreated, func(e view.Event[userBody]) user {
		return user{view.Set(e.Body.PersonalData), view.Set(e.Body.Status)}
	})
	view.OnUpdate(users, userRenamed, func(e view.Event[userBody]) user { return user{PersonalData: view.Set(e.Body.PersonalData)} })
	view.OnUpdate(users, userStatusSet, func(e view.Event[userBody]) user { return user{Status: view.Set(e.Body.Status)} })
	return userSide{run: engine.Run, read: func(ctx context.Context, id string) (userBody, error) {
		m, err := users.Get(ctx, id)
		return userBody{m.Data.PersonalData.Value(), m.Data.Status.Value()}, err
	}}
}
