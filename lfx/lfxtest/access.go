package lfxtest

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
)

// Access stands in for fga-sync and its OpenFGA store. Like the real one, it
// answers any failure with silence.
type Access struct {
	*Service
	Store[Grant]
}

// Grant is an fga-sync message as it arrived, and what it stored.
type Grant struct {
	Data   json.RawMessage
	Tuples []Tuple // ordered by relation
}

// Tuple gives User, such as "user:ada" or "vote:p1", a relation to an object.
type Tuple struct{ Relation, User string }

func (a *Access) handle(msg *nats.Msg) []byte {
	var in struct {
		Type      string `json:"object_type"`
		Operation string
		Data      json.RawMessage
	}
	var data struct {
		UID                   string
		References, Relations map[string][]string
	}
	if json.Unmarshal(msg.Data, &in) != nil || json.Unmarshal(in.Data, &data) != nil ||
		in.Type == "" || data.UID == "" || msg.Subject != "lfx.fga-sync."+in.Operation {
		return nil
	}
	grant := Grant{Data: in.Data}
	for relation, ids := range data.References {
		for _, id := range ids {
			grant.Tuples = append(grant.Tuples, Tuple{relation, relation + ":" + id})
		}
	}
	for relation, usernames := range data.Relations {
		for _, username := range usernames {
			if strings.ContainsAny(username, " \t\r\n:#") {
				return nil
			}
			grant.Tuples = append(grant.Tuples, Tuple{relation, "user:" + username})
		}
	}
	slices.SortStableFunc(grant.Tuples, func(x, y Tuple) int { return strings.Compare(x.Relation, y.Relation) })
	a.apply(in.Type+":"+data.UID, grant, in.Operation == "update_access")
	return []byte("OK")
}
