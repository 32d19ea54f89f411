package main

import (
	"strings"
	"testing"

	"github.com/caarlos0/env/v11"
)

func TestInviteLinksFollowTheEnvironment(t *testing.T) {
	for environ, want := range map[string]string{
		"":                           "https://app.lfx.dev",
		"LFX_ENVIRONMENT=Production": "https://app.lfx.dev",
		"LFX_ENVIRONMENT=staging":    "https://app.staging.lfx.dev",
		"LFX_ENVIRONMENT=anything":   "https://app.dev.lfx.dev",
		"LFX_ENVIRONMENT=staging LFX_SELF_SERVE_BASE_URL=http://localhost:4200": "http://localhost:4200",
	} {
		s, err := env.ParseAsWithOptions[settings](env.Options{Environment: env.ToMap(strings.Fields(environ))})
		must(t, err)
		if got := s.selfServeURL(); got != want {
			t.Errorf("%q gives %s, want %s", environ, got, want)
		}
	}
}

func TestAnUnreadableInviteSettingIsNamed(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"INVITES_ENABLED", "LFX_SELF_SERVE_BASE_URL", "ITX_BASE_URL", "ITX_CLIENT_PRIVATE_KEY"} {
		p := launch(t, []string{"INVITES_ENABLED=true", name + "=hunter2"})
		if p.cmd.Wait() == nil {
			t.Errorf("a bad %s did not stop the start", name)
		}
		p.prints(name)
		p.neverPrinted("hunter2")
	}
}

func TestDevShowsAnInviteGoingOutAndBeingAccepted(t *testing.T) {
	t.Parallel()
	p := launch(t, nil, "dev", "--nats-port", "0")
	p.prints("sent  role=Voter  link=https://app.dev.lfx.dev/votes/board-election", "accepted  username=farah", "now belongs to  farah")
	p.stop()
}
