package proof

import (
	"flag"
	"testing"

	"go.uber.org/goleak"
)

// TestMain also fails if any engine, stopped or killed, leaves a goroutine behind.
func TestMain(m *testing.M) {
	// These tests mostly wait for leases and retries, so more of them can run at once than there are cores.
	// The command line still overrides this.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}
