package ratchettest

import (
	"errors"
	"testing"
	"time"

	"github.com/ratchet/ratchet/internal/race"
)

// patience is long because it is only used up by a test that fails, and a busy machine must not fail one.
func patience() time.Duration {
	if race.Enabled {
		return 4 * time.Minute
	}
	return time.Minute
}

// Eventually calls check until it returns nil. After a minute, or four under the race detector, it fails the test with the last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience())
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still after %s: %v", patience(), err)
		}
		time.Sleep(pause)
	}
}

// Until is Eventually for a plain condition, which what describes.
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	Eventually(t, func() error {
		if condition() {
			return nil
		}
		return errors.New("waiting until " + what)
	})
}
