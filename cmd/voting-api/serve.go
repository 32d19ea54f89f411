package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"github.com/ratchet/ratchet/ops"
)

// lastWords is how long NATS and the trace collector each get once the engine has drained.
const lastWords = time.Second

type serveCommand struct{}

func (serveCommand) Help() string { return settingsHelp() }

func (serveCommand) Run(ctx context.Context) error {
	s, err := readSettings(os.Environ())
	if err != nil {
		return err
	}
	out := newLogBuffer(os.Stdout)
	defer out.flush()
	log := slog.New(slog.NewJSONHandler(out, &slog.HandlerOptions{Level: s.LogLevel.Level, AddSource: s.LogSource}))
	slog.SetDefault(log)
	tuneCollector()

	metrics, stopTelemetry, err := startTelemetry(ctx, log)
	if err != nil {
		return err
	}
	defer stopTelemetry()
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	log.Info("starting voting-api", "version", version(), "port", s.Port)
	if s.Processing {
		log.Info("Event processing is ENABLED - initializing event processor", "bucket", s.Bucket, "consumer", s.Consumer)
	} else {
		log.Info("Event processing is DISABLED")
	}
	if s.idle() {
		ops.Probes(mux, ctx.Err)
		return serveWhile(s.Port, mux, func() error { <-ctx.Done(); return nil })
	}
	return s.work(ctx, mux, log)
}

// work runs the engine until ctx ends and it has drained.
func (s *settings) work(ctx context.Context, mux *http.ServeMux, log *slog.Logger) error {
	conn, err := s.connect(s.keepTrying(log)...)
	if err != nil {
		return err
	}
	defer conn.Close()
	engine, err := s.newEngine(conn, log)
	if err != nil {
		return err
	}
	ops.Probes(mux, engine.Ready)
	return serveWhile(s.Port, mux, func() error {
		if s.Processing {
			log.Info("Event processor started in background")
		}
		if err := engine.Run(ctx); err != nil {
			return err
		}
		if conn.IsConnected() {
			_ = conn.FlushTimeout(lastWords) // an ack that is lost here only causes a redelivery
		}
		log.Info("drained and stopped")
		return nil
	})
}

// serveWhile answers HTTP for as long as work runs, so that probes outlast the drain.
func serveWhile(port uint16, handler http.Handler, work func() error) error {
	listener, err := net.Listen("tcp", fmt.Sprintf(":%d", port))
	if err != nil {
		return fmt.Errorf("cannot listen on PORT: %w", err)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 5 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("the HTTP server stopped", "error", err)
		}
	}()
	return errors.Join(work(), server.Close())
}

// tuneCollector spends some of the pod's memory on fewer collections, unless the operator has chosen.
func tuneCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(88 << 20)
	}
}
