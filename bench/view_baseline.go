package main

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/view"
)

// This file is the baseline for views: for each event read, compare, write conditionally and acknowledge,
// and leave a conflict or a missing model to the broker's redelivery. It uses each store's own driver.

var (
	errUserMissing = errors.New("no such user")
	errUserChanged = errors.New("the user changed")
)

type versioned[T any] struct {
	Version int64 `json:"version"`
	Data    T     `json:"data"`
}

type plainUser struct {
	ID        string    `json:"id" bson:"_id"`
	Version   int64     `json:"version"`
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt"`
	Data      struct {
		PersonalData versioned[userName]   `json:"personalData"`
		Status       versioned[userStatus] `json:"status"`
	} `json:"data"`
}

type plainUsers interface {
	get(ctx context.Context, id string) (plainUser, error)
	// put creates the user if its version is 0.
	put(ctx context.Context, user plainUser) error
}

func applyPlainly(ctx context.Context, users plainUsers, data []byte) error {
	var e view.Event[userBody]
	if err := json.Unmarshal(data, &e); err != nil {
		return err
	}
	user, err := users.get(ctx, e.ModelID)
	switch {
	case e.Type == userCreated && errors.Is(err, errUserMissing):
		user = plainUser{ID: e.ModelID, CreatedAt: e.Time}
		user.Data.PersonalData.Data, user.Data.Status.Data = e.Body.PersonalData, e.Body.Status
	case err != nil:
		return err
	case e.Type == userRenamed && e.Version > user.Data.PersonalData.Version:
		user.Data.PersonalData = versioned[userName]{e.Version, e.Body.PersonalData}
	case e.Type == userStatusSet && e.Version > user.Data.Status.Version:
		user.Data.Status = versioned[userStatus]{e.Version, e.Body.Status}
	default:
		return nil
	}
	user.UpdatedAt = e.Time
	return users.put(ctx, user)
}

func baselineSide(js jetstream.JetStream, users plainUsers, workers int) userSide {
	return userSide{
		run: func(ctx context.Context) error { return runPlainly(ctx, js, users, workers) },
		read: func(ctx context.Context, id string) (userBody, error) {
			user, err := users.get(ctx, id)
			return userBody{user.Data.PersonalData.Data, user.Data.Status.Data}, err
		},
	}
}

func runPlainly(ctx context.Context, js jetstream.JetStream, users plainUsers, workers int) error {
	consumer := must(js.CreateConsumer(ctx, userStream, jetstream.ConsumerConfig{Durable: userConsumer, MaxAckPending: -1, AckWait: time.Hour}))
	feed := &plainFeed{messages: must(consumer.Messages())}
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, feed.messages.Stop)
	for range workers {
		group.Go(func() error {
			for {
				m, err := feed.next()
				if err == nil {
					err = feed.answer(m, applyPlainly(ctx, users, m.Data()))
				}
				if ctx.Err() != nil {
					return nil
				} else if err != nil {
					return err
				}
			}
		})
	}
	return group.Wait()
}

// plainFeed gives the baseline the best redelivery that a broker could: an update that came before its create
// comes again as the stream ends. Any fixed delay would have it spin or idle.
type plainFeed struct {
	taking   sync.Mutex
	messages jetstream.MessagesContext

	mu    sync.Mutex
	early []jetstream.Msg
	ended bool
}

func (f *plainFeed) next() (jetstream.Msg, error) {
	f.taking.Lock()
	defer f.taking.Unlock()
	m, err := f.messages.Next()
	if err != nil || must(m.Metadata()).NumPending > 0 {
		return m, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, early := range f.early {
		check(early.Nak())
	}
	f.early, f.ended = nil, true
	return m, nil
}

func (f *plainFeed) answer(m jetstream.Msg, outcome error) error {
	switch {
	case outcome == nil:
		return m.Ack()
	case errors.Is(outcome, errUserMissing):
		f.mu.Lock()
		defer f.mu.Unlock()
		if !f.ended {
			f.early = append(f.early, m)
			return nil
		}
		return m.Nak()
	case errors.Is(outcome, errUserChanged):
		return m.Nak()
	}
	return outcome
}
