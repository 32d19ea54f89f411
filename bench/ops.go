package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/cli"
)

func opsCases() []comparison {
	return []comparison{
		{name: "ops: 1M records, of which 100,000 wait and 10,000 are dead", run: measureOps, long: true},
		{name: "counts: 1M waiting and dead records against 1,000", run: measureCounts, long: true},
	}
}

func init() {
	children["ops-service"] = func(ctx context.Context, args []string) {
		check(declareOrders(newRig().connect(args[0])).Run(ctx))
	}
	// The arguments are the NATS URL, the number of orders, a file for the peak memory, and the command.
	children["ops-command"] = func(_ context.Context, args []string) {
		if status := cli.Run(args[3:], cli.Env{
			Open:   func(context.Context) (*ops.API, error) { return ops.New(declareOrders(newRig().connect(args[0]))), nil },
			Stores: func() ([]ops.Store, error) { return []ops.Store{perfectIndex(must(strconv.Atoi(args[1])))}, nil },
		}); status != 0 {
			os.Exit(status)
		}
		self := process{cmd: &exec.Cmd{Process: &os.Process{Pid: os.Getpid()}}}
		check(os.WriteFile(args[2], fmt.Append(nil, self.peakMiB()), 0o600))
	}
}

func measureOps(r *rig) (figures []figure) {
	url, orders := r.server().URL(), scaled(1_000_000)
	js := r.connect(url)
	waiting, dead := loadOrders(r, js, orders)
	service := r.child("ops-service", url)
	api := ops.New(declareOrders(js))
	until("the backfill", func() bool {
		time.Sleep(time.Second)
		status, err := api.Status(r.ctx)
		backlog, _ := status.Backlog()
		return err == nil && backlog == 0 && len(status.Resyncs) == 0 && status.Waiting.Total == waiting && status.Dead.Total == dead
	})
	service.stop() // so that the next one's peak is the resync's
	service = r.child("ops-service", url)
	until("the service", func() bool { return must(api.Running(r.ctx)) })

	dir := r.serverOptions().Dir
	for i, command := range []string{
		"status", "explain order:o1", "explain order:o10", "waiting", "waiting --cause customer:absent0", "dead list", "verify", "resync",
	} {
		peak, began := filepath.Join(dir, strconv.Itoa(i)), time.Now()
		r.child("ops-command", append([]string{url, strconv.Itoa(orders), peak}, strings.Fields(command)...)...).wait()
		figures = append(figures, figure{command, time.Since(began).Seconds(), "s"},
			figure{"  peak memory", must(strconv.ParseFloat(string(must(os.ReadFile(peak))), 64)), "MiB"})
	}
	return append(figures, figure{"  peak memory of the service", service.peakMiB(), "MiB"})
}

// Order i waits if it is a multiple of 10, with 10 orders to each absent customer, and is malformed if it ends in 05.
func orderWaits(i int) bool     { return i%10 == 0 }
func orderMalformed(i int) bool { return i%100 == 5 }

const opsCustomers = 100

var orderNote = strings.Repeat("n", 300)

func loadOrders(r *rig, js jetstream.JetStream, orders int) (waiting, dead uint64) {
	must(js.CreateKeyValue(r.ctx, jetstream.KeyValueConfig{Bucket: "shop", History: 20}))
	put := func(key string, value []byte) {
		must(js.PublishAsync("$KV.shop."+key, value, jetstream.WithStallWait(time.Minute)))
	}
	for i := range opsCustomers {
		put(fmt.Sprint("customers.c", i), []byte("{}"))
	}
	for i := range orders {
		customer, items := fmt.Sprint("c", i*opsCustomers/orders), "1"
		if orderWaits(i) {
			customer, waiting = fmt.Sprint("absent", i/100), waiting+1
		} else if orderMalformed(i) {
			items, dead = `"many"`, dead+1
		}
		put(fmt.Sprint("orders.o", i), fmt.Appendf(nil, `{"customer":%q,"items":%s,"note":%q}`, customer, items, orderNote))
	}
	<-js.PublishAsyncComplete()
	return waiting, dead
}

func declareOrders(js jetstream.JetStream) *ratchet.Engine {
	engine := must(ratchet.New(js, ordersConfig))
	syncOrders(engine)
	return engine
}

var ordersConfig = ratchet.Config{Name: "shop", Bucket: "shop", Logger: slog.New(slog.DiscardHandler)}

func syncOrders(engine *ratchet.Engine) {
	type order struct {
		Customer string `json:"customer"`
		Items    int    `json:"items"`
		Note     string `json:"note"`
	}
	index := ratchet.NewSink(engine, "index", func(context.Context, ratchet.Message) error { return nil })
	remove := func(b *ratchet.Builder) error { b.Send(index, ratchet.Message{Subject: b.ID()}); return nil }
	customers := ratchet.SyncParent(engine, ratchet.Entity[struct{}]{
		Name: "customer", Prefix: "customers.", Remove: remove,
		Build: func(context.Context, *ratchet.Builder, struct{}) error { return nil },
	}, ratchet.Share[struct{}, bool]{From: func(struct{}) bool { return true }})
	ratchet.Sync(engine, ratchet.Entity[order]{
		Name: "order", Prefix: "orders.", Remove: remove,
		Build: func(_ context.Context, b *ratchet.Builder, o order) error {
			b.Send(index, ratchet.Message{Subject: b.ID(), Data: []byte(o.Note)})
			return customers.Require(b, o.Customer)
		},
	})
}

// perfectIndex holds what this many orders should leave, and takes no time to read.
// So verify's figures are Ratchet's own share of the work.
type perfectIndex int

func (perfectIndex) Sink() string { return "index" }

func (perfectIndex) Expect(messages []ratchet.Message) ([]ops.Fact, error) {
	return []ops.Fact{{Name: "note", Value: string(messages[0].Data)}}, nil
}

func (perfectIndex) Read(_ context.Context, objects []ops.Object) ([][]ops.Fact, error) {
	held := make([][]ops.Fact, len(objects))
	for at, object := range objects {
		if i := must(strconv.Atoi(object.ID[1:])); object.Type == "order" && !orderWaits(i) && !orderMalformed(i) {
			held[at] = []ops.Fact{{Name: "note", Value: orderNote}}
		}
	}
	return held, nil
}

func (orders perfectIndex) List(_ context.Context, _ []string, page func([]ops.Object) error) error {
	for i := range int(orders) {
		if !orderWaits(i) && !orderMalformed(i) {
			if err := page([]ops.Object{{Type: "order", ID: fmt.Sprint("o", i)}}); err != nil {
				return err
			}
		}
	}
	return nil
}
