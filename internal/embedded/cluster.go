package embedded

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const clusterSize = 3

// Cluster is three servers, named n0, n1 and n2.
type Cluster struct {
	Nodes []*Server
	// Routes has, for each node, the proxy through which the others reach it. It is empty for a direct cluster.
	Routes []*Proxy
}

// StartCluster starts three servers under opts.Dir, and returns once a stream can be placed on all of them.
// It ignores opts.Port and opts.Name. With proxied, every route between them goes through a Proxy.
func StartCluster(opts Options, proxied bool) (*Cluster, error) {
	c := &Cluster{}
	err := c.start(opts, proxied)
	if err == nil {
		err = c.awaitPlacement()
	}
	if err != nil {
		c.Stop()
		return nil, fmt.Errorf("start a NATS cluster: %w", err)
	}
	return c, nil
}

func (c *Cluster) start(opts Options, proxied bool) error {
	var listens, advertised, routes [clusterSize]string
	for i := range clusterSize {
		port, err := FreePort()
		if err != nil {
			return err
		}
		listens[i], advertised[i] = loopback(port), loopback(port)
		if proxied {
			proxy, err := NewProxy(listens[i])
			if err != nil {
				return err
			}
			c.Routes, advertised[i] = append(c.Routes, proxy), proxy.Addr()
		}
		routes[i] = strconv.Quote("nats://" + advertised[i])
	}
	for i := range clusterSize {
		node := opts
		node.Name, node.Port = "n"+strconv.Itoa(i), 0
		node.Dir = filepath.Join(opts.Dir, node.Name)
		// With no_advertise, a client that was given a proxy does not learn a way round it.
		node.Config += fmt.Sprintf("\ncluster {\nname: embedded\nno_advertise: true\nlisten: %q\nadvertise: %q\nroutes: [%s, %s]\n}",
			listens[i], advertised[i], routes[(i+1)%clusterSize], routes[(i+2)%clusterSize])
		server, err := Start(node)
		if err != nil {
			return err
		}
		c.Nodes = append(c.Nodes, server)
	}
	return nil
}

// awaitPlacement makes a replicated stream and deletes it, which works once the leader knows every node.
func (c *Cluster) awaitPlacement() error {
	conn, err := nats.Connect(c.URL())
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(2*time.Second))
	if err != nil {
		return err
	}
	probe := jetstream.StreamConfig{Name: "embedded-probe", Replicas: clusterSize, Storage: jetstream.MemoryStorage}
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(50 * time.Millisecond) {
		if _, err = js.CreateStream(context.Background(), probe); err == nil {
			err = js.DeleteStream(context.Background(), probe.Name)
		}
		if err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// URL lists every node, as nats.Connect takes it.
func (c *Cluster) URL() string {
	urls := make([]string, len(c.Nodes))
	for i, node := range c.Nodes {
		urls[i] = node.URL()
	}
	return strings.Join(urls, ",")
}

// Stop shuts down every node and proxy.
func (c *Cluster) Stop() {
	for _, node := range c.Nodes {
		node.Stop()
	}
	for _, proxy := range c.Routes {
		proxy.Close()
	}
}
