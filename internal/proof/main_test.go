package proof

import (
	"flag"
	"testing"

	"go.uber.org/goleak"

	"github.com/ratchet/ratchet/internal/race"
)

// TestMain also fails if any engine, stopped or killed, leaves a goroutine behind.
func TestMain(m *testing.M) {
	// These tests mostly wait for leases and retries, so more of them can run at once than there are cores.
	// The command line still overrides this.
	parallel := "12"
	if race.Enabled {
		parallel = "5"
	}
	if err := flag.Set("test.parallel", parallel); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}
