package core

import (
	"context"
	"errors"
	"fmt"
	"strings"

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
	retention jetstream.RetentionPolicy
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
	e.streams = append(e.streams, ownStream{stream, retention})
	return stream
}

// Attach opens the program's streams for an engine that is not running. It creates nothing. Call Detach afterwards.
func (e *Engine) Attach(ctx context.Context) error {
	if err := e.check(); err != nil {
		return err
	}
	for _, own := range e.streams {
		_, err := open(ctx, own.Stream)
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

func (e *Engine) createStreams(ctx context.Context) error {
	replicas, err := e.replicas(ctx)
	if err != nil {
		return err
	}
	for _, own := range e.streams {
		info, err := open(ctx, own.Stream)
		switch {
		case errors.Is(err, jetstream.ErrStreamNotFound):
			_, err = e.env.JS.CreateStream(ctx, jetstream.StreamConfig{
				Name: own.Name(), Subjects: []string{own.Subject(">")}, Metadata: map[string]string{formatKey: format},
				Retention: own.retention, MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew,
				Storage: jetstream.FileStorage, Replicas: replicas, AllowDirect: true, AllowMsgTTL: true,
			})
		case err == nil && info.Config.Replicas < replicas:
			info.Config.Replicas = replicas
			_, err = e.env.JS.UpdateStream(ctx, info.Config)
		case err == nil:
			continue
		}
		if err != nil {
			return fmt.Errorf("set up stream %s: %w", own.Name(), err)
		}
		if _, err := open(ctx, own.Stream); err != nil {
			return err
		}
	}
	return nil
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
