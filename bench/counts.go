package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/embedded"
	"github.com/ratchet/ratchet/ops"
	ratchetservice "github.com/ratchet/ratchet/service"
)

func init() {
	children["orders"] = func(ctx context.Context, args []string) {
		declare := func(_ context.Context, app *ratchetservice.App) error { syncOrders(app.Engine); return nil }
		os.Exit(ratchetservice.Run(ctx, ratchetservice.Program{Config: ordersConfig, Declare: declare}, args))
	}
}

// A countsCost is the median time and the peak memory of one way to see the counts.
type countsCost struct{ ms, mib float64 }

func measureCounts(r *rig) (figures []figure) {
	few := within(func(r *rig) []countsCost { return costOfCounts(r, 1000) })
	many := costOfCounts(r, scaled(1_000_000))
	for i, name := range []string{"status", "scrape", "overview"} {
		figures = append(figures,
			figure{name + ", time", many[i].ms / few[i].ms, "x"}, figure{"  few", few[i].ms, "ms"}, figure{"  many", many[i].ms, "ms"},
			figure{name + ", peak memory", many[i].mib / few[i].mib, "x"}, figure{"  few", few[i].mib, "MiB"}, figure{"  many", many[i].mib, "MiB"})
	}
	return figures
}

func costOfCounts(r *rig, records int) []countsCost {
	url := r.server().URL()
	loadTrouble(r, url, records)
	port, consolePort := strconv.Itoa(must(embedded.FreePort())), strconv.Itoa(must(embedded.FreePort()))
	environ := []string{childVariable + "=orders", "NATS_URL=" + url, "HOST=127.0.0.1", "PORT=" + port}
	serving := r.spawn(must(os.Executable()), environ)
	console := r.spawn(must(os.Executable()), environ, "console", "--port", consolePort)
	scrape := func() bool {
		return pageHolds("http://127.0.0.1:"+port+"/metrics", `ratchet_dead{program="shop",type="order"} `+strconv.FormatFloat(float64(records/2), 'g', -1, 64))
	}
	overview := func() bool { return pageHolds("http://127.0.0.1:"+consolePort, "dead letters") }
	until("the service and the console", func() bool { return scrape() && overview() })

	peak := filepath.Join(r.serverOptions().Dir, "peak")
	var times [3][]float64
	for range 15 {
		for i, look := range []func() bool{
			func() bool { r.child("ops-command", url, "0", peak, "status").wait(); return true }, scrape, overview,
		} {
			times[i] = append(times[i], until("the counts", look).Seconds()*1000)
		}
		time.Sleep(400 * time.Millisecond) // or else the console answers from its last status
	}
	costs := []countsCost{{mib: must(strconv.ParseFloat(string(must(os.ReadFile(peak))), 64))}, {mib: serving.peakMiB()}, {mib: console.peakMiB()}}
	for i := range costs {
		slices.Sort(times[i])
		costs[i].ms = times[i][len(times[i])/2]
	}
	return costs
}

// loadTrouble leaves half of the records dead, and the others waiting, ten for each absent customer.
func loadTrouble(r *rig, url string, records int) {
	js := r.connect(url)
	must(js.CreateKeyValue(r.ctx, jetstream.KeyValueConfig{Bucket: "shop"}))
	for i := range records {
		value := `{"items":"many"}`
		if i%2 == 0 {
			value = fmt.Sprintf(`{"customer":"absent%d"}`, i/20)
		}
		must(js.PublishAsync(fmt.Sprint("$KV.shop.orders.o", i), []byte(value), jetstream.WithStallWait(time.Minute)))
	}
	<-js.PublishAsyncComplete()
	defer r.child("ops-service", url).stop()
	api := ops.New(declareOrders(js))
	until("the backfill", func() bool {
		time.Sleep(time.Second)
		status, err := api.Status(r.ctx)
		backlog, _ := status.Backlog()
		return err == nil && backlog == 0 && len(status.Resyncs) == 0 && int(status.Waiting.Total+status.Dead.Total) == records
	})
}

func pageHolds(url, text string) bool {
	response, err := http.Get(url)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return strings.Contains(string(must(io.ReadAll(response.Body))), text)
}
