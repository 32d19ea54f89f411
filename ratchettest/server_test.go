package ratchettest_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/ratchettest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, kv jetstream.KeyValue, key, value string) {
	t.Helper()
	ratchettest.Eventually(t, func() error {
		_, err := kv.PutString(t.Context(), key, value)
		return err
	})
}

func holds(t *testing.T, kv jetstream.KeyValue, key, value string) bool {
	entry, err := kv.Get(t.Context(), key)
	return err == nil && string(entry.Value()) == value
}

func TestServerKeepsItsStoreAcrossARestart(t *testing.T) {
	t.Parallel()
	server := ratchettest.NewServer(t)
	put(t, server.Bucket("things", 1), "a", "1")
	server.Restart()
	kv := server.Bucket("things", 1)
	ratchettest.Until(t, "the value is back", func() bool { return holds(t, kv, "a", "1") })
}

func TestServerLimits(t *testing.T) {
	t.Parallel()
	kv := ratchettest.NewServer(t, ratchettest.MaxPayload(2000), ratchettest.MaxStore(10_000)).Bucket("things", 64)
	if _, err := kv.Put(t.Context(), "a", make([]byte, 2001)); !errors.Is(err, nats.ErrMaxPayload) {
		t.Errorf("an oversized value: got %v", err)
	}
	for range 20 {
		if _, err := kv.Put(t.Context(), "a", make([]byte, 1000)); err != nil {
			return
		}
	}
	t.Error("stored twice the limit")
}

func TestLaggingReplicaServesOldDataAndLeaderIsReplaced(t *testing.T) {
	t.Parallel()
	cluster := ratchettest.NewCluster(t)
	kv := cluster.Bucket("things", 1)
	node := cluster.Leader("KV_things")
	near, err := node.Connect().KeyValue(t.Context(), "things")
	must(t, err)
	put(t, kv, "a", "old")

	catchUp := cluster.Lag(node, "KV_things")
	put(t, kv, "a", "new")
	ratchettest.Until(t, "the replica gives the old value", func() bool { return holds(t, near, "a", "old") })
	catchUp()
	ratchettest.Until(t, "the replica has caught up", func() bool { return holds(t, near, "a", "new") })

	leader := cluster.Leader("KV_things")
	leader.Stop()
	if cluster.Leader("KV_things") == leader {
		t.Error("a stopped node still leads")
	}
	put(t, kv, "a", "newest")
}

// heard subscribes to everything under "t.", and returns a function that waits for these subjects in order.
func heard(t *testing.T, server *ratchettest.Server) func(subjects ...string) {
	conn := server.Connect().Conn()
	sub, err := conn.SubscribeSync("t.>")
	must(t, err)
	must(t, conn.Flush())
	return func(subjects ...string) {
		t.Helper()
		for _, want := range subjects {
			msg, err := sub.NextMsg(time.Minute)
			must(t, err)
			if msg.Subject != want {
				t.Fatalf("heard %s, want %s", msg.Subject, want)
			}
		}
	}
}

func publish(t *testing.T, conn *nats.Conn, subjects ...string) {
	t.Helper()
	for _, subject := range subjects {
		must(t, conn.Publish(subject, []byte("PUB looks.like.protocol 3\r\n")))
	}
}

func TestProxyCutsAfterTheNthMatch(t *testing.T) {
	t.Parallel()
	server := ratchettest.NewServer(t)
	expect, proxy := heard(t, server), server.Proxy()
	conn := proxy.Connect(nats.NoReconnect()).Conn()
	cut := proxy.CutAfter(2, ratchettest.Published("t.step."))
	_ = errors.Join(conn.Publish("t.step.1", nil), conn.Publish("t.other", nil), conn.Publish("t.step.2", nil), conn.Publish("t.step.3", nil))
	<-cut
	expect("t.step.1", "t.other", "t.step.2")
	ratchettest.Until(t, "the client notices", conn.IsClosed)
	if _, err := nats.Connect(proxy.URL()); err == nil {
		t.Error("connected through a cut proxy")
	}
	proxy.Restore()
	publish(t, proxy.Connect().Conn(), "t.end")
	expect("t.end")
}

func TestProxyHoldsAndFreezes(t *testing.T) {
	t.Parallel()
	server := ratchettest.NewServer(t)
	expect, proxy := heard(t, server), server.Proxy()
	conn := proxy.Connect().Conn()

	gate := proxy.Hold(ratchettest.Published("t.slow"))
	publish(t, conn, "t.slow.1", "t.slow.2", "t.fast")
	expect("t.fast")
	if gate.Caught() != 2 {
		t.Errorf("caught %d frames, want 2", gate.Caught())
	}
	gate.Release()
	expect("t.slow.1", "t.slow.2")

	proxy.FreezeAfter(1, ratchettest.Published("t.before"))
	publish(t, conn, "t.before", "t.frozen")
	expect("t.before")
	publish(t, server.Connect().Conn(), "t.direct")
	expect("t.direct")
	proxy.Restore()
	expect("t.frozen")
}

func TestProxyShowsFramesAndAddsLatency(t *testing.T) {
	t.Parallel()
	proxy := ratchettest.NewServer(t).Proxy()
	conn := proxy.Connect(nats.Name("me")).Conn()
	_, err := conn.SubscribeSync("t.a")
	must(t, err)
	seen := make(chan []string, 2)
	proxy.Hold(func(f ratchettest.Frame) bool {
		seen <- []string{f.Client, f.Subject, f.Reply, string(f.Header), string(f.Data)}
		return false
	})
	must(t, conn.PublishMsg(&nats.Msg{Subject: "t.a", Reply: "t.b", Header: nats.Header{"K": {"v"}}, Data: []byte("data")}))
	for range 2 {
		if got, want := <-seen, []string{"me", "t.a", "t.b", "NATS/1.0\r\nK: v\r\n\r\n", "data"}; !slices.Equal(got, want) {
			t.Errorf("saw %q, want %q", got, want)
		}
	}
	proxy.SetLatency(50 * time.Millisecond)
	if rtt, err := conn.RTT(); err != nil || rtt < 49*time.Millisecond {
		t.Errorf("round trip %s, %v", rtt, err)
	}
}
