package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/console"
)

// lastWords is how long NATS, the trace collector and open HTTP requests each get once the engine has drained.
const lastWords = time.Second

type serveCommand struct{ program *Program }

func (c serveCommand) Help() string { return c.program.settingsHelp() }

func (serveCommand) Run(ctx context.Context, p *Program) error {
	s, err := p.readSettings(os.Environ(), nil)
	if err != nil {
		return err
	}
	config, err := p.configure(Serve, slog.New(slog.NewJSONHandler(p.Logs, s.logOptions())))
	idle := errors.Is(err, ErrIdle)
	if err != nil && !idle {
		return err
	}
	log := config.Logger
	slog.SetDefault(log)
	metrics, stopTelemetry, err := p.startTelemetry(ctx, log)
	if err != nil {
		return err
	}
	defer stopTelemetry()
	listener, err := s.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	log.Info("starting "+p.Name, "version", p.Version, "port", listener.Addr().(*net.TCPAddr).Port)
	if idle {
		defer serveHTTP(listener, http.NewServeMux(), metrics, ctx.Err)()
		<-ctx.Done()
		return nil
	}

	conn, err := s.connect(p.Name, s.keepTrying(log)...)
	if err != nil {
		return err
	}
	app, err := p.declare(ctx, Serve, config, conn)
	if err != nil {
		return err
	}
	defer app.close()
	if s.ConsolePort != nil {
		web, err := console.Listen(ops.New(app.Engine), int(*s.ConsolePort))
		if err != nil {
			return fmt.Errorf("CONSOLE_PORT: %w", err)
		}
		log.Info("the console is open", "url", web.URL())
		app.Go(web.Serve)
	}
	return app.work(ctx, listener, metrics)
}

// work runs the engine and the tasks until ctx ends and they have drained. The probes outlast the drain.
func (a *App) work(ctx context.Context, listener net.Listener, metrics http.Handler) error {
	defer serveHTTP(listener, a.Mux, metrics, a.Engine.Ready)()
	a.Go(a.Engine.Run)
	if err := a.run(ctx); err != nil {
		return err
	}
	if conn := a.JetStream.Conn(); conn.IsConnected() {
		_ = conn.FlushTimeout(lastWords) // an ack that is lost here only causes a redelivery
	}
	a.Log.Info("drained and stopped")
	return nil
}

func (s *settings) listen() (net.Listener, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(string(s.Host), strconv.Itoa(int(s.Port))))
	if err != nil {
		return nil, fmt.Errorf("cannot listen on HOST and PORT: %w", err)
	}
	return listener, nil
}

func serveHTTP(listener net.Listener, mux *http.ServeMux, metrics http.Handler, ready func() error) (stop func()) {
	ops.Probes(mux, ready)
	mux.Handle("GET /metrics", metrics)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("the HTTP server stopped", "error", err)
		}
	}()
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), lastWords)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	}
}
