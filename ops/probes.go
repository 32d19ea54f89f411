package ops

import (
	"io"
	"net/http"
)

// Probes mounts the health endpoints on mux. /livez and /health answer 200 for
// as long as the process serves HTTP, so that an outage of NATS restarts
// nothing. /readyz answers 200 while ready returns nil, and otherwise 503 with
// the reason. Pass an engine's Ready method.
func Probes(mux *http.ServeMux, ready func() error) {
	alive := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, "OK\n")
	}
	mux.HandleFunc("GET /livez", alive)
	mux.HandleFunc("GET /health", alive)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		alive(w, r)
	})
}
