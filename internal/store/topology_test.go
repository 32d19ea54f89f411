package store_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/wire"
	"github.com/ratchet/ratchet/ratchettest"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// own makes a stream as the engine does.
func own(t *testing.T, js jetstream.JetStream, replicas int) *store.Stream {
	must(js.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "OWN", Subjects: []string{"own.>"}, MaxMsgsPerSubject: 1, AllowDirect: true, Replicas: replicas,
	}))(t)
	s := store.Own(js, wire.New(js.Conn()), "OWN", "own.")
	must(s.Open(t.Context()))(t)
	put(t, s, nil, store.EpochKey)
	return s
}

func put(t *testing.T, s *store.Stream, value []byte, keys ...string) []uint64 {
	writes := make([]store.Write, len(keys))
	for i, key := range keys {
		writes[i] = store.Write{Key: key, Data: value}
	}
	return must(s.Put(t.Context(), writes...))(t)
}

func series(prefix string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("%s%05d", prefix, i)
	}
	return keys
}

// staleMirror makes a mirror that has the key old.gone, which its origin has not, and never gets any key but old.*.
// It returns once the mirror has given a wrong answer.
func staleMirror(t *testing.T, js jetstream.JetStream, s *store.Stream) {
	seqs := put(t, s, []byte("stale"), "old.gone")
	mirror := must(js.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "BACKUP", Mirror: &jetstream.StreamSource{Name: s.Name(), FilterSubject: s.Subject("old.*")},
	}))(t)
	ratchettest.Until(t, "the mirror has the key", func() bool { return must(mirror.Info(t.Context()))(t).State.Msgs == 1 })
	must(s.Delete(t.Context(), seqs...))(t)
	ratchettest.Until(t, "the mirror answers", func() bool { return must(s.Get(t.Context(), "old.gone"))(t)[0].Seq != 0 })
}

func TestAMirrorMisleadsNoFreshRead(t *testing.T) {
	t.Parallel()
	_, leaf := ratchettest.NewLeaf(t)
	for name, server := range map[string]*ratchettest.Server{"near": ratchettest.NewServer(t), "through a leaf node": leaf} {
		js := server.Connect()
		s := own(t, js, 1)
		staleMirror(t, js, s)
		if s.Consistent() {
			t.Errorf("%s: Get counts as fresh", name)
		}
		seq := put(t, s, []byte("new"), "new.key")[0]
		for range 40 {
			for _, entries := range [][]store.Entry{
				must(s.GetFresh(t.Context(), "new.key", "old.gone"))(t),
				append(must(s.GetFresh(t.Context(), "new.key"))(t), must(s.GetFresh(t.Context(), "old.gone"))(t)...),
				must(s.Fetch(t.Context(), store.Query{Last: "new.*"}, store.Query{Last: "old.*"}))(t),
				must(s.Fetch(t.Context(), store.Query{Next: "new.*", Seq: 1}, store.Query{Next: "old.*", Seq: 1}))(t),
			} {
				if entries[0].Seq != seq || string(entries[0].Data) != "new" || entries[1].Seq != 0 {
					t.Fatalf("%s: read %+v", name, entries)
				}
			}
			var scanned []string
			err := s.Scan(t.Context(), "*.*", 0, func(page []store.Entry) error {
				for _, entry := range page {
					scanned = append(scanned, entry.Key)
				}
				return nil
			})
			if err != nil || !slices.Equal(scanned, []string{"new.key"}) {
				t.Fatalf("%s: scanned %q: %v", name, scanned, err)
			}
		}
	}
}

// A reply that closed the link would fail the read.
func TestLargeValuesAndLongListsCrossALeafNode(t *testing.T) {
	t.Parallel()
	hub, leaf := ratchettest.NewLeaf(t)
	js := leaf.Connect()
	hub.Bucket("source", 5)
	s, bucket := own(t, js, 1), store.Bucket(js, wire.New(js.Conn()), "source")
	staleMirror(t, js, s)

	large := bytes.Repeat([]byte("x"), 1<<20-1<<10)
	for _, stream := range []*store.Stream{s, bucket} {
		seqs := append(put(t, stream, large, "large"), put(t, stream, []byte("x"), "small")...)
		for range 10 {
			entries := must(stream.GetFresh(t.Context(), "large", "small", "absent"))(t)
			if !bytes.Equal(entries[0].Data, large) || entries[0].Seq != seqs[0] || entries[1].Seq != seqs[1] || entries[2].Seq != 0 {
				t.Fatalf("%s: read sequences %d, %d and %d", stream.Name(), entries[0].Seq, entries[1].Seq, entries[2].Seq)
			}
		}
	}

	keys := series("note."+strings.Repeat("n", 150), 12_000)
	put(t, s, nil, keys...)
	if listed := must(s.List(t.Context(), "note.*"))(t).Keys; !slices.Equal(listed, keys) {
		t.Errorf("listed %d keys of %d", len(listed), len(keys))
	}
	if counts := must(s.Count(t.Context(), "note.*", "none.*"))(t); !slices.Equal(counts, []int{len(keys), 0}) {
		t.Errorf("counted %v", counts)
	}
}

// To test two versions, name an older hub in RATCHET_TEST_NATS_SERVER.
func TestAConditionIsTrustedOnlyWhereTheLeaderChecksIt(t *testing.T) {
	t.Parallel()
	hub, leaf := ratchettest.NewLeaf(t)
	s := own(t, leaf.Connect(), 1)
	version := hub.Connect().Conn().ConnectedServerVersion()
	if want := version >= "2.15"; s.ChecksOtherKeys() != want {
		t.Fatalf("ChecksOtherKeys is %t with a %s hub", !want, version)
	}
	stale := put(t, s, nil, "parent", "parent")[0]
	for _, key := range series("edge.", 200) {
		if must(s.Put(t.Context(), store.Write{Key: key, If: "parent", Seq: stale}))(t)[0] != 0 && s.ChecksOtherKeys() {
			t.Fatal("a write with a stale condition was taken")
		}
	}
	if own(t, ratchettest.NewCluster(t).Connect(), 3).ChecksOtherKeys() {
		t.Error("a replicated stream is trusted, though its next leader may be older")
	}
}

func TestAMirroredBucketIsReadUnderItsOriginsSubjects(t *testing.T) {
	t.Parallel()
	server := ratchettest.NewServer(t)
	js := server.Connect()
	must(server.Bucket("origin", 1).PutString(t.Context(), "a.key", "value"))(t)
	for _, pair := range [][2]string{{"copy", "origin"}, {"second", "copy"}} {
		must(js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: pair[0], Mirror: &jetstream.StreamSource{Name: pair[1]}}))(t)
		s := store.Bucket(js, wire.New(js.Conn()), pair[0])
		ratchettest.Until(t, "the mirror has the key", func() bool { return must(s.Open(t.Context()))(t).State.Msgs == 1 })
		if entry := must(s.GetFresh(t.Context(), "a.key"))(t)[0]; entry.Key != "a.key" || string(entry.Data) != "value" {
			t.Errorf("%s has %+v", pair[0], entry)
		}
	}
}

func TestGetIsRightAfterARunOfMisses(t *testing.T) {
	t.Parallel()
	s := own(t, ratchettest.NewServer(t).Connect(), 1)
	keys := series("key.", 1200)
	must(s.Get(t.Context(), keys...))(t)
	seqs := put(t, s, nil, keys[7], keys[1100])
	for range 2 {
		for i, entry := range must(s.Get(t.Context(), keys...))(t) {
			if want := map[int]uint64{7: seqs[0], 1100: seqs[1]}[i]; entry.Seq != want {
				t.Fatalf("%s is at %d, want %d", keys[i], entry.Seq, want)
			}
		}
	}
}
