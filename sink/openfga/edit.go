package openfga

import (
	"fmt"
	"slices"
	"strings"

	sdk "github.com/openfga/go-sdk"
	"github.com/openfga/go-sdk/client"
)

// maxRequestBytes keeps tuples with large conditions under the server's limit on a message, which is about twice this.
const maxRequestBytes = 256 << 10

// An edit turns the tuples that an object holds into those that it should.
type edit struct {
	object          string
	deletes, writes []tuple
	// invalid says why the writes cannot be made.
	invalid error
	// outcome is where the change's error goes.
	outcome *error
}

// difference returns the tuples of a that b lacks.
func difference(a, b []tuple) []tuple {
	known := make(map[tuple]struct{}, len(b))
	for _, t := range b {
		known[t] = struct{}{}
	}
	var rest []tuple
	for _, t := range a {
		if _, found := known[t]; !found {
			rest = append(rest, t)
		}
	}
	return rest
}

// size is how much of a request something takes.
type size struct{ tuples, bytes int }

func (s size) plus(other size) size { return size{s.tuples + other.tuples, s.bytes + other.bytes} }

func (s size) fits(maxTuples int) bool { return s.tuples <= maxTuples && s.bytes <= maxRequestBytes }

func (e edit) sizeOf(t tuple) size {
	return size{1, len(e.object) + len(t.Relation) + len(t.User) + len(t.Condition) + len(t.Context)}
}

func (e edit) size() (total size) {
	for _, t := range slices.Concat(e.deletes, e.writes) {
		total = total.plus(e.sizeOf(t))
	}
	return total
}

// atomic reports whether e can be one request. A request cannot both delete and write a tuple, as a new condition needs.
func (e edit) atomic(maxTuples int) bool {
	return e.size().fits(maxTuples) && !slices.ContainsFunc(e.deletes, func(old tuple) bool {
		_, rewritten := slices.BinarySearchFunc(e.writes, old, compareKeys)
		return rewritten
	})
}

// steps splits e into requests. All deletes come first, so that the old grants and the new never stand together.
func (e edit) steps(maxTuples int) (steps []edit) {
	for _, part := range e.split(e.deletes, maxTuples) {
		steps = append(steps, edit{object: e.object, deletes: part, outcome: e.outcome})
	}
	for _, part := range e.split(e.writes, maxTuples) {
		steps = append(steps, edit{object: e.object, writes: part, outcome: e.outcome})
	}
	return steps
}

func (e edit) split(tuples []tuple, maxTuples int) (parts [][]tuple) {
	var used size
	for _, t := range tuples {
		used = used.plus(e.sizeOf(t))
		if len(parts) == 0 || !used.fits(maxTuples) {
			parts, used = append(parts, nil), e.sizeOf(t)
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], t)
	}
	return parts
}

// refusal says what the model would have to allow. OpenFGA's own reason quotes the user.
func (e edit) refusal() error {
	var needs []string
	for _, t := range e.writes {
		needs = append(needs, t.restriction())
	}
	slices.Sort(needs)
	name, _, _ := strings.Cut(e.object, ":")
	return fmt.Errorf("OpenFGA refused a tuple as invalid: check that type %s of the model has %s", name, strings.Join(slices.Compact(needs), ", "))
}

func requestOf(edits []edit) (request client.ClientWriteRequest) {
	for _, e := range edits {
		for _, t := range e.deletes {
			request.Deletes = append(request.Deletes, sdk.TupleKeyWithoutCondition{Object: e.object, Relation: t.Relation, User: t.User})
		}
		for _, t := range e.writes {
			request.Writes = append(request.Writes, t.on(e.object))
		}
	}
	return request
}
