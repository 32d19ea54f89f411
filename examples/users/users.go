package main

import (
	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/view"
)

// User is the read model. Each field has its own version.
type User struct {
	PersonalData view.Field[PersonalData] `json:"personalData"`
	Status       view.Field[Status]       `json:"status"`
}

// PersonalData is who the user is.
type PersonalData struct {
	Name string `json:"name"`
}

// Status is the state of the user's account.
type Status struct {
	Name    string `json:"name"`
	Message string `json:"message"`
}

type created struct {
	PersonalData PersonalData `json:"personalData"`
	Status       Status       `json:"status"`
}

type updated[T any] struct {
	Current T `json:"current"`
}

func declareUsers(engine *ratchet.Engine) *view.View[User] {
	users := view.New[User](engine, view.Config{Name: "users", Stream: "USERS"})
	view.OnCreate(users, "user.created", func(e view.Event[created]) User {
		return User{PersonalData: view.Set(e.Body.PersonalData), Status: view.Set(e.Body.Status)}
	})
	view.OnUpdate(users, "user.personal-data-updated", func(e view.Event[updated[PersonalData]]) User {
		return User{PersonalData: view.Set(e.Body.Current)}
	})
	view.OnUpdate(users, "user.status-updated", func(e view.Event[updated[Status]]) User {
		return User{Status: view.Set(e.Body.Current)}
	})
	view.OnDelete(users, "user.deleted")
	return users
}
