package embedded

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"
)

// runBinary starts a nats-server executable and waits until its log says that it is ready.
func runBinary(binary, config string) (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, binary, "-c", config)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 20 * time.Second
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		cancel()
		return nil, err
	}
	stop = func() {
		cancel()
		_ = cmd.Wait() // reports the interruption
	}

	giveUp := time.AfterFunc(startTimeout, cancel)
	defer giveUp.Stop()
	var last string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if last = lines.Text(); strings.Contains(last, "Server is ready") {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return stop, nil
		}
	}
	stop()
	return nil, fmt.Errorf("%s ended before it was ready: %s", binary, last)
}
