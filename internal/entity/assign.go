package entity

import (
	"context"
	"slices"
	"strings"

	"github.com/ratchet/ratchet/internal/deliver"
	"github.com/ratchet/ratchet/internal/reconcile"
)

// sinkPlan is what is to happen to one record in one sink.
type sinkPlan struct {
	destination
	situation reconcile.Situation
	step      reconcile.Step
	// assigned is the holding until the step is done, and holding the one to store.
	assigned, holding reconcile.Holding
	messages          []deliver.Message
	// send is set once the sink has room for the step.
	send *send
}

// assignSinks gives each sink its step.
func (d *draft) assignSinks(ctx context.Context, p *plan) error {
	p.sinks, p.bytes = make([]sinkPlan, 0, min(len(d.destinations), 2)), 0 // every inbox is a destination, and few get anything
	var removal *Builder
	if p.Action == reconcile.Remove {
		removal = d.newBuilder(p.in.Created())
		removal.deleted = p.Next.Deleted
		if err := removal.remove(); err != nil {
			return err
		}
		p.builder = cmpBuilder(p.builder, removal)
	}
	for _, to := range d.destinations {
		if to.unknown && d.planner.dry {
			if to.Sink != to.original {
				continue // a copy may well be idle
			}
			to.key = d.lastSentTo(to)
		}
		s := sinkPlan{destination: to, situation: d.situation(p, to)}
		var err error
		switch p.Action {
		case reconcile.Keep:
			s.assigned = reconcile.Leave(s.situation.Held, s.situation.Busy, p.in.Result == reconcile.Blocked)
			if p.in.Result == reconcile.Blocked && (d.asked.force >= reconcile.Repair || s.assigned.Version < d.asked.resendBefore) {
				s.assigned.Print = 0 // so that it is sent once it can be built
			}
		case reconcile.Put:
			err = d.wantPut(ctx, p, &s)
		case reconcile.Remove:
			d.wantRemoved(p, &s, removal.messagesFor(to.original))
		}
		if err != nil {
			return err
		}
		if s.assigned.Sink != "" {
			s.holding = s.assigned
			p.sinks = append(p.sinks, s)
		}
		for _, m := range s.messages {
			p.bytes += len(m.Data)
		}
	}
	if p.builder != nil {
		p.bytes = max(p.bytes, p.builder.bytes) // it keeps its messages even if no sink needs them
	}
	p.foreign = d.foreignHoldings(p)
	return nil
}

// lastSentTo returns the key of the record's newest holding in a sink. It stands in for the target in a command, which knows none.
func (d *draft) lastSentTo(to destination) string {
	newest := reconcile.Holding{Sink: to.key}
	for _, h := range d.prior.Sinks {
		if h.Name() == to.Name() && h.Version >= newest.Version {
			newest = h
		}
	}
	return newest.Sink
}

// cmpBuilder returns the builder whose warnings and ancestors count.
func cmpBuilder(built, removal *Builder) *Builder {
	if built == nil {
		return removal
	}
	built.sends, built.warnings = nil, removal.warnings
	return built
}

func (d *draft) situation(p *plan, to destination) reconcile.Situation {
	held := d.prior.Holding(to.key)
	if !d.prior.Tracked && held.Sink == "" && !p.Adopt {
		held.Version = d.prior.Sent
	}
	if !d.prior.Tracked {
		held.Doubt.Since = max(held.Doubt.Since, d.prior.Unsure)
	}
	return reconcile.Situation{
		Held: held, Batch: to.batches, Adopt: p.Adopt && !to.batches, Busy: slices.Contains(d.busy, to.key),
		Resend: p.Resend || p.Action == reconcile.Put && held.Version < d.asked.resendBefore,
		Replay: d.asked.force >= reconcile.Replay,
		Urgent: p.revokes || p.Withdraws || p.Action == reconcile.Remove && held.Revision != 0 && !held.Gone,
		Now:    d.now, Settle: d.planner.config.Settle,
	}
}

// wantPut wants the record as it is built, unless the sink must first lose a version that is revoked.
func (d *draft) wantPut(ctx context.Context, p *plan, s *sinkPlan) error {
	if s.situation.Held.Withdraw {
		removal := d.newBuilder(p.in.Created())
		if err := removal.remove(); err != nil {
			return err
		}
		if messages := removal.messagesFor(s.original); s.batches || len(messages) > 0 {
			d.wantRemoved(p, s, messages)
			return nil
		}
	}
	return d.wantBuilt(ctx, p, s)
}

// wantBuilt compares what the sink confirmed with the record as it would have been built then. If they differ,
// it wants the record as it is built now.
func (d *draft) wantBuilt(ctx context.Context, p *plan, s *sinkPlan) error {
	situation, held := &s.situation, s.situation.Held
	want := func(b *Builder) {
		s.messages = b.messagesFor(s.original)
		situation.Want.Print, situation.Want.Created = fingerprint(s.messages), b.created && b.askedCreated
		if len(s.messages) == 0 && s.batches && (held.Sink != "" || p.Unknown) {
			situation.Want.Print = reconcile.Absent
		}
	}
	situation.Want = reconcile.Want{Sink: s.key, Revision: p.in.From.Number}
	then := p.builder
	if held.Print != 0 && !situation.Resend && (s.batches || held.Revision == p.in.From.Number) {
		var err error
		if then, err = d.buildAs(ctx, held.Created); err != nil {
			return err
		}
	}
	want(then)
	situation.Want.AsConfirmed = situation.Want.Print
	s.assigned, s.step = reconcile.Assign(situation)
	if created := p.in.Created(); s.step == reconcile.Send && then.askedCreated && then.created != created {
		now, err := d.buildAs(ctx, created)
		if err != nil {
			return err
		}
		want(now)
		s.assigned, s.step = reconcile.Assign(situation)
	}
	if s.step != reconcile.Send {
		s.messages = nil
	}
	return nil
}

func (d *draft) wantRemoved(p *plan, s *sinkPlan, messages []deliver.Message) {
	situation := &s.situation
	situation.Want = reconcile.Want{Sink: s.key, Revision: p.Next.Seen.Number}
	// A key that cannot be asked for was never sent, but an operator may have found its ID in a store.
	sendable := validID(d.id) || d.asked.force == reconcile.Evict
	if sendable && (len(messages) > 0 || s.batches && (situation.Held.Sink != "" || p.Unknown)) {
		situation.Want.Print, situation.Want.AsConfirmed = reconcile.Absent, reconcile.Absent
	}
	s.assigned, s.step = reconcile.Assign(situation)
	if s.step == reconcile.Send {
		s.messages = messages
	}
}

// foreignHoldings returns those of the sinks and targets that only other instances write to, or that none does now.
// If the record may have changed, they no longer know what those hold.
func (d *draft) foreignHoldings(p *plan) (foreign []reconcile.Holding) {
	changed := p.Action != reconcile.Keep && (p.Next.Built() != d.prior.Built() || p.Next.Live != d.prior.Live ||
		p.Next.Answers != d.prior.Answers || !slices.Equal(p.Next.Needs, d.prior.Needs))
	known := !slices.ContainsFunc(d.destinations, func(to destination) bool { return to.unknown })
	for _, h := range d.prior.Sinks {
		switch _, target, targeted := strings.Cut(h.Sink, reconcile.TargetMark); {
		case slices.ContainsFunc(d.destinations, func(to destination) bool { return to.key == h.Sink }):
			continue
		case targeted && known && (target == "" || d.notice.Destinations != nil && !slices.Contains(d.notice.Destinations, h.Sink)):
			continue
		case changed && (!h.Gone || p.Next.Live):
			h.Print = 0
		}
		foreign = append(foreign, h)
	}
	return foreign
}

// conclude puts the sinks' holdings into the next state.
func (p *plan) conclude(prior *reconcile.State) {
	if p.builder == nil && p.sinks == nil {
		return // it is left alone
	}
	holdings := make([]reconcile.Holding, len(p.sinks), len(p.sinks)+len(p.foreign))
	for i := range p.sinks {
		holdings[i] = p.sinks[i].holding
	}
	p.Next.Conclude(prior, holdings, p.in.Malformed)
	p.Next.Sinks = append(holdings, p.foreign...) //nolint:gocritic // one list
}
