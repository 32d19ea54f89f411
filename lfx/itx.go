package lfx

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/oauth2"
	"golang.org/x/sync/semaphore"
)

// ITXConfig holds the ITX_* settings. Auth0Domain may start with https://, and PrivateKey may have \n for its line breaks.
type ITXConfig struct {
	BaseURL     string `env:"ITX_BASE_URL" help:"where ITX is told of accepted invites"`
	Auth0Domain string `env:"ITX_AUTH0_DOMAIN" help:"host name of ITX's Auth0 tenant"`
	Audience    string `env:"ITX_AUDIENCE" help:"audience of ITX's tokens"`
	ClientID    string `env:"ITX_CLIENT_ID" help:"Auth0 client ID"`
	PrivateKey  string `env:"ITX_CLIENT_PRIVATE_KEY" help:"the client's RSA key, in PEM"`

	// Transport makes the HTTP requests. The default is http.DefaultTransport.
	Transport http.RoundTripper
}

// ITX is a client of the ITX voting API. It is safe for concurrent use.
type ITX struct {
	unset  error // names the settings that are missing
	url    string
	client *http.Client
	auth   *auth0
}

// NewITX returns an error that names a setting that is unreadable. Settings that are missing are no error
// here: Configured, and every call, names them.
func NewITX(cfg ITXConfig) (*ITX, error) {
	var missing []string
	setting := func(name, value string) string {
		if value = strings.TrimSpace(value); value == "" {
			missing = append(missing, name)
		}
		return value
	}
	base, domain := setting("ITX_BASE_URL", cfg.BaseURL), setting("ITX_AUTH0_DOMAIN", cfg.Auth0Domain)
	client := &http.Client{
		Transport: cfg.Transport,
		Timeout:   10 * time.Second,
		// A redirect turns the POST into a GET, whose 200 would pass for success.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	auth := &auth0{
		issuer:   "https://" + strings.TrimRight(strings.TrimPrefix(domain, "https://"), "/") + "/",
		audience: setting("ITX_AUDIENCE", cfg.Audience),
		clientID: setting("ITX_CLIENT_ID", cfg.ClientID),
		client:   client,
		turn:     semaphore.NewWeighted(1),
	}
	if base != "" && !IsWebURL(base) {
		return nil, errors.New("ITX_BASE_URL must be an http or https URL")
	}
	if u, err := url.Parse(auth.issuer); domain != "" && (err != nil || u.Path != "/") {
		return nil, errors.New("ITX_AUTH0_DOMAIN must be a host name")
	}
	if pem := setting("ITX_CLIENT_PRIVATE_KEY", cfg.PrivateKey); pem != "" {
		var err error
		if auth.key, err = jwt.ParseRSAPrivateKeyFromPEM([]byte(strings.ReplaceAll(pem, `\n`, "\n"))); err != nil {
			return nil, errors.New("ITX_CLIENT_PRIVATE_KEY must be an RSA private key in PEM")
		}
	}
	itx := &ITX{url: strings.TrimRight(base, "/") + "/v2/voting/vote/invite_accepted", client: client, auth: auth}
	if missing != nil {
		itx.unset = fmt.Errorf("ITX is not configured: set %s", strings.Join(missing, ", "))
	}
	return itx, nil
}

// IsWebURL reports whether s is an absolute http or https URL that a path can be appended to.
func IsWebURL(s string) bool {
	u, err := url.Parse(s)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && !strings.ContainsAny(s, "?#")
}

// Configured returns nil, or an error that names the settings that are missing.
func (c *ITX) Configured() error { return c.unset }

// InviteAccepted tells ITX that an address now belongs to a username. It is safe to repeat.
func (c *ITX) InviteAccepted(ctx context.Context, email, username string) error {
	if c.unset != nil {
		return c.unset
	}
	body, err := json.Marshal(struct {
		Email    string `json:"email"`
		Username string `json:"username"`
	}{email, username})
	if err != nil {
		return err
	}
	token, status, err := c.post(ctx, body, nil)
	if status == http.StatusUnauthorized {
		_, status, err = c.post(ctx, body, token)
	}
	if err == nil && status/100 != 2 {
		return fmt.Errorf("ITX answered with status %d", status)
	}
	return err
}

// post sends body with any token but refused, and returns the token that it used.
func (c *ITX) post(ctx context.Context, body []byte, refused *oauth2.Token) (*oauth2.Token, int, error) {
	token, err := c.auth.token(ctx, refused)
	if err != nil {
		return nil, 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return nil, 0, err
	}
	token.SetAuthHeader(request)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Scope", "manage:voting")
	otel.GetTextMapPropagator().Inject(ctx, propagation.HeaderCarrier(request.Header))
	response, err := c.client.Do(request)
	if err != nil {
		return nil, 0, fmt.Errorf("calling ITX: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection is used again
	return token, response.StatusCode, nil
}
