package view

import (
	"cmp"
	"context"
	"errors"
	"math/big"
	"regexp"

	"github.com/ratchet/ratchet/internal/telemetry"
)

// Conflict is two different events whose versions do not say which came first: a fault of their producer.
//
// If they gave one field, or one key of a [Map], the same version, the greater event ID wins. IDs that are numbers compare as numbers,
// and are less than all others, which compare as bytes. If the IDs are equal too, a hash of the bodies decides.
//
// With an empty Field, a create lost to a delete that it seems to follow.
type Conflict struct {
	ModelID, Field string
	Version        int64
	// Winner and Loser are event IDs.
	Winner, Loser string
}

func newConflict(modelID, field string, winner, loser slot) Conflict {
	if winner.compare(loser) < 0 {
		winner, loser = loser, winner
	}
	return Conflict{ModelID: modelID, Field: field, Version: winner.Version, Winner: winner.EventID, Loser: loser.EventID}
}

// number bounds the exponent, so that an ID cannot ask for a huge value.
var number = regexp.MustCompile(`^-?\d+(\.\d+)?([eE][-+]?\d{1,3})?$`)

// compareIDs is a total order. Comparing a number with other text as bytes would make a cycle: 9, 10, 1a, 9.
func compareIDs(a, b string) int {
	if a == b {
		return 0
	}
	switch aIsNumber, bIsNumber := number.MatchString(a), number.MatchString(b); {
	case aIsNumber && bIsNumber:
		x, _ := new(big.Rat).SetString(a)
		y, _ := new(big.Rat).SetString(b)
		return cmp.Or(x.Cmp(y), cmp.Compare(a, b))
	case aIsNumber:
		return -1
	case bIsNumber:
		return 1
	}
	return cmp.Compare(a, b)
}

var errVersionReused = errors.New("the model was created again with the version of its deleted life: publish the create with a version above the delete's")

// lostCreate tells a create that starts its versions again from one that is merely late or repeated. Both lose to
// the delete. It is suspected if it is dated after the delete or shares its version, and certain if another
// create has its version.
func (s *state) lostCreate(c *change, deleted *mark) (suspected, certain bool) {
	if c.kind != create || deleted == nil || c.Version > deleted.Version {
		return false, false
	}
	if known := s.Created; known != nil && known.Version == c.Version {
		sameTime := known.Time.Equal(c.Time)
		if known.EventID != c.EventID && (known.EventID != "" || !sameTime) {
			return true, true
		}
		if sameTime {
			return false, false
		}
	}
	datedAfter := !deleted.Time.IsZero() && c.Time.After(deleted.Time)
	return datedAfter || c.Version == deleted.Version && s.Created != nil && s.Created.Version < c.Version, false
}

func (v *View[M]) report(ctx context.Context, conflicts []Conflict) {
	for _, c := range conflicts {
		message := "two events have the same version for one field"
		if c.Field == "" {
			message = "a create was dropped: its version must be above that of the model's delete"
		}
		v.log.WarnContext(ctx, message,
			"model_id", c.ModelID, "field", c.Field, "version", c.Version, "winner", c.Winner, "loser", c.Loser)
		v.counts.Count(telemetry.Conflict, 1)
		if v.config.OnConflict == nil {
			continue
		}
		if err := guard(func() error { v.config.OnConflict(c); return nil }); err != nil {
			v.log.ErrorContext(ctx, "OnConflict failed", "error", err)
		}
	}
}
