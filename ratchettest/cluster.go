package ratchettest

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/embedded"
)

// Cluster is three JetStream servers.
type Cluster struct {
	// Nodes can be stopped, started and connected to one by one.
	Nodes []*Server

	t       testing.TB
	cluster *embedded.Cluster
	js      jetstream.JetStream
}

// NewCluster starts a cluster and waits until it can hold replicated streams.
func NewCluster(t testing.TB, opts ...Option) *Cluster {
	t.Helper()
	cluster, err := embedded.StartCluster(serverOptions(t, opts), true)
	must(t, err)
	t.Cleanup(cluster.Stop)
	c := &Cluster{t: t, cluster: cluster}
	for _, node := range cluster.Nodes {
		c.Nodes = append(c.Nodes, &Server{t, node})
	}
	c.js = c.Connect()
	return c
}

// URL lists every node, as nats.Connect takes it.
func (c *Cluster) URL() string { return c.cluster.URL() }

// Connect is Server.Connect to any node, moving to another when that one stops.
func (c *Cluster) Connect(opts ...nats.Option) jetstream.JetStream {
	c.t.Helper()
	return connect(c.t, c.URL(), opts)
}

// Bucket creates a KV bucket with three replicas that keeps this many revisions of each key.
func (c *Cluster) Bucket(name string, history uint8) jetstream.KeyValue {
	c.t.Helper()
	return bucket(c.t, c.js, jetstream.KeyValueConfig{Bucket: name, History: history, Replicas: len(c.Nodes)})
}

// Leader waits until a running node leads the stream, and returns it. A bucket's stream is "KV_" and its name.
func (c *Cluster) Leader(stream string) *Server {
	c.t.Helper()
	leader, _ := c.describe(stream)
	return leader
}

// Lag waits until a node's replicas of the streams are current, and then keeps them from hearing of new writes
// until catchUp is called. The node still answers direct gets, from its old data, and its own clients get those
// answers. If it leads a stream, it hands that over first. After four seconds or more a replica misses its leader,
// and on NATS 2.11 it then fails API requests about the stream with "temporarily unavailable".
func (c *Cluster) Lag(node *Server, streams ...string) (catchUp func()) {
	c.t.Helper()
	var groups []string
	for _, stream := range streams {
		leader, info := c.describe(stream)
		for ; leader == node; leader, info = c.describe(stream) {
			// A step-down that fails is asked for again.
			_, _ = c.js.Conn().Request("$JS.API.STREAM.LEADER.STEPDOWN."+stream, nil, 2*time.Second)
		}
		if info.Config.AllowDirect {
			c.awaitDirectGets(node, info)
		}
		groups = append(groups, info.Cluster.RaftGroup)
	}
	gates := c.holdRoutes(node, func(f Frame, toNode bool) bool {
		prefix := "$NRG.V." // its calls for an election would unseat the leader
		if toNode {
			prefix = "$NRG.AE." // the log
		}
		group, ok := strings.CutPrefix(f.Subject, prefix)
		return ok && slices.Contains(groups, group)
	})
	return func() {
		for _, gate := range gates {
			gate.Release()
		}
	}
}

// awaitDirectGets waits until the node itself serves the stream's last message. A replica starts to answer
// some seconds after it is created, and passes requests on until then, so the probe's are dropped.
func (c *Cluster) awaitDirectGets(node *Server, info *jetstream.StreamInfo) {
	c.t.Helper()
	conn := node.Connect().Conn()
	defer conn.Close()
	probe := fmt.Appendf(nil, `{"seq": %d }`, max(1, info.State.LastSeq))
	for _, gate := range c.holdRoutes(node, func(f Frame, _ bool) bool { return bytes.Equal(f.Data, probe) }) {
		defer gate.Drop()
	}
	Until(c.t, "the replica answers direct gets", func() bool {
		reply, err := conn.Request("$JS.API.DIRECT.GET."+info.Config.Name, probe, 200*time.Millisecond)
		if err != nil {
			return false
		}
		// The last message may be gone everywhere, which says nothing of this replica.
		return reply.Header.Get("Status") == "" || !c.has(info.Config.Name, info.State.LastSeq)
	})
}

func (c *Cluster) has(stream string, seq uint64) bool {
	reply, err := c.js.Conn().Request("$JS.API.STREAM.MSG.GET."+stream, fmt.Appendf(nil, `{"seq":%d}`, max(1, seq)), time.Second)
	return err != nil || bytes.Contains(reply.Data, []byte(`"message"`))
}

// holdRoutes holds matching frames between the node and the others, whichever side dialled the route.
func (c *Cluster) holdRoutes(node *Server, match func(f Frame, toNode bool) bool) (gates []*Gate) {
	for i, routes := range c.cluster.Routes {
		gates = append(gates, routes.Hold(func(f Frame) bool {
			if c.Nodes[i] == node {
				return match(f, f.ToServer)
			}
			return f.Client == node.server.Name() && match(f, !f.ToServer)
		}))
	}
	return gates
}

// describe waits until a running node leads the stream.
func (c *Cluster) describe(stream string) (leader *Server, info *jetstream.StreamInfo) {
	c.t.Helper()
	Eventually(c.t, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		s, err := c.js.Stream(ctx, stream)
		if err != nil {
			return fmt.Errorf("stream %s: %w", stream, err)
		}
		info = s.CachedInfo()
		for _, leader = range c.Nodes {
			if leader.server.Name() == info.Cluster.Leader && leader.server.Running() {
				return nil
			}
		}
		return fmt.Errorf("stream %s has no leader", stream)
	})
	return leader, info
}
