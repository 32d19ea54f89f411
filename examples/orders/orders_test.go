package main

import (
	"bufio"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ratchet/ratchet/inbox"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"orders": main}) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnOrderThatIsNotPaidInADayIsRefunded(t *testing.T) {
	shop := &shop{}
	orders := inbox.Simulate(fulfilment(shop))
	orders.CrashIn("charge")
	must(t, orders.Add(Checkout{Order: "o1", Cents: 450}))
	if held := shop.holds("o1"); !slices.Equal(held, []string{"money", "north", "south", "west"}) {
		t.Errorf("while it waits, the shop holds %q", held)
	}
	orders.Advance(24 * time.Hour)
	if got := orders.Get("o1"); string(got.Result) != `"refunded: the signal did not come in time"` || len(shop.holds("o1")) > 0 {
		t.Errorf("it is %+v, and the shop holds %q", got, shop.holds("o1"))
	}
}

func TestEachEndLeavesTheShopRightAfterACrashAtAnyStep(t *testing.T) {
	for _, step := range []string{"charge", "reserve north", "reserve south", "wait for paid", "ship", "release", "refund"} {
		shop := &shop{soldOut: "sold out"}
		orders := inbox.Simulate(fulfilment(shop))
		for _, id := range []string{"paid", "sold out", "cancelled"} {
			orders.CrashAfter(step)
			must(t, orders.Add(Checkout{Order: id}))
		}
		must(t, orders.Signal("paid", "paid", Payment{Reference: "p1"}))
		must(t, orders.Cancel("cancelled"))
		for id, want := range map[string]string{"paid": "done money, parcel p1", "sold out": "done ", "cancelled": "cancelled "} {
			if got := string(orders.Get(id).State) + " " + strings.Join(shop.holds(id), ", "); got != want {
				t.Errorf("with a crash after %s, %s is %q, want %q", step, id, got, want)
			}
		}
	}
}

func TestDevPlaysTheStory(t *testing.T) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, free.Close())
	port := free.Addr().(*net.TCPAddr).Port
	dev := exec.CommandContext(t.Context(), "orders", "dev", "--nats-port", strconv.Itoa(port), "--console-port", "0")
	out, err := dev.StdoutPipe()
	must(t, err)
	must(t, dev.Start())
	var told []string
	for lines := bufio.NewScanner(out); lines.Scan(); {
		switch line := lines.Text(); {
		case strings.HasPrefix(line, "o4 waits"):
			signal := exec.CommandContext(t.Context(), "orders", "events", "signal", "fulfilment:o4", "paid", `{"reference":"p4"}`)
			signal.Env = []string{"NATS_URL=nats://127.0.0.1:" + strconv.Itoa(port)}
			must(t, signal.Run())
		case len(line) > 2 && line[0] == 'o' && line[2] == ' ':
			if told = append(told, line); strings.HasPrefix(line, "o4 is") {
				must(t, dev.Process.Signal(syscall.SIGTERM))
			}
		}
	}
	must(t, dev.Wait())
	want := []string{
		"o1 has 1 kettle", "o1 has 6 mug", "o1 comes to 6200 cents", `o1 is done "shipped"`, `o2 is done "refunded: sold out"`,
		`o3 is cancelled "refunded: the event was cancelled"`, `o4 is done "shipped"`,
	}
	if !slices.Equal(told, want) {
		t.Errorf("it told:\n%s", strings.Join(told, "\n"))
	}
}
