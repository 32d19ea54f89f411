package ratchettest

import (
	"context"
	"sync"
	"testing"
	"time"
)

// Run calls run, such as an engine's Run method, in the background. The returned stop ends its context and
// waits for it, and is also called when the test ends. The test fails if run returns an error or does not
// return within a minute of stop.
//
// To crash a program, connect it through a Proxy, and cut that before calling stop.
func Run(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		select {
		case err := <-done:
			if err != nil {
				t.Errorf("ratchettest: run returned: %v", err)
			}
		case <-time.After(patience()):
			t.Errorf("ratchettest: still running %s after its context ended", patience())
		}
	})
	t.Cleanup(stop)
	return stop
}
