package ratchet_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/embedded"
)

type product struct {
	Name   string `json:"name" ratchet:"required"`
	Seller string `json:"seller"`
	Region string `json:"region"`
}

// A batch sink gets whole changes with their versions, and removals without any Remove.
func ExampleNewBatchSink() {
	shop := openShop()
	defer shop.close()

	search := ratchet.NewBatchSink(shop.engine, "search", func(_ context.Context, changes []ratchet.Change) []error {
		for _, c := range changes {
			if c.Removed {
				shop.say("delete %s:%s", c.Type, c.ID)
			} else {
				shop.say("index %s:%s as %s", c.Type, c.ID, c.Messages[0].Data)
			}
		}
		return nil
	})
	ratchet.Sync(shop.engine, ratchet.Entity[product]{
		Name: "product", Prefix: "product.",
		Build: func(_ context.Context, b *ratchet.Builder, p product) error {
			b.Send(search, ratchet.Message{Data: []byte(p.Name)})
			return nil
		},
	})

	shop.run()
	shop.put("product.p1", `{"name": "Kettle"}`)
	shop.delete("product.p1")
	// Output:
	// index product:p1 as Kettle
	// delete product:p1
}

// A child waits for its parent, follows what it shares, and goes with it.
func ExampleSyncParent() {
	shop := openShop()
	defer shop.close()

	feed := ratchet.NewSink(shop.engine, "feed", func(_ context.Context, m ratchet.Message) error {
		shop.say("%s %s", m.Subject, m.Data)
		return nil
	})
	type seller struct{ Name string }
	sellers := ratchet.SyncParent(shop.engine, ratchet.Entity[seller]{Name: "seller", Prefix: "seller."},
		ratchet.Share[seller, string]{From: func(s seller) string { return s.Name }})
	ratchet.Sync(shop.engine, ratchet.Entity[product]{
		Name: "product", Prefix: "product.",
		Build: func(_ context.Context, b *ratchet.Builder, p product) error {
			name, err := sellers.Get(b, p.Seller)
			if err != nil {
				return err
			}
			b.Send(feed, ratchet.Message{Subject: "put", Data: []byte(p.Name + " by " + name)})
			return nil
		},
		Remove: func(b *ratchet.Builder) error {
			b.Send(feed, ratchet.Message{Subject: "remove", Data: []byte(b.ID())})
			return nil
		},
	})

	shop.run()
	shop.write("product.p1", `{"name": "Kettle", "seller": "s1"}`)
	shop.put("seller.s1", `{"name": "Acme"}`)
	shop.put("seller.s1", `{"name": "Acme Ltd"}`)
	shop.delete("seller.s1")
	// Output:
	// put Kettle by Acme
	// put Kettle by Acme Ltd
	// remove p1
}

// A record is live without an optional parent, and follows it as it comes and goes.
func ExampleParent_Optional() {
	shop := openShop()
	defer shop.close()
	search := shop.search()

	type seller struct{ Name string }
	sellers := ratchet.SyncParent(shop.engine, ratchet.Entity[seller]{Name: "seller", Prefix: "seller."}, ratchet.ShareAll[seller]())
	ratchet.Sync(shop.engine, ratchet.Entity[product]{
		Name: "product", Prefix: "product.",
		Build: func(_ context.Context, b *ratchet.Builder, p product) error {
			s, found, err := sellers.Optional(b, p.Seller)
			if found {
				p.Name += " by " + s.Name
			}
			b.Send(search, ratchet.Message{Data: []byte(p.Name)})
			return err
		},
	})

	shop.run()
	shop.put("product.p1", `{"name": "Kettle", "seller": "s1"}`)
	shop.put("seller.s1", `{"name": "Acme"}`)
	shop.delete("seller.s1")
	// Output:
	// Kettle
	// Kettle by Acme
	// Kettle
}

// A parent reads its children, and is built again when they change.
func ExampleSyncChildren() {
	shop := openShop()
	defer shop.close()
	search := shop.search()

	type review struct {
		Product string
		Stars   int
	}
	reviews := ratchet.SyncChildren(shop.engine, ratchet.Entity[review]{Name: "review", Prefix: "review."},
		ratchet.Child[review, int]{
			Parent: func(r review) string { return r.Product },
			Share:  func(r review) int { return r.Stars },
		})
	ratchet.Sync(shop.engine, ratchet.Entity[product]{
		Name: "product", Prefix: "product.",
		Build: func(_ context.Context, b *ratchet.Builder, p product) error {
			stars, err := reviews.Get(b)
			b.Send(search, ratchet.Message{Data: fmt.Append(nil, p.Name, " ", stars)})
			return err
		},
	})

	shop.run()
	shop.put("product.p1", `{"name": "Kettle"}`)
	shop.put("review.r2", `{"product": "p1", "stars": 5}`)
	shop.put("review.r1", `{"product": "p1", "stars": 3}`)
	shop.delete("review.r2")
	// Output:
	// Kettle []
	// Kettle [5]
	// Kettle [3 5]
	// Kettle [3]
}

// A lookup is asked once for a key, however many records need it, and again when it is told of a change.
func ExampleLookup_Changed() {
	shop := openShop()
	defer shop.close()

	names := make(chan string, 2)
	names <- "Bohemia"
	names <- "Czechia"
	regions := ratchet.NewLookup(shop.engine, "regions", func(context.Context, string) (string, error) { return <-names, nil })
	search := shop.search()
	ratchet.Sync(shop.engine, ratchet.Entity[product]{
		Name: "product", Prefix: "product.",
		Build: func(_ context.Context, b *ratchet.Builder, p product) error {
			region, err := regions.Get(b, p.Region)
			b.Send(search, ratchet.Message{Data: []byte(p.Name + " from " + region)})
			return err
		},
	})

	shop.run()
	shop.put("product.p1", `{"name": "Glass", "region": "cz"}`)
	must(regions.Changed(context.Background(), "cz"))
	shop.print()
	// Output:
	// Glass from Bohemia
	// Glass from Czechia
}

func ExampleDecode() {
	var p struct {
		Name  string `json:"name" ratchet:"required"`
		Stock int    `json:"stock"`
	}
	fmt.Println(ratchet.Decode([]byte(`{"name": "Kettle", "stock": "3"}`), &p), p)
	fmt.Println(ratchet.Decode([]byte(`{"name": "Kettle", "stock": "some"}`), &p))
	// Output:
	// <nil> {Kettle 3}
	// field stock needs a whole number that fits an int
}

// exampleShop is an engine and its bucket, on a server in this process.
type exampleShop struct {
	engine *ratchet.Engine
	bucket jetstream.KeyValue
	said   chan string
	undo   []func()
}

func openShop() *exampleShop {
	dir, err := os.MkdirTemp("", "example")
	must(err)
	server, err := embedded.Start(embedded.Options{Dir: dir})
	must(err)
	conn, err := nats.Connect(server.URL())
	must(err)
	js, err := jetstream.New(conn)
	must(err)
	s := &exampleShop{said: make(chan string, 10), undo: []func(){conn.Close, server.Stop, func() { _ = os.RemoveAll(dir) }}}
	s.bucket, err = js.CreateKeyValue(context.Background(), jetstream.KeyValueConfig{Bucket: "shop"})
	must(err)
	s.engine, err = ratchet.New(js, ratchet.Config{Name: "shop", Bucket: "shop", Logger: slog.New(slog.DiscardHandler)})
	must(err)
	return s
}

// search declares a sink that says each document.
func (s *exampleShop) search() *ratchet.Sink {
	return ratchet.NewBatchSink(s.engine, "search", func(_ context.Context, changes []ratchet.Change) []error {
		s.say("%s", changes[0].Messages[0].Data)
		return nil
	})
}

func (s *exampleShop) run() {
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- s.engine.Run(ctx) }()
	s.undo = append([]func(){stop, func() { must(<-ended) }}, s.undo...)
}

func (s *exampleShop) close() {
	for _, undo := range s.undo {
		undo()
	}
}

func (s *exampleShop) say(format string, args ...any) { s.said <- fmt.Sprintf(format, args...) }

// print prints the next thing that a sink says.
func (s *exampleShop) print() { fmt.Println(<-s.said) }

func (s *exampleShop) write(key, value string) {
	_, err := s.bucket.PutString(context.Background(), key, value)
	must(err)
}

func (s *exampleShop) put(key, value string) {
	s.write(key, value)
	s.print()
}

func (s *exampleShop) delete(key string) {
	must(s.bucket.Delete(context.Background(), key))
	s.print()
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
