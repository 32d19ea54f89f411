package openfga

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	sdk "github.com/openfga/go-sdk"
	"github.com/openfga/go-sdk/client"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/retry"
)

func TestWriter(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	for name, test := range map[string]func(*rig){
		"OwnedRelationsAreMadeEqual": ownedRelationsAreMadeEqual,
		"ObjectsArePacked":           objectsArePacked,
		"AnInvalidTupleFailsItsOwn":  anInvalidTupleFailsItsOwn,
		"ALargeObject":               aLargeObject,
		"Conditions":                 conditions,
		"AnEditThatIsOutOfDate":      anEditThatIsOutOfDate,
		"ARepeatedRequestIsInDoubt":  aRepeatedRequestIsInDoubt,
		"AWrongStore":                aWrongStore,
		"RandomHistories":            randomHistories,
	} {
		t.Run(name, func(t *testing.T) { test(newRig(newStore(t, server), client.ClientConfiguration{})) })
	}
}

func ownedRelationsAreMadeEqual(r *rig) {
	r.add("note:a", "owner user:old", "viewer user:stays", "guest user:theirs")
	r.add("task:a", "owner user:other-type")
	change := note("a", Grant("owner", "user", "auth0|ada"), Grant("viewer", "user", "stays", "", "stays"), GrantAll("viewer", "user"))
	change.Messages = append(change.Messages, note("a", Grant("viewer", "group#member", "staff"), GrantAll("viewer", "user")).Messages...)
	r.apply(change)
	r.holds("note:a", "owner user:auth0|ada", "viewer user:stays", "viewer user:*", "viewer group:staff#member", "guest user:theirs")
	if r.requests() != "-1+3" {
		r.Errorf("the requests are %s", r.requests())
	}
	if r.apply(change); len(r.writes) > 0 {
		r.Errorf("nothing changed, and the requests are %s", r.requests())
	}
	r.apply(removal("a"), removal("absent"), removal("a#b"), removal(""), ratchet.Change{Type: "task", ID: "a", Removed: true})
	r.holds("note:a", "guest user:theirs")
	r.holds("task:a", "owner user:other-type")
}

func pairs(n int) (changes []ratchet.Change) {
	for _, id := range numbered("n", n) {
		changes = append(changes, note(id, Grant("owner", "user", id), Grant("viewer", "user", "v")))
	}
	return changes
}

func objectsArePacked(r *rig) {
	r.apply(pairs(150)...)
	if r.requests() != "-0+100 -0+100 -0+100" {
		r.Errorf("the requests are %s", r.requests())
	}
	r.holds("note:n149", "owner user:n149", "viewer user:v")
}

func anInvalidTupleFailsItsOwn(r *rig) {
	for _, object := range []string{"note:robot", "note:star"} {
		r.add(object, "owner user:revoked", "viewer user:stays")
	}
	bad := map[string]ratchet.Change{
		"type note of the model has owner: [robot], viewer: [user]": note("robot", Grant("owner", "robot", "secret"), Grant("viewer", "user", "stays", "secret")),
		"each user of relation viewer":                              note("star", Grant("viewer", "user", "stays", "*", "secret")),
		"one user twice":                                            note("twice", Grant("viewer", "user", "secret"), Grant("viewer", "user", "secret").If("until", nil)),
		"has owner: [user:*]":                                       note("public", GrantAll("owner", "user")),
		"has viewer: [user with unknown]":                           note("if", Grant("viewer", "user", "secret").If("unknown", nil)),
		"does not own the relation guest":                           note("guest", Grant("guest", "user", "secret")),
		"no white space":                                            note("a b", Grant("owner", "user", "secret")),
		"at most 256 characters":                                    note(strings.Repeat("a", 252), Grant("owner", "user", "secret")),
		"no Type for the entity task":                               {Type: "task", ID: "a"},
	}
	changes, reasons := pairs(40), make([]string, 40)
	for reason, change := range bad {
		changes, reasons = slices.Insert(changes, 7, change), slices.Insert(reasons, 7, reason)
	}
	for i, err := range r.send(changes...) {
		if reasons[i] == "" {
			must(r.T, err)
			r.holds("note:"+changes[i].ID, "owner user:"+changes[i].ID, "viewer user:v")
		} else if !retry.IsPermanent(err) || !strings.Contains(err.Error(), reasons[i]) || strings.Contains(err.Error(), "secret") {
			r.Errorf("got %v, want a permanent error with %q", err, reasons[i])
		}
	}
	r.holds("note:robot", "viewer user:stays")
	r.holds("note:star", "viewer user:stays")
}

func aLargeObject(r *rig) {
	guests := numbered("guest user:g", 600)
	r.add("note:a", guests...)
	r.apply(note("a", Grant("viewer", "user", numbered("old", 130)...)))
	r.apply(note("a", Grant("viewer", "user", numbered("new", 250)...)))
	if r.requests() != "-100+0 -30+0 -0+100 -0+100 -0+50" || r.reads != 4 {
		r.Errorf("after %d reads, the requests are %s", r.reads, r.requests())
	}
	r.holds("note:a", append(numbered("viewer user:new", 250), guests...)...)

	r.around = func(func() (*http.Response, error)) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: httptest.NewRequest(http.MethodPost, "/", nil)}, nil
	}
	if err := r.send(note("a", Grant("owner", "user", "next")))[0]; err == nil || retry.IsPermanent(err) || r.requests() != "-100+0" {
		r.Errorf("when a delete fails, got %v, and the requests are %s", err, r.requests())
	}
	r.around = nil
	r.apply(removal("a"))
	r.holds("note:a", guests...)
}

func conditions(r *rig) {
	type parameters struct {
		Remark string `json:"remark,omitempty"`
		End    int    `json:"end"`
	}
	ada := Grant("viewer", "user", "ada")
	for want, tuples := range map[string]Tuples{
		"viewer user:ada":             ada,
		"viewer user:ada until 5":     ada.If("until", parameters{"<é>", 5}),
		"viewer user:ada until 7":     ada.If("until", map[string]float64{"end": 7}),
		"viewer user:ada until <nil>": ada.If("until", nil),
	} {
		r.apply(note("a", tuples))
		r.holds("note:a", want)
		if r.apply(note("a", tuples)); len(r.writes) > 0 {
			r.Errorf("%s is written again: %s", want, r.requests())
		}
	}
	// Together they are over the server's limit on a message.
	r.apply(note("b", Grant("viewer", "user", numbered("u", 60)...).If("until", parameters{strings.Repeat("x", 30_000), 1})))
	if held, err := r.tuples(r.Context(), "note:b"); err != nil || len(held) != 60 {
		r.Errorf("%d tuples, and %v", len(held), err)
	}
}

func anEditThatIsOutOfDate(r *rig) {
	var race sync.Once
	r.around = func(send func() (*http.Response, error)) (*http.Response, error) {
		race.Do(func() { r.add("note:n3", "viewer user:v") })
		return send()
	}
	for i, err := range r.send(pairs(8)...) {
		if (err != nil) != (i == 3) || retry.IsPermanent(err) {
			r.Errorf("change %d: %v", i, err)
		}
	}
	r.apply(pairs(8)...)
	r.holds("note:n3", "owner user:n3", "viewer user:v")
}

func aRepeatedRequestIsInDoubt(r *rig) {
	var tries atomic.Int32
	r.around = func(send func() (*http.Response, error)) (*http.Response, error) {
		response, err := send()
		if tries.Add(1) > 1 || err != nil {
			return response, err
		}
		// As if the first try had not been applied yet.
		response.Body.Close()
		_, err = r.fga.DeleteTuples(r.Context()).Body([]sdk.TupleKeyWithoutCondition{{Object: "note:a", Relation: "owner", User: "user:ada"}}).Execute()
		return nil, errors.Join(io.ErrUnexpectedEOF, err)
	}
	if err := r.send(note("a", Grant("owner", "user", "ada")))[0]; !errors.Is(err, errRepeated) {
		r.Errorf("got %v", err)
	}
	r.holds("note:a", "owner user:ada")
}

func aWrongStore(r *rig) {
	wrong := newRig(r.realStore, client.ClientConfiguration{StoreId: "01ARZ3NDEKTSV4RRFFQ69G5FAV"})
	if err := wrong.send(removal("a"))[0]; err == nil || retry.IsPermanent(err) || !strings.Contains(err.Error(), "store ID") {
		r.Errorf("a removal from a store that does not exist: %v", err)
	}
	wrong = newRig(r.realStore, client.ClientConfiguration{AuthorizationModelId: "01ARZ3NDEKTSV4RRFFQ69G5FAV"})
	if err := wrong.send(pairs(9)...)[0]; err == nil || retry.IsPermanent(err) || len(wrong.writes) != 1 {
		r.Errorf("with a model that does not exist: %v, after %s", err, wrong.requests())
	}
}

func randomHistories(r *rig) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 8 {
		var changes []ratchet.Change
		want := map[string][]string{}
		for _, id := range numbered("n", 12) {
			var tuples []Tuples
			share := random.Float64() * random.Float64()
			for _, user := range numbered("u", 200) {
				if random.Float64() > share {
					continue
				}
				grant, text := Grant("viewer", "user", user), "viewer user:"+user
				if end := random.IntN(30); end < 2 {
					grant, text = grant.If("until", map[string]int{"end": end}), fmt.Sprint(text, " until ", end)
				}
				tuples, want[id] = append(tuples, grant), append(want[id], text)
			}
			if changes = append(changes, note(id, tuples...)); random.IntN(6) == 0 {
				changes[len(changes)-1], want[id] = removal(id), nil
			}
		}
		r.apply(changes...)
		for _, change := range changes {
			r.holds("note:"+change.ID, want[change.ID]...)
		}
	}
}

func TestAServerWithALowerLimitAndThenNone(t *testing.T) {
	t.Parallel()
	server := startServer(t, "--max-tuples-per-write=40")
	r := newRig(newStore(t, server), client.ClientConfiguration{RetryParams: &sdk.RetryParams{MaxRetry: 1, MinWaitInMs: 1}})
	changes := append(pairs(60), note("large", Grant("viewer", "user", numbered("u", 90)...)))
	for try := 0; errors.Join(r.send(changes...)...) != nil; try++ {
		if try == 3 {
			t.Fatalf("it still sends %s", r.requests())
		}
	}
	r.holds("note:large", numbered("viewer user:u", 90)...)

	server.Kill()
	for _, err := range r.send(pairs(500)...) {
		if err == nil || retry.IsPermanent(err) {
			t.Fatalf("with the store down, got %v", err)
		}
	}
	if r.reads > 100 {
		t.Errorf("it asked a store that is down %d times", r.reads)
	}
}
