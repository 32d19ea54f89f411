package main

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	sourceBucket  = "v1-objects"
	markersBucket = "v1-mappings"
	consumerName  = "voting-service-kv-consumer"
)

// platform is the buckets and neighbours of the voting sync. The neighbours answer one request
// at a time and only count, so that they leave the cores to what is measured.
type platform struct {
	*rig
	js jetstream.JetStream
	// url is what programs connect to.
	url             string
	indexed, access atomic.Int64
	// delay is how long each of the indexer and fga-sync takes for a message.
	delay   atomic.Int64
	watched atomic.Pointer[watch]
}

type watch struct {
	text []byte
	seen chan time.Time
}

func (r *rig) platform(roundTrip time.Duration) *platform {
	server := r.server()
	return r.platformOn(server.URL(), r.distant(server, roundTrip), 1)
}

func (r *rig) platformOn(near, far string, replicas int) *platform {
	p := &platform{rig: r, js: r.connect(near), url: far}
	for _, bucket := range []string{sourceBucket, markersBucket} {
		must(p.js.CreateKeyValue(r.ctx, jetstream.KeyValueConfig{Bucket: bucket, History: 20, Replicas: replicas}))
	}
	serve := func(subject string, answer func(*nats.Msg) []byte) {
		conn := r.connect(near).Conn()
		check(must(conn.Subscribe(subject, func(m *nats.Msg) {
			if reply := answer(m); m.Reply != "" {
				_ = m.Respond(reply) // fails only as the round ends
			}
		})).SetPendingLimits(-1, -1))
		check(conn.Flush())
	}
	ok := []byte("OK")
	serve("lfx.lookup_v1_mapping", func(m *nats.Msg) []byte { return []byte(uuid(4, int(crc32.ChecksumIEEE(m.Data)))) })
	serve("lfx.fga-sync.>", func(*nats.Msg) []byte {
		time.Sleep(time.Duration(p.delay.Load()))
		p.access.Add(1)
		return ok
	})
	serve("lfx.index.>", func(m *nats.Msg) []byte {
		time.Sleep(time.Duration(p.delay.Load()))
		if w := p.watched.Load(); w != nil && bytes.Contains(m.Data, w.text) && p.watched.CompareAndSwap(w, nil) {
			w.seen <- time.Now()
		}
		p.indexed.Add(1)
		return ok
	})
	return p
}

func (p *platform) write(n int, nth func(int) record) {
	for i := range n {
		r := nth(i)
		m := &nats.Msg{Subject: "$KV." + sourceBucket + "." + r.key, Data: r.value}
		if r.value == nil {
			m.Header = nats.Header{"KV-Operation": {"DEL"}}
		}
		must(p.js.PublishMsgAsync(m, jetstream.WithStallWait(time.Minute)))
		if len(r.value) > 50_000 && i%20 == 0 {
			<-p.js.PublishAsyncComplete() // or the server's queue overflows
		}
	}
	<-p.js.PublishAsyncComplete()
}

func (p *platform) put(r record) { p.write(1, func(int) record { return r }) }

// toIndex returns how long it takes from write until the indexer gets a message that holds text.
func (p *platform) toIndex(text string, write func()) time.Duration {
	w := &watch{[]byte(text), make(chan time.Time, 1)}
	p.watched.Store(w)
	start := time.Now()
	write()
	select {
	case at := <-w.seen:
		return at.Sub(start)
	case <-time.After(5 * time.Minute):
		panic("the indexer never got " + text)
	}
}

// synced calls cause, and returns how long it takes until both sinks have n more messages and all is acknowledged.
func (p *platform) synced(n int, cause func()) time.Duration {
	want, start := p.indexed.Load()+int64(n), time.Now()
	cause()
	until("the sinks", func() bool { return p.indexed.Load() >= want && p.access.Load() >= want && p.acknowledged() })
	return time.Since(start)
}

func (p *platform) acknowledged() bool {
	consumer, err := p.js.Consumer(p.ctx, "KV_"+sourceBucket, consumerName)
	return err == nil && consumer.CachedInfo().NumAckPending == 0 && consumer.CachedInfo().NumPending == 0
}

// program starts something that syncs the platform.
type program func(p *platform) *process

func sequential(p *platform) *process { return p.child("sequential", p.url) }
func userType(p *platform) *process   { return p.child("user type", p.url) }
func votingAPI(p *platform) *process  { return p.service().process }

// drain starts a program and returns its rate for the n records that wait for it.
func (p *platform) drain(start program, n int) (running *process, rate float64) {
	took := p.synced(n, func() { running = start(p) })
	return running, perSecond(n, took)
}

var serviceBinary = sync.OnceValue(func() string {
	path := filepath.Join(must(os.UserCacheDir()), "ratchet-bench", "voting-api")
	build := exec.Command("go", "build", "-o", path, "github.com/ratchet/ratchet/cmd/voting-api") //nolint:gosec,noctx // our own command
	build.Stderr = os.Stderr
	check(build.Run())
	return path
})

type service struct {
	*process
	address string
}

// service starts voting-api with its default settings.
func (p *platform) service() service {
	listener := must(new(net.ListenConfig).Listen(p.ctx, "tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	check(listener.Close())
	_, port, _ := net.SplitHostPort(address)
	return service{p.spawn(serviceBinary(), []string{"NATS_URL=" + p.url, "PORT=" + port}), address}
}

// get returns the body of one of the service's pages, or nil unless it answers 200.
func (s service) get(path string) []byte {
	response, err := http.Get(fmt.Sprintf("http://%s%s", s.address, path)) //nolint:noctx // loopback
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil
	}
	return must(io.ReadAll(response.Body))
}

// metric returns the first series of that name.
func (s service) metric(name string) (value float64, found bool) {
	series := regexp.MustCompile(`(?m)^` + name + `(?:\{.*\})? (\S+)`).FindSubmatch(s.get("/metrics"))
	if series == nil {
		return 0, false
	}
	return must(strconv.ParseFloat(string(series[1]), 64)), true
}
