// Package console is a web console over [ops.API]: the flow from sources to
// sinks, what waits, what is dead, and any record's fate.
//
// It has no login, so it serves only loopback. Reach it from elsewhere through
// a tunnel such as kubectl port-forward, and never put it on a service's port.
package console

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ratchet/ratchet/ops"
)

//go:embed pages static
var files embed.FS

// An Action is a button of the caller's own on the overview page.
type Action struct {
	// Label returns the button's text. It is asked on every refresh, so a button
	// can be a toggle: a click on a label that no longer holds does nothing.
	Label func() string
	// Help is shown under the button.
	Help string
	// Do runs on a click, and returns a sentence for the person who clicked.
	Do func(ctx context.Context) (string, error)
}

// A Console listens on a loopback port.
type Console struct {
	api      *ops.API
	actions  []Action
	listener net.Listener

	templates map[string]*template.Template
	watcher   watcher
	notices   *lru.Cache[string, notice]
	pressing  sync.Mutex
}

// Listen opens the port on 127.0.0.1; port 0 takes a free one. Call Serve next.
func Listen(api *ops.API, port int, actions ...Action) (*Console, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return nil, fmt.Errorf("the console cannot use port %d; choose another: %w", port, err)
	}
	c := &Console{api: api, actions: actions, listener: listener}
	c.templates = c.parseTemplates()
	c.notices, err = lru.New[string, notice](32)
	return c, err
}

// URL returns the address to open in a browser.
func (c *Console) URL() string { return "http://" + c.listener.Addr().String() }

// pages returns the loader of each page, by path.
func (c *Console) pages() map[string]loader {
	return map[string]loader{
		"/": c.overview, "/waiting": c.waiting, "/dead": c.dead, "/letter": c.letter, "/explain": c.explain, "/vanished": c.vanished, "/events": c.events,
	}
}

// Serve answers requests until ctx ends, then closes the port and returns nil.
func (c *Console) Serve(ctx context.Context) error {
	mux := http.NewServeMux()
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		load := c.pages()[path.Clean(r.URL.Path)]
		if load == nil {
			load = noPage
		}
		c.page(load)(w, r)
	})
	mux.Handle("POST /replay", c.form(c.replay))
	mux.Handle("POST /events/{action}", c.form(c.steer))
	mux.Handle("POST /vanished", c.form(c.confirmVanished))
	mux.Handle("POST /activity", c.form(c.act))
	mux.Handle("POST /actions/{index}", c.form(c.press))

	server := &http.Server{Handler: guard(mux), ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(c.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// guard keeps other sites that are open in the operator's browser out. The Host
// check stops DNS rebinding; any port passes, because tunnels change it.
func guard(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		origin := r.Header.Get("Origin")
		if !loopback(r.Host) || origin != "" && origin != "http://"+r.Host {
			http.Error(w, "The console answers only its own pages, at localhost or 127.0.0.1.", http.StatusForbidden)
			return
		}
		header := w.Header()
		header.Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func loopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && address.IsLoopback()
}
