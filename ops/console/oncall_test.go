package console_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/tinylib/msgp/msgp"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/console"
	"github.com/ratchet/ratchet/ops/internal/shoptest"
	"github.com/ratchet/ratchet/ratchettest"
)

// onCall is somebody with a browser, who reaches a shop's console through a port with another number.
type onCall struct {
	*browser
	*shoptest.Shop
	tunnel *httptest.Server
	// hung holds the tunnel's requests back while it is locked.
	hung sync.RWMutex
	// closed is what the shop's one button toggles.
	closed atomic.Bool
}

func TestInChromium(t *testing.T) {
	chromium := startChromium(t)
	for name, steps := range map[string]func(*onCall){
		"it follows a program from before its first start": (*onCall).firstStart,
		"a sink stops, with one change":                    (*onCall).sinkStops,
		"the first screen shows dead and waiting records":  (*onCall).firstScreen,
		"a card with the focus or a selection updates":     (*onCall).focusAndSelection,
		"a replay tells its outcome":                       (*onCall).replayOutcome,
		"an open letter follows":                           (*onCall).openLetter,
		"a warning stays in view":                          (*onCall).warningInView,
		"long and hostile text stays readable":             (*onCall).longText,
		"every cause can be opened and replayed":           (*onCall).manyCauses,
		"a bare ID is looked for in every type":            (*onCall).bareID,
		"lists page, filter and clear":                     (*onCall).paging,
		"a stale button does what it says":                 (*onCall).staleButtons,
		"an event is signalled, tried and cancelled":       (*onCall).events,
		"vanished records wait for a confirmation":         (*onCall).vanished,
		"an activity asks first":                           (*onCall).activity,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := &onCall{Shop: shoptest.New(t)}
			target, err := url.Parse(serve(t, c.Shop, c.toggle()))
			c.Must(err)
			forward := httputil.NewSingleHostReverseProxy(target)
			forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) {}
			c.tunnel = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				c.hung.RLock()
				c.hung.RUnlock() //nolint:staticcheck // it only waits
				forward.ServeHTTP(w, r)
			}))
			t.Cleanup(c.tunnel.Close)
			c.browser = newBrowser(t, chromium)
			steps(c)
		})
	}
}

func (c *onCall) toggle() console.Action {
	return console.Action{
		Label: func() string { return map[bool]string{false: "Close the shop", true: "Open the shop"}[c.closed.Load()] },
		Help:  "A button of the program's own.",
		Do:    func(context.Context) (string, error) { c.closed.Store(!c.closed.Load()); return "Turned.", nil },
	}
}

func (c *onCall) visit(path string) { c.open(c.tunnel.URL + path) }

func (c *onCall) putMany(n int, key, value string) {
	for i := range n {
		c.Put(fmt.Sprintf(key, i), value)
	}
}

func (c *onCall) rows(n int) {
	c.t.Helper()
	c.until(`document.querySelectorAll("#list li").length == %d`, n)
}

func (c *onCall) firstStart() {
	c.visit("/")
	c.shows("#problem", "start the service once")
	c.inspect("problem")
	c.Start()
	c.shows("#verdict", "In step")
	ratchettest.Until(c.t, "the flow shows a rate", func() bool {
		c.Put("customers.busy", fmt.Sprintf(`{"name":"%d"}`, c.Sent("name=0")))
		c.Put("customers.busy", `{"name":"0"}`)
		moving, _ := chromedp.Run(c.ctx, chromedp.Evaluate[int](`document.querySelectorAll(".arrow.busy").length`))
		return moving == 2
	})
	c.until(`document.querySelector(".chart polyline").getBBox().height > 0`)
	c.shows("#verdict", "In step")
	c.inspect("overview-well")
	for _, page := range []string{"waiting", "dead"} {
		c.visit("/" + page)
		c.inspect(page + "-well")
	}
	c.visit("/no/such/page")
	c.shows("#problem", "no page at this address")
	c.click("#way-out")
	c.shows("#flow", "Sources")
}

func (c *onCall) sinkStops() {
	c.Start()
	c.visit("/")
	c.shows("#verdict", "In step")
	c.SetFault("index", true)
	c.Put("customers.c1", `{"name":"Ada"}`)
	c.shows("#findings", "index")
	c.shows(`#destinations [data-key="index"]`, "is owed 1 record")
	c.until(`!document.querySelector('#verdict.well, .well[data-key="index"]')`)
	c.putMany(20, "customers.n%d", `{"name":"N"}`)
	c.shows("#verdict", "In trouble")
	c.shows(`.trouble[data-key="index"]`, "It catches up once it works again")
	c.inspect("overview-sink-down")
	c.visit("/explain?key=customer:c1")
	c.shows("#sinks", "is owed the newest")
	c.inspect("explain-owed")
	c.SetFault("index", false)
	c.shows("#verdict", "In step")
}

func (c *onCall) firstScreen() {
	c.Start()
	c.putMany(500, "orders.w%d", `{"customer":"c2"}`)
	c.putMany(500, "orders.d%d", `{"items":1}`)
	c.Settle(500, 500)
	c.visit("/")
	status, err := c.API.Status(c.ctx)
	c.Must(err)
	c.shows("#verdict", "Needs attention")
	for _, finding := range status.Verdict.Findings {
		c.shows("#findings", finding.Text)
	}
	c.do(chromedp.EmulateViewport(phone, 600))
	for _, selector := range []string{"#verdict.attention", "#findings", `#nav [href="/dead"] .badge`, `#nav [href="/waiting"] .badge`} {
		c.inView(selector)
	}
	c.shows("#nav", "500")
	c.inspect("overview-attention")
}

func (c *onCall) focusAndSelection() {
	c.Start()
	c.Put("orders.w", `{"customer":"c2"}`)
	c.visit("/")
	c.shows("#waiting", "1 record")
	c.until(`(window.link = document.querySelector("#waiting li a"), link.focus(), true)`)
	c.putMany(2, "orders.x%d", `{"customer":"c3"}`) // a larger group moves ahead of it
	c.shows("#waiting", "3 records")
	c.until(`document.activeElement === link && link.innerText == "needs customer:c2" && document.querySelector("#waiting li a") !== link`)

	c.until(`(getSelection().selectAllChildren(document.querySelector("#sources b")), true)`)
	c.Stop()
	c.shows("#flow", "No instance is running")
	c.shows("#verdict", "In trouble")
	c.until(`getSelection().toString() == "shop"`)
}

func (c *onCall) replayOutcome() {
	c.Start()
	c.Put("customers.c1", `{"name":"Ada"}`)
	c.SetFault("build", true)
	c.putMany(301, "orders.o%d", `{"customer":"c1"}`)
	c.Settle(0, 301)
	before, err := c.API.DeadLetter(c.ctx, "orders.o0")
	c.Must(err)

	c.visit("/letter?key=orders.o0")
	c.click(".title button")
	c.shows("#notice", "0 went live, 1 failed again")
	c.shows("dl", "First failed\n"+before.Time.UTC().Format("2006-01-02 15:04:05"))
	if after, err := c.API.DeadLetter(c.ctx, "orders.o0"); err != nil || !after.Time.Equal(before.Time) || !after.Again.After(before.Time) {
		c.t.Errorf("it first failed at %v, and is now %+v (%v)", before.Time, after.Note, err)
	}
	c.inspect("letter-replayed")

	c.Stop()
	c.SetFault("build", false)
	c.visit("/dead?cause=" + url.QueryEscape(before.Cause))
	c.shows("#replay-all", "Replay these 301")
	c.click("#replay-all button")
	c.shows("#notice", "no instance is running")
	c.Start()
	c.shows("#notice", "301 went live, 0 failed again")
	c.rows(0)
}

func (c *onCall) openLetter() {
	c.Start()
	c.Put("customers.c1", string(msgp.AppendBool(msgp.AppendString(msgp.AppendMapHeader(nil, 1), "nom"), true)))
	c.Put("customers.c2", `{}`)
	c.Settle(0, 2)
	c.visit("/letter?key=customers.c1")
	c.shows("#bytes", `"nom": true`)
	c.inspect("letter-msgpack")
	c.Put("customers.c1", `{"name":"Ada"}`)
	c.shows("#cleared", "no dead letter any more")
	c.shows("#state", "live")
	c.inspect("letter-cleared")

	c.visit("/letter?key=customers.c2")
	c.shows("#state", "dead")
	c.Server.Stop()
	c.shows("#stale", "NATS")
	c.inView("#stale")
	c.Server.Start()
	c.inView("#verdict")
}

func (c *onCall) warningInView() {
	c.Start()
	c.visit("/")
	c.do(chromedp.EmulateViewport(phone, 500))
	c.until(`(scrollTo(0, 9999), scrollY > 300)`)
	c.Stop()
	c.inView("#verdict.trouble")

	c.hung.Lock()
	release := sync.OnceFunc(c.hung.Unlock)
	defer release()
	c.shows("#stale", "slow to answer")
	release()
	c.inView("#verdict")

	c.tunnel.Close()
	c.shows("#stale", "does not answer")
	c.inView("#stale")
	c.until(`scrollY > 300 && /figures are from \d\d:\d\d:\d\d UTC/.test(stale.innerText) && getComputedStyle(main).filter == "grayscale(1)"`)
	c.inspect("overview-stale")
}

func (c *onCall) longText() {
	const markup = `<img/src=x/onerror=alert(1)>`
	long := strings.Repeat("W", 200)
	c.Start()
	c.Put("orders."+long, `{"items":"many"}`)
	c.Put("orders.w"+long, `{"customer":"`+long+`"}`)
	c.Put("orders."+markup, `<script>alert(1)</script>`+"\x1b[2J")
	c.SetFault("refund", true)
	c.Publish("events.refund", `{"id":"r1"}`)
	c.Settle(1, 3)
	for name, path := range map[string]string{
		"overview": "/", "waiting": "/waiting", "waiting-records": "/waiting?by=record", "explain-dead": "/explain?key=orders." + long,
		"explain-waiting": "/explain?key=orders.w" + long, "explain-event": "/explain?key=refunds:r1", "letter": "/letter?key=orders." + long,
	} {
		c.visit(path)
		c.inspect(name + "-long")
	}
	c.visit("/dead")
	c.shows("#list", markup)
	c.shows("#list", `<b>no</b>`)
	c.inspect("dead-long")
	c.click("#list .show")
	c.shows("#bytes", `<script>alert(1)</script>\x1b[2J`)
}

func (c *onCall) manyCauses() {
	const causes = 12
	c.Start()
	c.SetFault("refund", true)
	for i := range causes {
		c.Publish("events.refund", fmt.Sprintf(`{"id":"r%d","excuse":"excuse %02[1]d"}`, i))
	}
	c.Settle(0, causes)
	c.visit("/")
	c.shows("#dead", "Other causes…\n2")
	c.click("#dead .others")
	c.rows(causes)
	c.inspect("dead-causes")
	c.SetFault("refund", false)
	c.click("#list li:last-child button")
	c.shows("#notice", "1 went live")
	c.rows(causes - 1)
	c.click("#list li:last-child a")
	c.shows("h1", "excuse 10")
	c.click("#replay-all button")
	c.shows("#notice", "1 went live")
	c.click("#back")
	c.rows(causes - 2)
}

func (c *onCall) bareID() {
	c.Start()
	c.Put("customers.7", `{"name":"Ada"}`)
	c.Put("orders.7", `{"customer":"7"}`)
	c.Put("orders.8", `{"customer":"9"}`)
	c.Await("order.7", "for=Ada items=")
	c.Settle(1, 0)
	c.visit("/")
	c.submit("#search", " 7")
	c.shows("h1", "2 records have this ID")
	c.inspect("matches")
	c.click("#list .key")
	c.shows("#state", "live")
	c.inspect("explain-live")
	c.submit("#search", "8")
	c.shows("#state", "waiting")
	c.submit("#search", "what is this")
	c.shows("#problem", "type:id")
	c.until(`document.querySelector("#search").value == "what is this"`)
	c.inspect("not-found")

	c.visit("/waiting")
	c.click("#list .needed")
	c.shows("h1", "customers.9")
	c.shows("#waiters", "1 record waits for this one")
	c.inspect("explain-absent")
}

func (c *onCall) paging() {
	c.Start()
	c.putMany(110, "customers.c%03d", `{}`)
	c.Settle(0, 110)
	c.visit("/dead")
	c.shows("#total", "1 to 50 of 110")
	c.click("[rel=next]")
	c.shows("#total", "51 to 100 of 110")
	c.click("[rel=next]")
	c.shows("#total", "101 to 110 of 110")
	c.inspect("dead-last-page")
	c.click("[rel=prev]")
	c.shows("#total", "51 to 100 of 110")
	for i := 50; i < 110; i++ {
		c.Put(fmt.Sprintf("customers.c%03d", i), `{"name":"N"}`)
	}
	c.shows("#total", "1 to 50 of 50")
	c.rows(50)

	c.submit("#match", "Customers.C01")
	c.shows("#total", "1 to 10 of 10")
	c.visit("/dead?after=nonsense")
	c.shows("h1", "No such page")
	c.inspect("bad-cursor")
	c.click("#way-out")
	c.rows(50)
}

// staleButtons presses forms as they were before things changed.
func (c *onCall) staleButtons() {
	press := func(selector string, meanwhile func()) {
		c.until(`(window.old = document.querySelector(%q).cloneNode(true), true)`, selector)
		meanwhile()
		c.until(`(document.body.append(old), old.submit(), true)`)
	}
	c.Start()
	c.visit("/")
	press("#actions form", func() { c.closed.Store(true) })
	c.shows("#notice", "Nothing was changed")
	c.shows("#actions", "Open the shop")
	c.click("#actions button")
	c.shows("#actions", "Close the shop")

	c.putMany(2, "customers.a%d", `{}`)
	c.Settle(0, 2)
	c.visit("/dead")
	c.shows("#replay-all", "Replay all 2")
	press("#replay-all", func() { c.putMany(3, "customers.b%d", `{}`); c.Settle(0, 5) })
	c.shows("#notice", "Replayed 2 records")
}

func (c *onCall) activity() {
	const card = `[data-key="Stocktake north"]`
	c.Start()
	c.visit("/")
	c.click(card + " button")
	c.shows("#notice", "Counting north")
	c.shows("#verdict", ops.Verdict{Level: ops.Busy}.Headline())
	c.until(`document.querySelector(%q).max == 10`, card+" progress")
	c.click(card + " summary")
	c.shows(card, "What was counted is lost")
	c.inspect("overview-activity")
	c.click(card + " [name=confirm]")
	c.shows("#notice", "Abandoned")
	c.shows("#verdict", "In step")
}
