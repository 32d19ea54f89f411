package notes

import (
	"cmp"
	"maps"
	"slices"
)

// keptCauses is how many causes of each status the stored counts name.
const keptCauses = 100

// A Tally counts the notes of one status. As a change to the counts, its figures may be negative.
type Tally struct {
	Kinds  map[string]int64 `json:"kinds,omitempty"`
	Causes map[string]int64 `json:"causes,omitempty"`
}

// A Group is the notes of one cause.
type Group struct {
	Cause string
	Count int64
}

// Total returns how many notes there are.
func (t Tally) Total() int64 { return sum(t.Kinds) }

// Complete reports whether Causes accounts for every note. If not, it has the largest, and those may be short.
func (t Tally) Complete() bool { return sum(t.Causes) == t.Total() }

// Groups returns the causes, the largest first.
func (t Tally) Groups() []Group {
	groups := make([]Group, 0, len(t.Causes))
	for cause, count := range t.Causes {
		groups = append(groups, Group{cause, count})
	}
	slices.SortFunc(groups, func(x, y Group) int { return cmp.Or(cmp.Compare(y.Count, x.Count), cmp.Compare(x.Cause, y.Cause)) })
	return groups
}

func (t *Tally) count(note Listed, n int64) {
	t.Kinds, t.Causes = bump(t.Kinds, note.Kind, n), bump(t.Causes, note.Cause, n)
}

func (t *Tally) add(change Tally, sign int64) {
	for kind, n := range change.Kinds {
		t.Kinds = bump(t.Kinds, kind, sign*n)
	}
	for cause, n := range change.Causes {
		t.Causes = bump(t.Causes, cause, sign*n)
	}
}

// trim drops what is not above zero, and all but the largest causes.
func (t *Tally) trim(causes int) {
	none := func(_ string, n int64) bool { return n <= 0 }
	maps.DeleteFunc(t.Kinds, none)
	maps.DeleteFunc(t.Causes, none)
	if len(t.Causes) > causes {
		for _, group := range t.Groups()[causes:] {
			delete(t.Causes, group.Cause)
		}
	}
}

func bump(counts map[string]int64, name string, n int64) map[string]int64 {
	if counts == nil {
		counts = map[string]int64{}
	}
	counts[name] += n
	if counts[name] == 0 {
		delete(counts, name)
	}
	return counts
}

func sum(counts map[string]int64) (total int64) {
	for _, n := range counts {
		total += max(n, -n)
	}
	return total
}

// Counts are those of both statuses.
type Counts struct {
	Waiting Tally `json:"waiting"`
	Dead    Tally `json:"dead"`
}

// Of returns the tally of a status.
func (c *Counts) Of(status Status) *Tally {
	if status == Dead {
		return &c.Dead
	}
	return &c.Waiting
}

func (c *Counts) add(change Counts, sign int64) {
	c.Waiting.add(change.Waiting, sign)
	c.Dead.add(change.Dead, sign)
}

func (c *Counts) trim(causes int) {
	c.Waiting.trim(causes)
	c.Dead.trim(causes)
}

func (c *Counts) total() int64 { return c.Waiting.Total() + c.Dead.Total() }
