package console_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ratchet/ratchet/ratchettest"
)

// The widths of a screen.
const phone, desk = 390, 1200

// browser is a tab of real Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// startChromium returns the context to open tabs in.
func startChromium(t *testing.T) context.Context {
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
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	if err := chromedp.Do(ctx, chromedp.Navigate("about:blank")); err != nil {
		t.Fatal(err)
	}
	return ctx
}

func newBrowser(t *testing.T, chromium context.Context) *browser {
	ctx, cancel := chromedp.NewContext(chromium, chromedp.WithNewBrowserContext())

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
	b.do(chromedp.Navigate(url))
}

// until evaluates an expression until it is true, across refreshes and navigations.
func (b *browser) until(format string, args ...any) {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	ratchettest.Eventually(b.t, func() error {
		if ok, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](expression)); !ok {
			page, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			return errors.Join(fmt.Errorf("%s is not true on:\n%s", expression, page), err)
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

func (b *browser) submit(box, text string) {
	b.t.Helper()
	b.until(`document.readyState == "complete" && (e => (e.value = %q, e.form.requestSubmit(), true))(document.querySelector(%q))`, text, box)
}

func (b *browser) do(action chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, action); err != nil {
		b.t.Fatal(err)
	}
}

// inView waits until an element is on the screen, with nothing over it.
func (b *browser) inView(selector string) {
	b.t.Helper()
	b.until(`(e => { const r = e.getBoundingClientRect(); return e.contains(document.elementFromPoint(r.x + r.width/2, r.y + r.height/2)) })(document.querySelector(%q))`, selector)
}

// inspect checks, wide and at a phone's width, that the page fits, that no record became markup and that
// nothing came from elsewhere. It saves screenshots if RATCHET_TEST_SCREENSHOTS names a directory.
func (b *browser) inspect(name string) {
	b.t.Helper()
	for _, width := range []int64{phone, desk} {
		b.do(chromedp.EmulateViewport(width, 800))
		b.until(`document.readyState == "complete" && !document.querySelector("main img, main script, li b, dd b") &&
			document.documentElement.scrollWidth <= %d &&
			[...document.querySelectorAll("button, main a")].every(e => e.getBoundingClientRect().right <= %[1]d) &&
			[...document.querySelectorAll(".reason")].every(e => e.offsetWidth > 300) &&
			performance.getEntriesByType("resource").every(r => r.name.startsWith(location.origin))`, width)
		if dir := os.Getenv("RATCHET_TEST_SCREENSHOTS"); dir != "" {
			image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			if err == nil {
				err = os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, width)), image, 0o600)
			}
			if err != nil {
				b.t.Fatal(err)
			}
		}
	}
}
