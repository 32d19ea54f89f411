package main

import (
	"bufio"
	"io"
	"sync"
	"time"
)

const logDelay = 20 * time.Millisecond

// logBuffer saves a system call for each log line. A line waits at most
// logDelay, and is never split between two writes.
type logBuffer struct {
	mu      sync.Mutex
	out     io.Writer
	buf     *bufio.Writer
	pending bool
}

func newLogBuffer(out io.Writer) *logBuffer {
	return &logBuffer{out: out, buf: bufio.NewWriterSize(out, 64<<10)}
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.pending {
		l.pending = true
		time.AfterFunc(logDelay, l.flush)
	}
	if len(line) > l.buf.Available() {
		l.empty()
	}
	return l.buf.Write(line)
}

func (l *logBuffer) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = false
	l.empty()
}

// empty forgets a failed write, after which bufio would refuse every later one.
func (l *logBuffer) empty() {
	if l.buf.Flush() != nil {
		l.buf.Reset(l.out)
	}
}
