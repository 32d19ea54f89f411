package ratchettest

import (
	"errors"
	"testing"
	"time"
)

// patience is long because it is only used up by a test that fails, and a busy machine must not fail one.
const patience = time.Minute

// Eventually calls check until it returns nil. After a minute it fails the test with the last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still after %s: %v", patience, err)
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
