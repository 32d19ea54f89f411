package lfxtest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/ratchet/ratchet/lfx"
)

const itxClientID, itxAudience = "stand-in-client", "stand-in-audience"

// Acceptance is what ITX is told when an invite is accepted.
type Acceptance struct {
	Email    string `json:"email"`
	Username string `json:"username"`
}

// ITX stands in for ITX and its Auth0 tenant, over TLS on loopback. It checks client assertions as Auth0
// does: signature, claims, lifetime and a jti that is used once.
type ITX struct {
	server *httptest.Server
	key    *rsa.PrivateKey

	mu       sync.Mutex
	status   int
	lifetime time.Duration
	seen     map[string]bool // jti
	valid    map[string]bool // Authorization header
	accepted []Acceptance
	watch    func(Acceptance)
}

// NewITX starts the stand-in. Close stops it.
func NewITX() (*ITX, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	x := &ITX{
		key: key, status: http.StatusNoContent, lifetime: time.Hour,
		seen: map[string]bool{}, valid: map[string]bool{}, watch: func(Acceptance) {},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /oauth/token", x.grant)
	mux.HandleFunc("POST /v2/voting/vote/invite_accepted", x.accept)
	x.server = httptest.NewTLSServer(mux)
	return x, nil
}

// Close stops the stand-in.
func (x *ITX) Close() { x.server.Close() }

// Config returns the settings of a client that the stand-in accepts.
func (x *ITX) Config() lfx.ITXConfig {
	return lfx.ITXConfig{
		BaseURL: x.server.URL, Auth0Domain: x.server.Listener.Addr().String(), Audience: itxAudience, ClientID: itxClientID,
		PrivateKey: string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(x.key)})),
		Transport:  x.server.Client().Transport,
	}
}

// Answer sets the status for an authorized request. Only with a 2xx is the acceptance recorded.
func (x *ITX) Answer(status int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.status = status
}

// Revoke makes ITX refuse every token granted so far, and sets the lifetime of later ones.
func (x *ITX) Revoke(lifetime time.Duration) {
	x.mu.Lock()
	defer x.mu.Unlock()
	clear(x.valid)
	x.lifetime = lifetime
}

// Watch has f called with each acceptance from now on. It must not call the stand-in.
func (x *ITX) Watch(f func(Acceptance)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.watch = f
}

// Grants counts the tokens granted.
func (x *ITX) Grants() int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.seen)
}

// Accepted returns what ITX has been told, in order.
func (x *ITX) Accepted() []Acceptance {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Clone(x.accepted)
}

func (x *ITX) grant(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 1<<20)
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(r.PostFormValue("client_assertion"), &claims,
		func(*jwt.Token) (any, error) { return &x.key.PublicKey, nil },
		jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer(itxClientID), jwt.WithSubject(itxClientID),
		jwt.WithAudience(x.server.URL+"/"), jwt.WithExpirationRequired())

	x.mu.Lock()
	defer x.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if err != nil || claims.ID == "" || x.seen[claims.ID] || time.Until(claims.ExpiresAt.Time) > time.Minute ||
		r.PostFormValue("client_assertion_type") != "urn:ietf:params:oauth:client-assertion-type:jwt-bearer" ||
		r.PostFormValue("grant_type") != "client_credentials" ||
		r.PostFormValue("client_id") != itxClientID || r.PostFormValue("audience") != itxAudience {
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = fmt.Fprint(w, `{"error":"invalid_client"}`)
		return
	}
	token := rand.Text()
	x.seen[claims.ID], x.valid["Bearer "+token] = true, true
	_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":%.0f}`, token, x.lifetime.Seconds())
}

func (x *ITX) accept(w http.ResponseWriter, r *http.Request) {
	var acceptance Acceptance
	err := json.NewDecoder(r.Body).Decode(&acceptance)

	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case !x.valid[r.Header.Get("Authorization")] || r.Header.Get("X-Scope") != "manage:voting":
		w.WriteHeader(http.StatusUnauthorized)
	case err != nil || acceptance.Email == "" || acceptance.Username == "":
		w.WriteHeader(http.StatusBadRequest)
	default:
		if x.status/100 == 2 {
			x.accepted = append(x.accepted, acceptance)
			x.watch(acceptance)
		}
		w.WriteHeader(x.status)
	}
}
