package cli

import (
	"context"

	"github.com/ratchet/ratchet/ops/console"
)

type consoleCommand struct {
	Port uint16 `default:"8099" help:"The port on 127.0.0.1; 0 takes a free one."`
	jsonFlag
}

func (c *consoleCommand) Run(env *Env) error {
	return env.run(c.jsonFlag, func(ctx context.Context, s *session) error {
		server, err := console.Listen(s.api, int(c.Port))
		if err != nil {
			return err
		}
		s.result(map[string]string{"url": server.URL()}, func() { s.line("The console is at %s (Ctrl-C stops it).", server.URL()) })
		return server.Serve(ctx)
	})
}
