package lfx_test

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ratchet/ratchet/lfx"
	"github.com/ratchet/ratchet/lfx/lfxtest"
)

func startITX(t *testing.T) *lfxtest.ITX {
	t.Helper()
	server, err := lfxtest.NewITX()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

func itxClient(t *testing.T, cfg lfx.ITXConfig) (tell func() error) {
	t.Helper()
	client, err := lfx.NewITX(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return func() error { return client.InviteAccepted(t.Context(), "guest@example.org", "guest") }
}

func TestITXKeepsATokenUntilItIsRefusedOrExpires(t *testing.T) {
	server := startITX(t)
	tell := itxClient(t, server.Config())
	burst := func(calls, wantGrants int) {
		t.Helper()
		var group sync.WaitGroup
		for range calls {
			group.Go(func() {
				if err := tell(); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		if got := server.Grants(); got != wantGrants {
			t.Fatalf("%d tokens were granted, want %d", got, wantGrants)
		}
	}
	burst(8, 1)
	server.Revoke(time.Hour)
	burst(8, 2)
	server.Revoke(time.Second) // too close to its end to be used twice
	burst(1, 3)
	burst(1, 4)
	want := slices.Repeat([]lfxtest.Acceptance{{Email: "guest@example.org", Username: "guest"}}, 18)
	if got := server.Accepted(); !slices.Equal(got, want) {
		t.Errorf("ITX was told %v", got)
	}
}

func TestITXIsDoneOnlyOn2xx(t *testing.T) {
	server := startITX(t)
	tell := itxClient(t, server.Config())
	for _, status := range []int{200, 202, 204, 302, 400, 401, 404, 429, 503} {
		server.Answer(status)
		if err := tell(); (err == nil) != (status < http.StatusMultipleChoices) {
			t.Errorf("status %d gives %v", status, err)
		}
	}
}

func TestITXSettings(t *testing.T) {
	server := startITX(t)
	for name, test := range map[string]struct {
		change         func(*lfx.ITXConfig)
		atStart, atUse string
	}{
		"as people write them": {change: func(c *lfx.ITXConfig) {
			c.BaseURL, c.Auth0Domain = c.BaseURL+"/", " https://"+c.Auth0Domain+"/"
			c.PrivateKey = strings.ReplaceAll(c.PrivateKey, "\n", `\n`)
		}},
		"some missing": {change: func(c *lfx.ITXConfig) { c.Audience, c.PrivateKey = "", " " }, atUse: "set ITX_AUDIENCE, ITX_CLIENT_PRIVATE_KEY"},
		"wrong client": {change: func(c *lfx.ITXConfig) { c.ClientID = "other" }, atUse: `status 401, code "invalid_client"`},
		"bad key":      {change: func(c *lfx.ITXConfig) { c.PrivateKey = "secret" }, atStart: "ITX_CLIENT_PRIVATE_KEY"},
		"bad URL":      {change: func(c *lfx.ITXConfig) { c.BaseURL = "localhost" }, atStart: "ITX_BASE_URL"},
		"bad domain":   {change: func(c *lfx.ITXConfig) { c.Auth0Domain = "http://localhost" }, atStart: "ITX_AUTH0_DOMAIN"},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := server.Config()
			test.change(&cfg)
			_, err := lfx.NewITX(cfg)
			want := test.atStart
			if want == "" {
				err, want = itxClient(t, cfg)(), test.atUse
			}
			if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}
