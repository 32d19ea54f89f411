package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/audit"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/reconcile"
)

const entityKind = "entity"

// A record is what an operator has named: an entity's record, a view's model or an inbox's event.
type record struct {
	Type core.Type
	ID   string
	// Key is the source key of an entity's record, and otherwise "type:id".
	Key string
}

// resolve reads a source key, its subject, or "type:id".
func (a *API) resolve(given string) (record, error) {
	key := strings.TrimPrefix(strings.TrimSpace(given), "$KV."+a.engine.Config().Bucket+".")
	var kinds []*entity.Kind
	if syncer := entity.Declared(a.engine); syncer != nil {
		kinds = syncer.Kinds()
	}
	name, id, _ := strings.Cut(key, ":")
	var prefixes, names []string
	for _, kind := range kinds {
		if prefixes = append(prefixes, kind.Prefix); name == kind.Name {
			key = kind.Prefix + id
		}
		if id, ok := strings.CutPrefix(key, kind.Prefix); ok {
			if id == "" || id == "*" || id == ">" {
				return record{}, notFoundf("%s is not a key: name one record, without wildcards", given)
			}
			t, _ := a.typeNamed(kind.Name)
			return record{t, id, key}, nil
		}
	}
	for _, t := range a.engine.Types() {
		if names = append(names, t.Name); t.Name == name && id != "" {
			return record{t, id, key}, nil
		}
	}
	forms := "type:id with the type " + anyOf(names)
	if len(prefixes) > 0 {
		forms = "a key that starts with " + anyOf(prefixes) + ", or " + forms
	}
	return record{}, notFoundf("%q names no record: give %s", given, forms)
}

// spellings returns the ID, and what it stands for if it was copied from a list that escaped it.
func (r record) spellings() []string {
	if raw, err := strconv.Unquote(`"` + strings.ReplaceAll(r.ID, `"`, `\"`) + `"`); err == nil && raw != r.ID {
		return []string{r.ID, raw}
	}
	return []string{r.ID}
}

// syncer returns the entities' machinery, once it has checked that the types are among them.
func (a *API) syncer(ctx context.Context, types []string) (*entity.Syncer, error) {
	for _, name := range types {
		if t, _ := a.typeNamed(name); t.Kind == "view" {
			return nil, fmt.Errorf("%s is a view, not a synced type: call its View.Rebuild to read its stream again", name)
		}
	}
	syncer := entity.Declared(a.engine)
	if syncer == nil {
		return nil, errors.New("this works on synced entities, and the program declares none")
	}
	for _, name := range types {
		if syncer.Kind(name) == nil {
			return nil, notFoundf("%q is not a synced type: choose from %s", name, anyOf(kindNames(syncer, nil)))
		}
	}
	return syncer, a.attach(ctx)
}

// kindNames returns the chosen types in the order of their declaration; none means all.
func kindNames(syncer *entity.Syncer, chosen []string) (names []string) {
	for _, kind := range syncer.Kinds() {
		if len(chosen) == 0 || slices.Contains(chosen, kind.Name) {
			names = append(names, kind.Name)
		}
	}
	return names
}

// A horizon is what the engine has still to do of its own accord, as of one moment.
type horizon struct {
	syncer *entity.Syncer
	settle time.Duration
	// acknowledged is the source revision up to which the consumer is done.
	acknowledged uint64
	// waking says that some parent's children are being built again, and scanning that the audit is to make up for a gap.
	waking, scanning bool
}

func (a *API) horizon(ctx context.Context, syncer *entity.Syncer) (horizon, error) {
	h := horizon{settle: a.engine.Config().Settle, syncer: syncer}
	position, err := syncer.Reader().Position(ctx)
	if err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return h, err
	}
	h.acknowledged = position.Done
	return h, a.refresh(ctx, &h)
}

func (a *API) refresh(ctx context.Context, h *horizon) error {
	ledger, err := audit.Declared(a.engine).Ledger(ctx)
	if err != nil {
		return err
	}
	h.scanning = slices.ContainsFunc(ledger.Passes, func(p audit.Pass) bool {
		return slices.Contains([]audit.Cause{audit.FirstPass, audit.NewType, audit.Takeover, audit.StateLost}, p.Cause)
	})
	h.waking, err = h.syncer.Waking(ctx)
	return err
}

// inFlight reports whether the engine is working on the record, or soon will unasked.
func (h horizon) inFlight(in entity.Inspection) bool {
	stored := in.Stored
	repeats := slices.ContainsFunc(in.Sinks, func(s entity.SinkState) bool {
		return s.Doubt.Repeat != 0 || time.Since(s.Doubt.Since.Std()) < h.settle
	})
	switch {
	case in.Held, stored.Unfinished, repeats:
		return true
	case in.Revision != 0 && in.Revision != stored.Seen.Number:
		return in.Revision > h.acknowledged || h.scanning
	case in.Err != nil || !in.Outdated:
		return false
	case in.Should == entity.ShouldBeUnknown: // its parent has changed
		return true
	}
	// A missing lookup is asked for again at intervals.
	return h.waking || h.scanning || slices.ContainsFunc(stored.Needs, func(n reconcile.Need) bool { return n.Lookup && !n.Never })
}
