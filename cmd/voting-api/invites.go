package main

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/lfx"
	"github.com/ratchet/ratchet/voting"
)

// InviteSettings is exported because the parser skips an embedded struct that is not.
type InviteSettings struct {
	Invites     bool   `env:"INVITES_ENABLED" envDefault:"false" help:"invite voters without an LFID, and tell ITX of acceptances"`
	Environment string `env:"LFX_ENVIRONMENT" envDefault:"prod" help:"prod, staging or dev: picks the default of the next"`
	SelfServe   webURL `env:"LFX_SELF_SERVE_BASE_URL" help:"where an invite leads back to"`
	lfx.ITXConfig
}

func (s *InviteSettings) selfServeURL() string {
	byEnvironment := "https://app.dev.lfx.dev"
	switch strings.ToLower(s.Environment) {
	case "prod", "production":
		byEnvironment = "https://app.lfx.dev"
	case "staging":
		byEnvironment = "https://app.staging.lfx.dev"
	}
	return cmp.Or(string(s.SelfServe), byEnvironment)
}

// declareInvites adds both invite paths. Only the outbound one needs event processing.
func (s *settings) declareInvites(engine *ratchet.Engine, conn *nats.Conn, log *slog.Logger, opts *voting.Options) error {
	itx, err := lfx.NewITX(s.ITXConfig)
	if err != nil {
		return err
	}
	if err := itx.Configured(); err != nil {
		log.Warn("accepted invites will be stored, and wait", "reason", err.Error())
	}
	voting.ForwardAcceptances(engine, itx)
	if s.Processing {
		opts.OnResponse = voting.InviteGuests(engine, conn, s.selfServeURL())
	}
	return nil
}

type webURL string

func (u *webURL) UnmarshalText(text []byte) error {
	if !lfx.IsWebURL(string(text)) {
		return errors.New("it needs an http or https URL")
	}
	*u = webURL(text)
	return nil
}
