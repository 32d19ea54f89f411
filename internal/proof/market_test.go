package proof

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/wire"
	"github.com/ratchet/ratchet/ratchettest"
)

// The market is the catalogue for relations. A vendor and a rating only serve others. An aisle is a parent and a
// child of aisles. A ware can go without its vendor and its aisle. A remark needs the ware that reads it.
type (
	vendor struct{ Name string }
	aisle  struct{ Name, In string }
	ware   struct{ Name, Vendor, Aisle string }
	remark struct{ Ware, Text string }
	rating struct {
		Ware  string
		Stars int
	}
)

// stall is the version of the program that an instance runs.
type stall struct {
	// plainRemarks declares remarks as a type that nothing reads, and bonus is added to each rating's stars.
	plainRemarks bool
	bonus        int
}

func (s stall) declare(e *ratchet.Engine) {
	index := ratchet.NewRequestSink(e, "index", ratchettest.Confirm)
	put := func(b *ratchet.Builder, kind, document string) error {
		b.Send(index, ratchet.Message{Subject: "index." + kind + "." + b.ID(), Data: []byte(document)})
		return nil
	}
	remove := func(kind string) func(*ratchet.Builder) error {
		return func(b *ratchet.Builder) error { return put(b, kind, gone) }
	}
	var (
		aisles  *ratchet.Parent[aisle]
		inner   *ratchet.Children[struct{}]
		wares   *ratchet.Parent[string]
		stocked *ratchet.Children[string]
		remarks *ratchet.Children[remark]
	)
	vendors := ratchet.SyncParent(e, ratchet.Entity[vendor]{Name: "vendor", Prefix: "vendor."}, ratchet.ShareAll[vendor]())
	ratings := ratchet.SyncChildren(e, ratchet.Entity[rating]{Name: "rating", Prefix: "rating."}, ratchet.Child[rating, int]{
		Parent: func(r rating) string { return r.Ware }, Share: func(r rating) int { return r.Stars + s.bonus },
	})
	remarkType := ratchet.Entity[remark]{Name: "remark", Prefix: "remark.", Remove: remove("remark"),
		Build: func(_ context.Context, b *ratchet.Builder, r remark) error {
			name, err := wares.Get(b, r.Ware)
			return errors.Join(err, put(b, "remark", r.Text+" on "+name))
		},
	}
	if s.plainRemarks {
		ratchet.Sync(e, remarkType)
	} else {
		remarks = ratchet.SyncChildren(e, remarkType, ratchet.Child[remark, remark]{Parent: func(r remark) string { return r.Ware }})
	}
	aisles, inner = ratchet.SyncParentAndChildren(e, ratchet.Entity[aisle]{Name: "aisle", Prefix: "aisle.", Remove: remove("aisle"),
		Build: func(_ context.Context, b *ratchet.Builder, a aisle) error {
			above, _, aboveErr := aisles.Optional(b, a.In)
			ids, idsErr := inner.IDs(b)
			names, namesErr := stocked.Get(b)
			return errors.Join(aboveErr, idsErr, namesErr, put(b, "aisle", fmt.Sprint(a.Name, " in ", above.Name, ids, names)))
		},
	}, ratchet.ShareAll[aisle](), ratchet.Child[aisle, struct{}]{Parent: func(a aisle) string { return a.In }})

	nameOf := func(w ware) string { return w.Name }
	wares, stocked = ratchet.SyncParentAndChildren(e, ratchet.Entity[ware]{Name: "ware", Prefix: "ware.", Remove: remove("ware"),
		Build: func(_ context.Context, b *ratchet.Builder, w ware) (err error) {
			page := warePage{name: w.Name}
			if page.vendor, _, err = vendors.Optional(b, w.Vendor); err != nil {
				return err
			}
			for id := w.Aisle; id != ""; {
				a, _, err := aisles.Optional(b, id)
				if err != nil {
					return err
				}
				page.path, id = page.path+"/"+a.Name, a.In
			}
			if page.stars, err = ratings.Get(b); err == nil && remarks != nil {
				page.remarks, err = remarks.Get(b)
			}
			return errors.Join(err, put(b, "ware", page.String()))
		},
	}, ratchet.Share[ware, string]{From: nameOf}, ratchet.Child[ware, string]{Parent: func(w ware) string { return w.Aisle }, Share: nameOf})
}

type warePage struct {
	name, path string
	vendor     vendor
	stars      []int
	remarks    []remark
}

func (p warePage) String() string {
	sum := 0
	for _, stars := range p.stars {
		sum += stars
	}
	return fmt.Sprintf("%s by %s in %s: %d stars from %d %v, %d remarks %.20v",
		p.name, p.vendor.Name, p.path, sum, len(p.stars), p.stars[:min(len(p.stars), 8)], len(p.remarks), p.remarks[:min(len(p.remarks), 8)])
}

// market is a world with that catalogue. Only the test's goroutine uses it.
type market struct {
	*world
	stall
	records map[string]any
}

func newMarket(t *testing.T) *market { return marketOf(newWorld(t)) }

func marketOf(w *world) *market { return &market{world: w, records: map[string]any{}} }

func (m *market) put(record any, keys ...string) {
	m.t.Helper()
	var messages []*nats.Msg
	for _, key := range keys {
		m.records[key], messages = record, append(messages, m.encode(key, record))
	}
	m.write(messages...)
}

func (m *market) drop(key, operation string) {
	m.t.Helper()
	delete(m.records, key)
	m.remove(key, operation)
}

// open runs an instance of the market's stall behind a proxy.
func (m *market) open(changes ...func(*ratchet.Config)) *instance {
	proxy := m.server.Proxy()
	i := m.openOn(proxy.Connect(), changes...)
	i.Proxy = proxy
	return i
}

func (m *market) openOn(js jetstream.JetStream, changes ...func(*ratchet.Config)) *instance {
	cfg := ratchet.Config{Name: program, Bucket: sourceBucket, Settle: shortSettle, Logger: slog.New(slog.NewTextHandler(&m.log, nil))}
	for _, change := range changes {
		change(&cfg)
	}
	engine, err := ratchet.New(js, cfg)
	m.must(err)
	m.declare(engine)
	return &instance{Engine: engine, js: js, stop: ratchettest.Run(m.t, func(ctx context.Context) error {
		if err := engine.Run(ctx); !errors.Is(err, nats.ErrConnectionClosed) { // as kill leaves it
			return err
		}
		return nil
	})}
}

// pages is what the index should hold: a plain function of the records.
func (m *market) pages() map[string]string {
	stars, remarks, inner, stocked := map[string][]int{}, map[string][]remark{}, map[string][]string{}, map[string][]string{}
	for _, key := range slices.Sorted(maps.Keys(m.records)) {
		switch r := m.records[key].(type) {
		case rating:
			stars[r.Ware] = append(stars[r.Ware], r.Stars+m.bonus)
		case remark:
			if !m.plainRemarks {
				remarks[r.Ware] = append(remarks[r.Ware], r)
			}
		case aisle:
			inner[r.In] = append(inner[r.In], strings.TrimPrefix(key, "aisle."))
		case ware:
			stocked[r.Aisle] = append(stocked[r.Aisle], r.Name)
		}
	}
	pages := map[string]string{}
	for key, record := range m.records {
		_, id, _ := strings.Cut(key, ".")
		switch r := record.(type) {
		case remark:
			if w, found := m.records["ware."+r.Ware].(ware); found {
				pages[key] = r.Text + " on " + w.Name
			}
		case aisle:
			above, _ := m.records["aisle."+r.In].(aisle)
			pages[key] = fmt.Sprint(r.Name, " in ", above.Name, inner[id], stocked[id])
		case ware:
			page := warePage{name: r.Name, stars: stars[id], remarks: remarks[id]}
			page.vendor, _ = m.records["vendor."+r.Vendor].(vendor)
			for id := r.Aisle; id != ""; {
				a, _ := m.records["aisle."+id].(aisle)
				page.path, id = page.path+"/"+a.Name, a.In
			}
			pages[key] = page.String()
		}
	}
	return pages
}

func (m *market) indexed() error { return differences("the index", held(m.index), m.pages()) }

func (m *market) settle() {
	m.t.Helper()
	ratchettest.Eventually(m.t, func() error { return errors.Join(m.acknowledged(), m.indexed()) })
}

// keys lists the subjects of one of the engine's streams.
func (m *market) keys(stream, filter string) ([]string, error) {
	client := wire.New(m.js.Conn())
	defer client.Close()
	listing, err := store.Own(m.js, client, stream, "").List(m.t.Context(), filter)
	return listing.Keys, err
}
