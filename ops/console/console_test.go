package console_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ratchet/ratchet/ops/console"
	"github.com/ratchet/ratchet/ops/internal/shoptest"
	"github.com/ratchet/ratchet/ratchettest"
)

func serve(t *testing.T, shop *shoptest.Shop, actions ...console.Action) (url string) {
	server, err := console.Listen(shop.API, 0, actions...)
	shop.Must(err)
	ratchettest.Run(t, server.Serve)
	return server.URL()
}

func TestOnlyItsOwnPagesAreAnswered(t *testing.T) {
	shop := shoptest.New(t)
	shop.Start()
	var clicks atomic.Int64
	url := serve(t, shop, console.Action{
		Label: func() string { return "Click" },
		Do:    func(context.Context) (string, error) { clicks.Add(1); return "", nil },
	})
	if !strings.HasPrefix(url, "http://127.0.0.1:") {
		t.Fatalf("it listens on %s", url)
	}
	for _, c := range []struct {
		method, path, host, header, value string
		status                            int
	}{
		{"GET", "/", "", "", "", 200},
		{"GET", "/", "localhost:9", "", "", 200},
		{"GET", "/", "[::1]:9", "", "", 200},
		{"POST", "/actions/0", "", "Origin", url, 303},
		{"GET", "/", "console.example", "", "", 403},
		{"GET", "/static/console.js", "localhost.example:80", "", "", 403},
		{"GET", "/dead", "", "Origin", "http://site.example", 403},
		{"POST", "/actions/0", "", "Origin", "http://site.example", 403},
		{"POST", "/actions/0", "", "Origin", "http://127.0.0.1:9", 403},
		{"POST", "/actions/0", "", "Origin", "null", 403},
		{"POST", "/actions/0", "", "Sec-Fetch-Site", "cross-site", 403},
		{"POST", "/actions/0", "site.example", "Origin", "http://site.example", 403},
		{"GET", "/actions/0", "", "", "", 404},
		{"POST", "/actions/1", "", "", "", 303},
		{"GET", "/pages/layout.html", "", "", "", 404},
		{"GET", "/letter?key=orders.none", "", "", "", 404},
	} {
		request, err := http.NewRequestWithContext(t.Context(), c.method, url+c.path, nil)
		shop.Must(err)
		if request.Host = c.host; c.header != "" {
			request.Header.Set(c.header, c.value)
		}
		response, err := http.DefaultTransport.RoundTrip(request)
		shop.Must(err)
		if response.Body.Close(); response.StatusCode != c.status {
			t.Errorf("%+v: got %s", c, response.Status)
		}
	}
	if clicks.Load() != 1 {
		t.Errorf("the action ran %d times, want once", clicks.Load())
	}
}
