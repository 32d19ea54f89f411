package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/view"
)

const (
	userCreated   = "user.created"
	userRenamed   = "user.personal-data-updated"
	userStatusSet = "user.status-updated"
)

type userName struct {
	Name string `json:"name"`
}

type userStatus struct {
	Name    string `json:"name"`
	Message string `json:"message"`
}

type userBody struct {
	PersonalData userName   `json:"personalData,omitzero"`
	Status       userStatus `json:"status,omitzero"`
}

// userLoad is a stream of events: each user is created, and then renamed and given a status in turn.
type userLoad struct {
	// versions, at least 3, is how many events each of the users gets.
	users, versions int
	shuffled        bool
}

func userEvent(user, version int) view.Event[userBody] {
	e := view.Event[userBody]{
		ID: fmt.Sprintf("event-%d-%d", user, version), ModelID: fmt.Sprint("user-", user), Version: int64(version),
		Time: time.Date(2025, 3, 1, 12, 0, version, 0, time.UTC),
	}
	name, status := userName{fmt.Sprint("User ", user, " v", version)}, userStatus{"active", fmt.Sprint("set by v", version)}
	switch {
	case version == 1:
		e.Type, e.Body = userCreated, userBody{name, status}
	case version%2 == 0:
		e.Type, e.Body.PersonalData = userRenamed, name
	default:
		e.Type, e.Body.Status = userStatusSet, status
	}
	return e
}

// newest returns what a user must hold in the end.
func (l userLoad) newest(user int) userBody {
	return userBody{userEvent(user, l.versions&^1).Body.PersonalData, userEvent(user, (l.versions-1)|1).Body.Status}
}

// publish goes through all users for each version, so that events of one user are as far apart as they can be.
func (l userLoad) publish(js jetstream.JetStream, subject string) (count int) {
	var events []view.Event[userBody]
	for version := 1; version <= l.versions; version++ {
		for user := range l.users {
			events = append(events, userEvent(user, version))
		}
	}
	if l.shuffled {
		random := rand.New(rand.NewPCG(1, 2))
		for _, i := range random.Perm(len(events))[:len(events)/10] {
			events = append(events, events[i])
		}
		random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
	}
	for i, e := range events {
		must(js.PublishAsync(subject, must(json.Marshal(e))))
		if i%500 == 0 || i == len(events)-1 {
			<-js.PublishAsyncComplete()
		}
	}
	return len(events)
}
