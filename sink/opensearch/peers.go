package opensearch

import (
	"cmp"
	"context"
	"slices"
	"time"

	json "github.com/goccy/go-json"

	kv "github.com/ratchet/ratchet/internal/store"
)

type phase string

const (
	starting    phase = "starting"
	serving     phase = "serving"
	fillingLive phase = "filling"
	rollingOut  phase = "rolling-out"
	fillingNext phase = "reindexing"
	held        phase = "held"
)

// report is what an instance's keeper last found.
type report struct {
	Phase phase `json:"phase"`
	// Index is the target that is being filled, or else the live one.
	Index string `json:"index,omitempty"`
	progress
	Foreign []string `json:"foreign,omitempty"`
	Error   string   `json:"error,omitempty"`
}

// peer is what a live instance's heartbeat says of an index. It is empty for a build that does not declare the index.
type peer struct {
	Definition string   `json:"definition"`
	Views      []string `json:"views,omitempty"`
	Targets    []string `json:"targets"`
	Report     report   `json:"report"`
}

func (p peer) writes(m member) bool { return slices.Contains(p.Targets, m.target()) }

// peers are the live instances, this one among them if it runs.
type peers struct {
	// list is in an order that is the same for everybody.
	list []peer
	// leading says that this instance is the first. It does the work that one is enough for.
	leading bool
}

func (all peers) all(holds func(peer) bool) bool {
	return len(all.list) > 0 && !slices.ContainsFunc(all.list, func(p peer) bool { return !holds(p) })
}

func (k *keeper) heartbeatPart() string { return "index " + k.name }

func (k *keeper) heartbeat() []byte {
	first, second := k.seen.Load().targets()
	own := peer{k.declared.hash, k.viewNames, []string{first.target(), second.target()}, *k.report.Load()}
	if failure := k.hookFailure.Load(); failure != nil && time.Now().Before(failure.until) {
		own.Report.Error = cmp.Or(own.Report.Error, failure.text)
	}
	return kv.Encode(own)
}

func (k *keeper) peers(ctx context.Context) (peers, error) {
	instances, err := k.engine.Instances(ctx)
	if err != nil {
		return peers{}, err
	}
	all := peers{make([]peer, len(instances)), len(instances) > 0 && instances[0].ID == k.engine.Env().Lease.Instance}
	for i, instance := range instances {
		if part := instance.Parts[k.heartbeatPart()]; part != nil {
			if err := json.Unmarshal(part, &all.list[i]); err != nil {
				return peers{}, err
			}
		}
	}
	return all, nil
}
