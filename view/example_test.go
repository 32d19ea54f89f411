package view_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/embedded"
	"github.com/ratchet/ratchet/view"
	"github.com/ratchet/ratchet/view/natskv"
)

type Product struct {
	Title    view.Field[string] `json:"title"`
	Discount view.Field[int]    `json:"discount"`
}

type Listed struct {
	Title string `json:"title"`
}

type Discounted struct {
	Percent int `json:"percent"`
}

func declareProducts(engine *ratchet.Engine, config view.Config) *view.View[Product] {
	products := view.New[Product](engine, config)
	view.OnCreate(products, "listed", func(e view.Event[Listed]) Product {
		return Product{Title: view.Set(e.Body.Title)}
	})
	view.OnUpdate(products, "discounted", func(e view.Event[Discounted]) Product {
		return Product{Discount: view.Set(e.Body.Percent)}
	})
	view.OnUpdate(products, "sale-ended", func(view.Event[struct{}]) Product {
		return Product{Discount: view.Clear[int]()}
	})
	view.OnDelete(products, "withdrawn")
	return products
}

// An update that arrives before its create takes effect when the create does. The hook tells of the result.
func Example() {
	ctx, js, stop := startNATS()
	defer stop()
	engine := value(ratchet.New(js, ratchet.Config{Name: "shop", Logger: quiet}))
	products := declareProducts(engine, view.Config{Name: "products", Stream: "PRODUCTS"})

	ctx, finish := context.WithCancel(ctx)
	defer finish()
	products.OnChange(func(_ context.Context, id string, p *view.Model[Product]) error {
		if p != nil && p.Data.Discount.IsSet() {
			fmt.Printf("%s: %s, %d%% off\n", id, p.Data.Title.Value(), p.Data.Discount.Value())
			finish()
		}
		return nil
	})

	value(js.Publish(ctx, "products.p1", []byte(`{"eventId":"b","type":"discounted","modelId":"p1","version":2,"body":{"percent":20}}`)))
	value(js.Publish(ctx, "products.p1", []byte(`{"eventId":"a","type":"listed","modelId":"p1","version":1,"body":{"title":"Kettle"}}`)))
	check(engine.Run(ctx))
	// Output: p1: Kettle, 20% off
}

// Here the subject and the headers are the envelope, and the message is the body.
func ExampleConfig_envelope() {
	ctx, js, stop := startNATS()
	defer stop()
	engine := value(ratchet.New(js, ratchet.Config{Name: "shop", Logger: quiet}))
	products := declareProducts(engine, view.Config{
		Name: "products", Stream: "PRODUCTS",
		Envelope: func(m view.Message) (view.RawEvent, error) {
			version, err := strconv.ParseInt(m.Header.Get("Revision"), 10, 64)
			if err != nil {
				return view.RawEvent{}, errors.New("the Revision header is not a number")
			}
			return view.RawEvent{
				ID: m.Header.Get("Id"), Type: m.Header.Get("Type"), ModelID: m.Subject[len("products."):], Version: version, Body: m.Data,
			}, nil
		},
	})

	ctx, finish := context.WithCancel(ctx)
	defer finish()
	products.OnChange(func(_ context.Context, id string, p *view.Model[Product]) error {
		fmt.Println(id, p.Data.Title.Value(), p.Data.Title.Version())
		finish()
		return nil
	})

	value(js.PublishMsg(ctx, &nats.Msg{
		Subject: "products.p1", Header: nats.Header{"Id": {"a"}, "Type": {"listed"}, "Revision": {"7"}}, Data: []byte(`{"title":"Kettle"}`),
	}))
	check(engine.Run(ctx))
	// Output: p1 Kettle 7
}

// A view that is fed from another broker needs no engine.
func ExampleView_Apply() {
	ctx, js, stop := startNATS()
	defer stop()
	products := declareProducts(nil, view.Config{Name: "products", Store: natskv.New(js, natskv.Config{Bucket: "products"})})

	err := products.Apply(ctx,
		view.RawEvent{ID: "c", Type: "sale-ended", ModelID: "p1", Version: 3},
		view.RawEvent{ID: "a", Type: "listed", ModelID: "p1", Version: 1, Body: []byte(`{"title":"Kettle"}`)},
		view.RawEvent{ID: "b", Type: "discounted", ModelID: "p1", Version: 2, Body: []byte(`{"percent":20}`)},
		view.RawEvent{ID: "d", Type: "discounted", ModelID: "p1", Version: 4, Body: []byte(`{"percent":"half"}`)},
	)
	if rejected, ok := errors.AsType[*view.RejectedError](err); ok {
		fmt.Println(rejected)
	}
	fmt.Printf("%s\n", value(json.Marshal(value(products.Get(ctx, "p1")).Data)))
	// Output:
	// 1 rejected; event 3: body: field percent needs a whole number that fits an int
	// {"title":{"version":1,"data":"Kettle"},"discount":{"version":3}}
}

func ExampleView_List() {
	ctx, js, stop := startNATS()
	defer stop()
	products := declareProducts(nil, view.Config{Name: "products", Store: natskv.New(js, natskv.Config{Bucket: "products"})})
	for _, id := range []string{"p1", "p2", "p3", "p4"} {
		check(products.Apply(ctx, view.RawEvent{ID: id, Type: "listed", ModelID: id, Version: 1, Body: []byte(`{}`)}))
	}
	check(products.Apply(ctx, view.RawEvent{ID: "w", Type: "withdrawn", ModelID: "p2", Version: 2}))

	for cursor := ""; ; {
		page, next, err := products.List(ctx, cursor, 2)
		check(err)
		for _, product := range page {
			fmt.Println(product.ID)
		}
		if cursor = next; cursor == "" {
			break
		}
	}
	// Output:
	// p1
	// p3
	// p4
}

// Each key of a Map moves forward on its own, so a late event adds its item and brings back no removed one.
func ExampleMap() {
	type Line struct {
		SKU      string `json:"sku"`
		Quantity int    `json:"quantity"`
	}
	type Order struct {
		Items view.Map[int] `json:"items"`
	}
	ctx, js, stop := startNATS()
	defer stop()
	orders := view.New[Order](nil, view.Config{Name: "orders", Store: natskv.New(js, natskv.Config{Bucket: "orders"})})
	view.OnCreate(orders, "placed", func(view.Event[struct{}]) Order { return Order{} })
	view.OnUpdate(orders, "added", func(e view.Event[Line]) Order {
		return Order{Items: view.Map[int]{e.Body.SKU: view.Set(e.Body.Quantity)}}
	})
	view.OnUpdate(orders, "removed", func(e view.Event[Line]) Order {
		return Order{Items: view.Map[int]{e.Body.SKU: view.Clear[int]()}}
	})

	for _, e := range []view.RawEvent{
		{ID: "e5", Type: "removed", ModelID: "o1", Version: 5, Body: []byte(`{"sku":"toaster"}`)},
		{ID: "e4", Type: "added", ModelID: "o1", Version: 4, Body: []byte(`{"sku":"mug","quantity":6}`)},
		{ID: "e3", Type: "added", ModelID: "o1", Version: 3, Body: []byte(`{"sku":"toaster","quantity":1}`)},
		{ID: "e2", Type: "added", ModelID: "o1", Version: 2, Body: []byte(`{"sku":"kettle","quantity":1}`)},
		{ID: "e1", Type: "placed", ModelID: "o1", Version: 1},
	} {
		check(orders.Apply(ctx, e))
	}
	for sku, quantity := range value(orders.Get(ctx, "o1")).Data.Items.All() {
		fmt.Println(quantity, sku)
	}
	// Output:
	// 1 kettle
	// 6 mug
}

func ExampleConflict() {
	ctx, js, stop := startNATS()
	defer stop()
	products := declareProducts(nil, view.Config{
		Name: "products", Store: natskv.New(js, natskv.Config{Bucket: "products"}),
		OnConflict: func(c view.Conflict) { fmt.Printf("%+v\n", c) },
	})
	check(products.Apply(ctx,
		view.RawEvent{ID: "b", Type: "listed", ModelID: "p1", Version: 1, Body: []byte(`{"title":"Kettle"}`)},
		view.RawEvent{ID: "a", Type: "listed", ModelID: "p1", Version: 1, Body: []byte(`{"title":"Toaster"}`)},
	))
	fmt.Println(value(products.Get(ctx, "p1")).Data.Title.Value())
	// Output:
	// {ModelID:p1 Field:title Version:1 Winner:b Loser:a}
	// Kettle
}

// startNATS stands in for connecting to your own server, which has a stream PRODUCTS.
func startNATS() (_ context.Context, _ jetstream.JetStream, stop func()) {
	ctx, dir := context.Background(), value(os.MkdirTemp("", "ratchet-example"))
	server := value(embedded.Start(embedded.Options{Dir: dir}))
	js := value(jetstream.New(value(nats.Connect(server.URL()))))
	value(js.CreateStream(ctx, jetstream.StreamConfig{Name: "PRODUCTS", Subjects: []string{"products.>"}}))
	return ctx, js, func() {
		js.Conn().Close()
		server.Stop()
		check(os.RemoveAll(dir))
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func value[T any](v T, err error) T {
	check(err)
	return v
}
