package embedded

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"time"
)

// Ports come from below the kernel's ephemeral range, so that no outgoing connection takes the port of a
// server that is stopped for a while.
const firstPort, portCount = 12000, 14000

var (
	portsMu sync.Mutex
	// handedOut keeps this process from reusing the port of a stopped server.
	handedOut = map[int]bool{}
)

// FreePort returns a port on loopback. It picks at random, so that processes which start servers at the same time do not pick alike.
func FreePort() (int, error) {
	portsMu.Lock()
	defer portsMu.Unlock()
	if len(handedOut) > portCount/2 {
		clear(handedOut)
	}
	for range portCount {
		if port := firstPort + rand.IntN(portCount); !handedOut[port] && checkFree(port) == nil {
			handedOut[port] = true
			return port, nil
		}
	}
	return 0, errors.New("no free port on loopback")
}

// awaitFree allows for a child process that is being started: until it execs, it holds a copy of every socket,
// even of one that checkFree has just closed.
func awaitFree(port int) (err error) {
	for range 25 {
		if err = checkFree(port); err == nil {
			return nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	return err
}

func checkFree(port int) error {
	listener, err := listen(port)
	if err != nil {
		return err
	}
	return listener.Close()
}

func listen(port int) (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", loopback(port))
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
