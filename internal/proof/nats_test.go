package proof

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestNATSRestartUnderLoad(t *testing.T) {
	w := newWorld(t)
	engine := w.start(withShortLease)
	w.index.SetDelay(200 * time.Microsecond)
	w.putShelf("s", shelf{})
	for range 2 {
		before := w.index.Received()
		w.putBooks(book{Shelf: "s"}, series("b", 500)...)
		ratchettest.Until(t, "it is at work", func() bool { return w.index.Received() > before })
		w.server.Stop()
		ratchettest.Until(t, "it is unready", func() bool { return engine.Ready() != nil })
		w.server.Start()
		w.awaitReady(engine)
	}
	w.drain()
}

// A restart in the consumer's first pass makes the server forget its list of last revisions, and deliver old ones.
func TestNATSRestartInTheFirstPass(t *testing.T) {
	w := newWorld(t)
	for range 3 {
		w.putBooks(book{}, series("b", 1200)...)
	}
	proxy := w.server.Proxy()
	frozen := proxy.FreezeAfter(1, ratchettest.Published("index."))
	w.startBehind(proxy, withShortLease)
	w.await("it has begun", frozen)
	w.server.Restart()
	proxy.Restore()
	w.drain()
	w.neverBackwards()
}

func TestClusterLosesItsLeadersUnderLoad(t *testing.T) {
	t.Parallel()
	cluster := ratchettest.NewCluster(t)
	w := newWorldOn(t, cluster, nil, 20)
	lease := func(cfg *ratchet.Config) { cfg.Lease = 3 * shortLease }
	w.awaitReady(w.startOn(cluster.Connect(), lease), w.startOn(cluster.Connect(), lease))
	for _, name := range []string{stateStream, jobsStream} {
		stream, err := w.js.Stream(t.Context(), name)
		w.must(err)
		if cfg := stream.CachedInfo().Config; cfg.Replicas != 3 || cfg.Storage != jetstream.FileStorage {
			t.Errorf("%s has %d replicas on %s storage", name, cfg.Replicas, cfg.Storage)
		}
	}

	w.index.SetDelay(time.Millisecond)
	w.putShelf("s", shelf{})
	for round, stream := range []string{sourceStream, stateStream} {
		leader := cluster.Leader(stream)
		w.putBooks(book{Shelf: "s", Note: "before"}, series("b", 200)...)
		leader.Stop()
		w.putShelf("s", shelf{Private: round == 0})
		w.putBooks(book{Shelf: "s", Note: "after"}, series("b", 100)...)
		w.remove("book.b150", "DEL")
		leader.Start()
		w.drain()
	}
}

// throughNode keeps the test's own connection on one node.
type throughNode struct {
	*ratchettest.Cluster
	node *ratchettest.Server
}

func (c throughNode) Connect(opts ...nats.Option) jetstream.JetStream { return c.node.Connect(opts...) }

// Each step makes the engine decide something that writes nothing, which a compare-and-set cannot protect.
func TestLaggingReplicasMisleadNoDecision(t *testing.T) {
	t.Parallel()
	cluster := ratchettest.NewCluster(t)
	node := cluster.Nodes[0]
	w := newWorldOn(t, throughNode{cluster, cluster.Nodes[1]}, node, 20)
	engine := w.start()
	w.putShelf("open", shelf{})
	w.putBooks(book{Shelf: "open", Note: "old"}, "updated", "deleted", "revived")
	w.drain()
	w.remove("book.revived", "DEL")
	w.drain()
	catchUp := cluster.Lag(node, sourceStream, stateStream, "KV_"+markerBucket)
	// On NATS 2.11, a replica that has missed its leader for some seconds fails reads that are meant for the leader.
	// The engine then rightly waits, so on a slow machine the lag has to end there.
	refused := sighting(engine.Proxy, func(f ratchettest.Frame) bool { return bytes.Contains(f.Data, []byte(`"err_code":10008`)) })
	go func() {
		select {
		case <-refused:
		case <-t.Context().Done():
		}
		catchUp()
	}()
	ratchettest.Until(t, "the consumer is led by a node that hears of new events", func() bool {
		info, err := w.consumer()
		if err == nil && info.Cluster.Leader == "n0" {
			_, _ = w.js.Conn().Request("$JS.API.CONSUMER.LEADER.STEPDOWN."+sourceStream+"."+program, nil, time.Second) // or again
		}
		return err == nil && info.Cluster.Leader != "n0" && info.Cluster.Leader != ""
	})

	for _, change := range []func(){
		func() { w.putShelf("new", shelf{}) },
		func() { w.putBooks(book{Shelf: "new"}, "child") }, // not "its parent is missing"
		func() { w.putBooks(book{Shelf: "open", Note: "new"}, "updated", "revived") },
		func() { w.remove("book.revived", "DEL") }, // not "already deleted"
		func() { w.remove("book.deleted", "DEL") },
		func() { w.putShelf("open", shelf{Private: true}) }, // rebuilds from the newest revisions
		func() { w.putBooks(book{Shelf: "open", Note: "secret"}, "late") },
		func() { w.putShelf("open", shelf{}) }, // not "nothing has changed"
		func() { w.putShelf("open", shelf{Private: true}) },
	} {
		change()
		w.drain()
		if sent := history(w.index, "book.late"); len(sent) > 0 && strings.Contains(sent[0], "secret") {
			t.Fatalf("a book on a private shelf was sent as %q", sent[0])
		}
	}
	w.neverBackwards()
}

func TestNothingIsAcknowledgedWhileStorageIsFull(t *testing.T) {
	w := newWorld(t, ratchettest.MaxStore(1<<20))
	proxy := w.server.Proxy()
	// The source must be written before the store is full, so its events wait in the proxy.
	events := proxy.Hold(isEvent)
	acks := proxy.Hold(isAck)
	engine := w.startBehind(proxy, func(cfg *ratchet.Config) { cfg.Lease = 3 * shortLease })
	w.awaitReady(engine)
	w.putBooks(book{}, "good")
	w.putBooks(book{Shelf: "missing"}, "waiting")
	w.write(revision("book.dead", malformed))
	ratchettest.Until(t, "the events are delivered", func() bool { return events.Caught() >= 3 })

	_, err := w.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "filler"})
	w.must(err)
	for size := 256 << 10; size > 0; {
		if _, err := w.js.Publish(t.Context(), "filler", make([]byte, size)); err != nil {
			size /= 2
		}
	}
	events.Release()
	const why = "resource"
	ratchettest.Until(t, "Ready and the log say why", func() bool {
		err := engine.Ready()
		return err != nil && strings.Contains(err.Error(), stateStream) && strings.Contains(err.Error(), why) && w.log.has(why)
	})
	w.await("it has tried many times", proxy.FreezeAfter(30, ratchettest.Published(statePrefix)))
	if acks.Caught() > 0 || w.index.Received() > 0 {
		t.Errorf("%d events were acknowledged and %d sent", acks.Caught(), w.index.Received())
	}

	w.must(w.js.DeleteStream(t.Context(), "filler"))
	acks.Release()
	proxy.Restore()
	w.drain()
	w.awaitLetter("dead", malformed)
	w.awaitReady(engine)
}

func TestNoQuorumIsExplainedAndOutlived(t *testing.T) {
	t.Parallel()
	cluster := ratchettest.NewCluster(t)
	w := newWorldOn(t, cluster, cluster.Nodes[0], 20)
	engine := w.start(func(cfg *ratchet.Config) { cfg.Lease = 3 * shortLease })
	w.awaitReady(engine)
	frozen := engine.FreezeAfter(1, ratchettest.Published(statePrefix+"ticket."))
	w.putBooks(book{}, series("b", 50)...)
	w.await("it has events in hand", frozen)
	cluster.Nodes[1].Stop()
	cluster.Nodes[2].Stop()
	acks := engine.Hold(isAck)
	engine.Restore()
	ratchettest.Until(t, "Ready and the log name the stream", func() bool {
		err := engine.Ready()
		return err != nil && strings.Contains(err.Error(), stateStream) && w.log.has(stateStream)
	})
	if acks.Caught() > 0 {
		t.Errorf("%d events were acknowledged", acks.Caught())
	}
	acks.Release()
	cluster.Nodes[1].Start()
	cluster.Nodes[2].Start()
	w.drain()
	w.awaitReady(engine)
}

// isEvent matches a delivery from the source, and isAck its acknowledgement.
func isEvent(f ratchettest.Frame) bool {
	return !f.ToServer && strings.HasPrefix(f.Reply, "$JS.ACK.") && strings.Contains(f.Reply, sourceStream)
}

func isAck(f ratchettest.Frame) bool {
	return ratchettest.Published("$JS.ACK.")(f) && strings.Contains(f.Subject, sourceStream) && len(f.Data) == 0
}
