package console_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ratchet/ratchet/ops/console"
	"github.com/ratchet/ratchet/ops/internal/shoptest"
	"github.com/ratchet/ratchet/ratchettest"
)

// browser is a tab of real Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) *browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip("put chromium on PATH to run this test")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.WindowSize(1200, 900),
		chromedp.WSURLReadTimeout(2*time.Minute), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)

	// A script error, or anything that the security policy blocks, fails the test.
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Source == "security") {
				t.Errorf("in the browser: %s", message)
			}
		}
	}()
	t.Cleanup(func() { cancel(); <-done })
	return &browser{t, ctx}
}

func (b *browser) open(url string) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, chromedp.Navigate(url)); err != nil {
		b.t.Fatal(err)
	}
}

// until evaluates an expression until it is true, across refreshes and navigations.
func (b *browser) until(format string, args ...any) {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	ratchettest.Eventually(b.t, func() error {
		if ok, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](expression)); !ok {
			page, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			return fmt.Errorf("%s is not true (%w) on:\n%s", expression, err, page)
		}
		return nil
	})
}

func (b *browser) shows(selector, text string) {
	b.t.Helper()
	b.until(`document.querySelector(%q).innerText.includes(%q)`, selector, text)
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.until(`(document.querySelector(%q).click(), true)`, selector)
}

func (b *browser) search(key string) {
	b.t.Helper()
	b.until(`document.readyState == "complete" && (document.querySelector("[type=search]").focus(), true)`)
	if err := chromedp.Do(b.ctx, chromedp.KeyEvent(key+"\r")); err != nil {
		b.t.Fatal(err)
	}
}

// inspect checks that no record became markup and that nothing came from elsewhere.
// It saves a screenshot if RATCHET_TEST_SCREENSHOTS names a directory.
func (b *browser) inspect(name string) {
	b.t.Helper()
	b.until(`document.readyState == "complete" && !document.querySelector("main img, main script, td b, dd b") &&
		document.documentElement.scrollWidth <= innerWidth &&
		performance.getEntriesByType("resource").every(r => r.name.startsWith(location.origin))`)
	if dir := os.Getenv("RATCHET_TEST_SCREENSHOTS"); dir != "" {
		image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name+".png"), image, 0o600)
		}
		if err != nil {
			b.t.Fatal(err)
		}
	}
}

func TestInChromium(t *testing.T) {
	const markup = `<img/src=x/onerror=alert(1)>`
	b, shop := newBrowser(t), shoptest.New(t)
	url := serve(t, shop, console.Action{
		Label: func() string { return "Add a customer" }, Help: "A button of the program's own.",
		Do: func(ctx context.Context) (string, error) {
			_, err := shop.Source.PutString(ctx, "customers.c2", `{"name":"Grace"}`)
			return "Added.", err
		},
	})

	b.open(url)
	b.shows("#problem", "start the service once")
	b.inspect("problem")
	shop.Start()
	b.shows("#flow", "in step")

	// The page follows the work without being loaded again.
	shop.Put("customers.c1", `{"name":"Ada"}`)
	for i := range 60 {
		shop.Put(fmt.Sprint("orders.w", i), `{"customer":"c2"}`)
	}
	shop.Put("orders."+markup, `<script>alert(1)</script>`+"\x1b[2J")
	shop.SetFault("refund", true)
	shop.Publish("events.refund", `{"id":"r1"}`)
	b.shows("#waiting", "60 records")
	b.shows("#dead", `<b>no</b>`)
	ratchettest.Until(t, "the flow shows a rate", func() bool {
		shop.Put("customers.busy", `{"name":"Busy"}`)
		moving, _ := chromedp.Run(b.ctx, chromedp.Evaluate[int](`document.querySelectorAll(".arrow.busy").length`))
		return moving == 2
	})
	b.until(`document.querySelector(".chart polyline").getBBox().height > 0`)
	shop.SetFault("index", true)
	for i := range 10 {
		shop.Put(fmt.Sprint("customers.n", i), `{"name":"N"}`)
	}
	b.shows("#flow .node.bad", "index is broken")
	b.inspect("overview")
	shop.SetFault("index", false)
	shop.Settle(60, 2)

	b.click(`nav a[href="/waiting"]`)
	b.shows("#list", "needs customer:c2")
	b.inspect("waiting")
	b.click("#list td a")
	b.until(`document.querySelectorAll("#list .key").length == 50`)
	b.click("[rel=next]")
	b.until(`document.querySelectorAll("#list .key").length == 10`)
	b.inspect("waiting-records")

	b.search("order:w7")
	b.shows("#state", "waiting")
	b.inspect("explain-waiting")
	b.search("what is this")
	b.shows("#problem", "type:id")
	b.inspect("not-found")

	b.click(`nav a[href="/dead"]`)
	b.shows("#list", markup)
	b.until(`!document.body.innerText.includes("<script>")`)
	b.inspect("dead")
	b.click("#list .show")
	b.shows("#bytes", `<script>alert(1)</script>\x1b[2J`)
	b.inspect("letter")
	b.click("dd .key")
	b.shows("#state", "dead")
	b.shows("dl", "Revision")
	b.inspect("explain-dead")

	shop.SetFault("refund", false)
	b.open(url + "/dead")
	b.click(`[value="refunds:r1"] + button`)
	b.shows("#notice", "Queued 1 record")
	b.until(`location.pathname == "/dead" && !document.querySelector("#list").innerText.includes("refunds:r1")`)

	b.open(url)
	b.click("#actions button")
	b.shows("#notice", "Added.")
	b.shows("#waiting", "Nothing waits")
	b.search("orders.w7")
	b.shows("#state", "live")
	b.inspect("explain-live")

	if err := chromedp.Do(b.ctx, chromedp.EmulateViewport(390, 800)); err != nil {
		t.Fatal(err)
	}
	b.open(url)
	shop.Stop()
	b.shows("#flow", "No instance is running")
	b.inspect("narrow")
}
