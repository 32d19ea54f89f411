package lfx

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/semaphore"
)

// auth0 gets access tokens with a private-key JWT, and keeps each until it expires or is refused.
type auth0 struct {
	issuer   string // https://{domain}/
	audience string
	clientID string
	key      *rsa.PrivateKey
	client   *http.Client

	turn   *semaphore.Weighted // guards cached; unlike a mutex, it is not waited for past a deadline
	cached *oauth2.Token
}

// token returns a valid token other than refused, which may be nil.
func (a *auth0) token(ctx context.Context, refused *oauth2.Token) (*oauth2.Token, error) {
	if err := a.turn.Acquire(ctx, 1); err != nil {
		return nil, fmt.Errorf("waiting for an Auth0 token: %w", err)
	}
	defer a.turn.Release(1)
	if a.cached.Valid() && a.cached != refused {
		return a.cached, nil
	}
	var err error
	a.cached, err = a.exchange(ctx)
	return a.cached, err
}

func (a *auth0) exchange(ctx context.Context) (*oauth2.Token, error) {
	now := time.Now()
	assertion, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
		"iss": a.clientID, "sub": a.clientID, "aud": a.issuer, // RegisteredClaims would make aud a list
		"jti": rand.Text(), "iat": now.Unix(), "exp": now.Add(time.Minute).Unix(),
	}).SignedString(a.key)
	if err != nil {
		return nil, fmt.Errorf("signing the Auth0 assertion: %w", err)
	}
	grant := clientcredentials.Config{
		ClientID:  a.clientID,
		TokenURL:  a.issuer + "oauth/token",
		AuthStyle: oauth2.AuthStyleInParams,
		EndpointParams: url.Values{
			"audience":              {a.audience},
			"client_assertion":      {assertion},
			"client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"},
		},
	}
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, a.client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// Its own text has the whole body of the response.
		return nil, fmt.Errorf("no token from Auth0: status %d, code %.40q", refusal.Response.StatusCode, refusal.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("no token from Auth0: %w", err)
	}
	return token, nil
}
