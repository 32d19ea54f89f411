package ops

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/telemetry"
)

// topCauses is how many causes a Tally names.
const topCauses = 10

// Status is the state of a whole program, across its instances.
type Status struct {
	Name       string           `json:"name"`
	Time       time.Time        `json:"time"`
	Sources    []Source         `json:"sources"`
	Instances  []Instance       `json:"instances"` // the live ones
	Neighbours []Neighbour      `json:"neighbours"`
	Waiting    Tally            `json:"waiting"`
	Dead       Tally            `json:"dead"`
	Resyncs    []ResyncProgress `json:"resyncs,omitempty"` // the unfinished ones
	// These three are for synced entities. HandBack is set for a program with markers, which another may share.
	Sinks      []Sink     `json:"sinks,omitempty"`
	Audit      *Audit     `json:"audit,omitempty"`
	HandBack   *HandBack  `json:"hand_back,omitempty"`
	Activities []Activity `json:"activities,omitempty"`
	Verdict    Verdict    `json:"verdict"`
}

// An Instance is one running process.
type Instance struct {
	ID      string    `json:"id"`
	Host    string    `json:"host"`
	Started time.Time `json:"started"`
	Seen    time.Time `json:"seen"`              // its last heartbeat
	Problem string    `json:"problem,omitempty"` // why it is not ready
	// Handled counts events by source, and Calls counts answered calls by
	// neighbour, from Started to Seen.
	Handled map[string]uint64 `json:"handled"`
	Calls   map[string]uint64 `json:"calls"`
}

// A Neighbour is a sink, lookup or store that the program calls.
type Neighbour struct {
	Name string `json:"name"`
	// Role is "sink", "lookup" or "store".
	Role string `json:"role"`
	// Down is true if any live instance cannot reach it, and Failing if it has lately answered one only with errors.
	Down    bool `json:"down"`
	Failing bool `json:"failing,omitempty"`
	// Since and Error describe either.
	Since time.Time `json:"since,omitzero"`
	Error string    `json:"error,omitempty"`
}

// A Tally counts waiting records or dead letters.
type Tally struct {
	Total  uint64  `json:"total"`
	Causes []Cause `json:"causes"` // the ten largest
}

// A Cause is what some records wait for, or why they are dead.
type Cause struct {
	Cause string `json:"cause"`
	Count uint64 `json:"count"`
}

// Backlog returns the backlog of all sources, and the age of its oldest event.
func (s Status) Backlog() (events uint64, age time.Duration) {
	for _, source := range s.Sources {
		events += source.Backlog
		if !source.Oldest.IsZero() {
			age = max(age, s.Time.Sub(source.Oldest))
		}
	}
	return events, age
}

// Status reads the state of the program from NATS. It needs no running instance.
func (a *API) Status(ctx context.Context) (Status, error) {
	if !a.engine.Env().JS.Conn().IsConnected() {
		return Status{}, errors.New("there is no connection to NATS, where the program's state is kept")
	}
	if err := a.attach(ctx); err != nil {
		return Status{}, err
	}
	status := Status{Name: a.Name()}
	var counts notes.Counts
	var reports []core.Instance
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { status.Sources = a.sources(ctx); return nil })
	group.Go(func() (err error) { reports, err = a.engine.Instances(ctx); return err })
	group.Go(func() (err error) { counts, err = a.engine.Notes().Counts(ctx); return err })
	group.Go(func() error { return a.describeSync(ctx, &status) })
	group.Go(func() error { status.Activities = a.activities(ctx); return nil })
	if err := group.Wait(); err != nil {
		return Status{}, err
	}
	status.Time, status.Instances, status.Neighbours = time.Now(), a.instances(reports), a.neighbours(reports)
	status.Waiting, status.Dead = tallyOf(counts.Waiting), tallyOf(counts.Dead)
	status.Verdict = status.judge(a.engine.Config().Lease / 2)
	return status, nil
}

// Running reports whether any instance is alive to do queued work.
func (a *API) Running(ctx context.Context) (bool, error) {
	if err := a.attach(ctx); err != nil {
		return false, err
	}
	reports, err := a.engine.Instances(ctx)
	return len(reports) > 0, err
}

func (a *API) instances(reports []core.Instance) []Instance {
	instances := make([]Instance, len(reports))
	for i, r := range reports {
		instances[i] = Instance{r.ID, r.Host, r.Started, r.Beat, strings.ReplaceAll(r.Problem, "\n", "; "), map[string]uint64{}, map[string]uint64{}}
		for _, count := range r.Counts {
			if t, ok := a.typeNamed(count.Type); ok && count.Outcome != telemetry.Retried.String() && count.Outcome != telemetry.Conflict.String() {
				instances[i].Handled[a.sourceOf(t).Name] += uint64(count.Total)
			}
		}
		for _, neighbour := range r.Dependencies {
			instances[i].Calls[neighbour.Name] = uint64(neighbour.Answered)
		}
	}
	slices.SortFunc(instances, func(x, y Instance) int { return x.Started.Compare(y.Started) })
	return instances
}

// neighbours has those that are declared here, and any that only an instance knows.
func (a *API) neighbours(reports []core.Instance) []Neighbour {
	all := []Neighbour{}
	for _, declared := range a.engine.Dependencies() {
		all = append(all, Neighbour{Name: declared.Name, Role: string(declared.Role)})
	}
	for _, instance := range reports {
		for _, r := range instance.Dependencies {
			seen := Neighbour{r.Name, string(r.Role), r.Down, r.Failing, r.Since, r.Error}
			switch i := slices.IndexFunc(all, func(n Neighbour) bool { return n.Name == r.Name }); {
			case i < 0:
				all = append(all, seen)
			case r.Down && (!all[i].Down || r.Since.Before(all[i].Since)), r.Failing && !all[i].Down:
				seen.Role = all[i].Role
				all[i] = seen
			}
		}
	}
	return all
}

func tallyOf(tally notes.Tally) Tally {
	groups := tally.Groups()
	return Tally{uint64(tally.Total()), causesOf(groups[:min(len(groups), topCauses)])}
}
