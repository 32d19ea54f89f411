package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// layout is what decides how a stream can be read, as its leader last described it.
type layout struct {
	known  bool
	prefix string

	direct, replicated bool
	// recent says that the leader runs 2.15 or later.
	recent          bool
	leader, cluster string
}

// Open checks that the stream exists and learns how it can be read. A read does so itself if nothing has yet.
func (s *Stream) Open(ctx context.Context) (*jetstream.StreamInfo, error) {
	stream, err := s.js.Stream(ctx, s.name)
	if err != nil {
		return nil, s.failed("open", err)
	}
	info := stream.CachedInfo()
	prefix := s.prefix
	if info.Config.Mirror != nil && strings.HasPrefix(s.prefix, "$KV.") {
		if prefix, err = s.mirroredPrefix(ctx, info); err != nil {
			return nil, err
		}
	}
	s.learn(info, prefix)
	return info, nil
}

// mirroredPrefix returns the prefix of the bucket that a mirror copies, whose subjects it keeps.
// A message shows it best: the origin may itself be a mirror, and subjects may be transformed.
func (s *Stream) mirroredPrefix(ctx context.Context, info *jetstream.StreamInfo) (string, error) {
	first, err := s.fromAny(ctx, &layout{direct: info.Config.AllowDirect}, []Query{{Next: bucketPrefix("*") + ">", Seq: 1}})
	if err != nil {
		return "", err
	}
	subject := first[0].subject
	if transforms := info.Config.Mirror.SubjectTransforms; subject == "" && len(transforms) > 0 {
		subject = transforms[0].Destination
	}
	if tokens := strings.SplitN(subject, ".", 3); len(tokens) == 3 {
		return bucketPrefix(tokens[1]), nil
	}
	return bucketPrefix(strings.TrimPrefix(info.Config.Mirror.Name, "KV_")), nil
}

func (s *Stream) learn(info *jetstream.StreamInfo, prefix string) {
	// Whichever server answers adds its own version. The one that we are connected to may be any other.
	var major, minor int
	_, _ = fmt.Sscanf(info.Config.Metadata["_nats.ver"], "%d.%d", &major, &minor) // unknown counts as old
	l := &layout{
		known: true, prefix: prefix, recent: major > 2 || minor >= 15,
		direct: info.Config.AllowDirect, replicated: info.Config.Replicas > 1,
	}
	if info.Cluster != nil {
		l.leader, l.cluster = info.Cluster.Leader, info.Cluster.Name
		l.replicated = l.replicated || len(info.Cluster.Replicas) > 0 // while it moves to another server
	}
	s.layout.Store(l)
}

func (s *Stream) opened(ctx context.Context) (*layout, error) {
	if l := s.layout.Load(); l.known {
		return l, nil
	}
	_, err := s.Open(ctx)
	return s.layout.Load(), err
}

// remote reports whether replies may have to cross a leaf node's link, which closes on one above max_payload.
func (s *Stream) remote(l *layout) bool {
	conn := s.js.Conn()
	if l.cluster != "" && l.cluster == conn.ConnectedClusterName() {
		return false
	}
	return l.leader != conn.ConnectedServerName()
}
