package retry

import (
	"strings"
	"testing"
	"time"
)

func TestDelayDoublesUpToItsLimit(t *testing.T) {
	policy := Policy{First: time.Second, Max: 5 * time.Second}
	for attempt, want := range map[int]float64{0: 1, 1: 1, 2: 2, 3: 4, 4: 5, 1 << 30: 5} {
		if got := policy.Delay(attempt); got.Seconds() != want {
			t.Errorf("Delay(%d) = %s, want %gs", attempt, got, want)
		}
	}
}

func TestRecoverKeepsAPanicsValueOutOfTheError(t *testing.T) {
	err := func() (err error) {
		defer Recover(&err)
		panic("voter@example.org")
	}()
	if !IsPermanent(err) || strings.Contains(err.Error(), "voter") {
		t.Errorf("got %v, want a permanent error without the value", err)
	}
}
