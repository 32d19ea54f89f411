package embedded

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Ports come from below the kernel's ephemeral range, so that no outgoing connection takes the port of a
// server that is stopped for a while.
const firstPort, portCount = 12000, 14000

var (
	portsMu  sync.Mutex
	nextPort = rand.IntN(portCount)
)

// freePort goes round the range, so this process does not hand out the port of a stopped server soon.
func freePort() (int, error) {
	portsMu.Lock()
	defer portsMu.Unlock()
	for range portCount {
		nextPort = (nextPort + 1) % portCount
		if port := firstPort + nextPort; checkFree(port) == nil {
			return port, nil
		}
	}
	return 0, errors.New("no free port on loopback")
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
