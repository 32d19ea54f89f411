package inbox

import (
	"context"
	"maps"
	"slices"
	"time"
)

// pageSet finds events by their page and key.
type pageSet map[string]map[string]*event

func (s pageSet) add(page string, e *event) {
	if s[page] == nil {
		s[page] = map[string]*event{}
	}
	s[page][e.key] = e
}

func (s pageSet) ids() []string { return slices.Collect(maps.Keys(s)) }

// visit calls f for each of the set's events that has an entry in one of pages.
func (s pageSet) visit(pages []*page, f func(e *event, stored *entry, page string)) {
	for _, p := range pages {
		for i := range p.entries {
			if e := s[p.id][p.entries[i].Key]; e != nil {
				f(e, &p.entries[i], p.id)
			}
		}
	}
}

// followMarkers replaces each marker among events with the event, if that is still in its page.
func (w *worker) followMarkers(ctx context.Context, events []event) error {
	set := pageSet{}
	for i := range events {
		if e := &events[i]; e.In != "" {
			set.add(e.In, e)
		}
	}
	return w.eachPage(ctx, set.ids(), func(pages []*page) error {
		set.visit(pages, func(e *event, stored *entry, page string) {
			stored.Marker = e.seq
			*e = stored.event(page)
		})
		return nil
	})
}

// readUnclaimed fills in those of the set's events that are unclaimed in their pages, without reading their markers.
func (w *worker) readUnclaimed(ctx context.Context, set pageSet) error {
	sure := time.Now().Add(time.Minute).Unix()
	return w.eachPage(ctx, set.ids(), func(pages []*page) error {
		unmarked := map[string]bool{}
		set.visit(pages, func(e *event, stored *entry, page string) {
			if stored.Expires < sure {
				unmarked[page] = true
			} else if stored.Record.Ticket == "" {
				*e = stored.event(page)
			}
		})
		// A marker has not been written yet, or may have expired. The event is read through it next.
		for _, p := range pages {
			if !unmarked[p.id] {
				continue
			}
			if _, err := w.seal(ctx, p); err != nil {
				return err
			}
		}
		return nil
	})
}

// claimInPages gives a ticket to events that are unclaimed in their pages, and sets the seq of any other to 0.
// It fails only when ctx ends.
func (w *worker) claimInPages(ctx context.Context, events []*event, ticket string) error {
	set := pageSet{}
	for _, e := range events {
		set.add(e.page, e)
	}
	won := make(map[*event]bool, len(events))
	err := w.persist(ctx, func() error {
		return w.eachPage(ctx, set.ids(), func(pages []*page) error {
			if err := w.changePages(ctx, pages, func(page string, stored *entry) bool {
				if set[page][stored.Key] != nil && stored.Record.Ticket == "" {
					stored.Record.Ticket = ticket
				}
				return true
			}); err != nil {
				return err
			}
			set.visit(pages, func(e *event, stored *entry, _ string) { won[e] = stored.Record.Ticket == ticket })
			return nil
		})
	})
	for _, e := range events {
		if !won[e] {
			e.seq = 0
		}
	}
	return err
}

// unpage takes events out of their pages: they are done, or have their own records. It fails only when ctx ends.
func (w *worker) unpage(ctx context.Context, events []*event) error {
	set := pageSet{}
	for _, e := range events {
		set.add(e.page, e)
		e.page = ""
	}
	return w.persist(ctx, func() error {
		return w.eachPage(ctx, set.ids(), func(pages []*page) error {
			return w.changePages(ctx, pages, func(page string, stored *entry) bool { return set[page][stored.Key] == nil })
		})
	})
}
