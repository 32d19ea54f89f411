package core

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/store"
)

// The version of everything in our streams stands in their metadata.
const (
	formatKey = "ratchet.format"
	format    = "1"
)

// ErrNoState is returned by Attach when the program has never run against this NATS account.
var ErrNoState = errors.New("no state is stored")

type ownStream struct {
	*store.Stream
	role      string
	retention jetstream.RetentionPolicy
	onLoss    []func(Epoch)

	// epoch is nil until the stream has been checked.
	epoch atomic.Pointer[Epoch]
	// known is the latest mark that the stream is known to have held.
	known atomic.Pointer[position]
	// checked says that this instance has seen the mark itself, and generation was the stream's then.
	checked    bool
	generation uint64
}

// NewStream declares a stream RATCHET_{ROLE}_{name} on ratchet.{name}.{role}.>, which keeps one message a key.
// The role is a lower-case word; declaring it again returns the same stream.
func (e *Engine) NewStream(role string, retention jetstream.RetentionPolicy) *store.Stream {
	name := "RATCHET_" + strings.ToUpper(role) + "_" + e.config.Name
	for _, own := range e.streams {
		if own.Name() == name {
			return own.Stream
		}
	}
	stream := store.Own(e.env.JS, e.wire, name, "ratchet."+e.config.Name+"."+role+".")
	e.streams = append(e.streams, &ownStream{Stream: stream, role: role, retention: retention})
	return stream
}

// Attach opens the program's streams for an engine that is not running. It creates nothing. Call Detach afterwards.
func (e *Engine) Attach(ctx context.Context) error {
	if err := e.Mistakes(); err != nil {
		return err
	}
	for _, own := range e.streams {
		info, err := open(ctx, own.Stream)
		if err == nil && own.epoch.Load() == nil {
			err = own.readEpoch(ctx, info)
		}
		// Another stream may be missing because the feature that needs it has never been on.
		if missing := errors.Is(err, jetstream.ErrStreamNotFound); missing && own.Stream == e.env.State {
			return fmt.Errorf("%w for %s", ErrNoState, e.config.Name)
		} else if err != nil && !missing {
			return err
		}
	}
	_, err := e.env.Tickets.List(ctx)
	return err
}

// Detach frees what requests outside Run have used.
func (e *Engine) Detach() {
	if e.started.Load() == nil {
		e.wire.Close()
	}
}

func open(ctx context.Context, stream *store.Stream) (*jetstream.StreamInfo, error) {
	info, err := stream.Open(ctx)
	if err == nil && info.Config.Metadata[formatKey] != format {
		return nil, fmt.Errorf("stream %s has format %q, and this version reads only %q", stream.Name(), info.Config.Metadata[formatKey], format)
	}
	return info, err
}

// setUpStreams fails on a stream that may be in another format, and without the state stream, which everything
// needs. Any other that cannot be made or written holds up only what needs it.
func (e *Engine) setUpStreams(ctx context.Context) error {
	replicas, err := e.replicas(ctx)
	if err != nil {
		return err
	}
	for _, own := range e.streams {
		info, err := open(ctx, own.Stream)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		} else if err != nil {
			return err
		}
		if info.Config.Replicas < replicas {
			info.Config.Replicas = replicas
			if _, err := e.env.JS.UpdateStream(ctx, info.Config); err != nil {
				return store.Failed("set up", own.Name(), err)
			}
		}
		if err := e.recall(ctx, own); err != nil {
			return err
		}
	}
	for _, own := range e.streams {
		if err := e.watch(ctx, own); err != nil && own.Stream == e.env.State {
			return err
		}
	}
	return nil
}

// watch makes a stream if it is missing, and finds out whether it has lost its contents.
func (e *Engine) watch(ctx context.Context, own *ownStream) error {
	info, err := e.ensure(ctx, own)
	if err == nil {
		err = e.checkEpoch(ctx, own, info)
	}
	if ctx.Err() == nil {
		e.env.Health.Report(own.role+" stream", err)
	}
	return err
}

// OpenStreams makes any of the program's streams that is missing, for a process that writes to them and never runs.
func (e *Engine) OpenStreams(ctx context.Context) error {
	for _, own := range e.streams {
		if _, err := e.ensure(ctx, own); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) ensure(ctx context.Context, own *ownStream) (*jetstream.StreamInfo, error) {
	info, err := open(ctx, own.Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return e.create(ctx, own)
	} else if err == nil {
		own.MakeRoom(ctx, info)
	}
	return info, err
}

func (e *Engine) create(ctx context.Context, own *ownStream) (*jetstream.StreamInfo, error) {
	replicas, err := e.replicas(ctx)
	if err != nil {
		return nil, err
	}
	err = store.Create(func(maxBytes int64, metadata map[string]string) error {
		metadata[formatKey] = format
		_, err := e.env.JS.CreateStream(ctx, jetstream.StreamConfig{
			Name: own.Name(), Subjects: []string{own.Subject(">")}, Metadata: metadata, MaxBytes: maxBytes,
			Retention: own.retention, MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew,
			Storage: jetstream.FileStorage, Replicas: replicas, AllowDirect: true, AllowMsgTTL: true,
		})
		return err
	})
	if err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return nil, fmt.Errorf("set up stream %s: %w", own.Name(), err)
	}
	return open(ctx, own.Stream)
}

// replicas goes by the sources that exist, so that a missing one holds up only its own queue.
func (e *Engine) replicas(ctx context.Context) (int, error) {
	replicas := e.config.Replicas
	if replicas > 0 {
		return replicas, nil
	}
	for _, l := range e.queues {
		for _, source := range l.Sources() {
			stream, err := e.env.JS.Stream(ctx, source.Stream)
			if errors.Is(err, jetstream.ErrStreamNotFound) {
				continue
			} else if err != nil {
				return 0, store.Failed("open", source.Stream, err)
			}
			replicas = max(replicas, stream.CachedInfo().Config.Replicas)
		}
	}
	if replicas == 0 && e.env.JS.Conn().ConnectedClusterName() != "" {
		return 3, nil
	}
	return max(replicas, 1), nil
}
