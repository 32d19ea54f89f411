package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/caarlos0/env/v11"
	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/ratchet/ratchet/lfx/lfxtest"
	"github.com/ratchet/ratchet/ratchettest"
)

func tempFile(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

// selfSigned makes one certificate that serves as the authority, the server's and the client's.
func selfSigned(t *testing.T) (certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = "test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return tempFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		tempFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

func newNKey(t *testing.T, kind nkeys.PrefixByte) (pair nkeys.KeyPair, public string, seed []byte) {
	pair, err := nkeys.CreatePair(kind)
	must(t, err)
	public, err = pair.PublicKey()
	must(t, err)
	seed, err = pair.Seed()
	must(t, err)
	return pair, public, seed
}

// operatorMode returns the configuration of a server that takes only JWTs, and a user's credentials file.
func operatorMode(t *testing.T) (config, credsFile string) {
	operator, operatorID, _ := newNKey(t, nkeys.PrefixByteOperator)
	account, accountID, _ := newNKey(t, nkeys.PrefixByteAccount)
	_, systemID, _ := newNKey(t, nkeys.PrefixByteAccount)
	_, userID, seed := newNKey(t, nkeys.PrefixByteUser)
	sign := func(claims jwt.Claims, signer nkeys.KeyPair) string {
		token, err := claims.Encode(signer)
		must(t, err)
		return token
	}
	creds, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), account), seed)
	must(t, err)
	return fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: {%[2]s: %q, %s: %q}",
		sign(jwt.NewOperatorClaims(operatorID), operator), systemID, sign(jwt.NewAccountClaims(systemID), operator),
		accountID, sign(jwt.NewAccountClaims(accountID), operator)), tempFile(t, creds)
}

func TestEachKindOfCredential(t *testing.T) {
	t.Parallel()
	operator, creds := operatorMode(t)
	for config, logins := range map[string][][]string{
		`authorization {user: me, password: "p@ss/word"}`: {{"NATS_USER=me", "NATS_PASSWORD=p@ss/word"}},
		`authorization {token: s3cret}`:                   {{"NATS_TOKEN=s3cret"}, {"NATS_USER=s3cret"}},
		operator:                                          {{"NATS_CREDS=" + creds}},
	} {
		url := "NATS_URL=" + ratchettest.NewServer(t, ratchettest.ServerConfig(config)).URL()
		for _, login := range logins {
			launch(t, append(login, url)).prints("connected to NATS")
		}
		refused := launch(t, []string{url, "NATS_TOKEN=wrong-s3cret"})
		refused.prints("Authorization Violation")
		refused.answers("/readyz", http.StatusServiceUnavailable, "NATS")
		refused.answers("/metrics", http.StatusOK, `program="voting"} 0`)
		refused.answers("/metrics", http.StatusOK, "ratchet_ready{")
		refused.neverPrinted("s3cret")
	}
}

// lockedDown starts a server with mutual TLS, on which the service's user has the permissions in docs/deploy.md.
func lockedDown(t *testing.T, opts ...ratchettest.Option) (environ []string, admin *nats.Conn, platform *lfxtest.Platform) {
	page, err := os.ReadFile("../../docs/deploy.md")
	must(t, err)
	permissions := regexp.MustCompile("(?s)```conf\n(permissions: .*?)```").FindSubmatch(page)[1]
	cert, key := selfSigned(t)
	_, user, seed := newNKey(t, nkeys.PrefixByteUser)
	server := ratchettest.NewServer(t, append(opts, ratchettest.ServerConfig(fmt.Sprintf(
		"tls {cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true, timeout: 30}\n"+
			"authorization {timeout: 30, users: [{user: admin, password: admin}, {nkey: %[3]s\n%s}]}", cert, key, user, permissions)))...)
	js := server.Connect(nats.UserInfo("admin", "admin"), nats.RootCAs(cert), nats.ClientCert(cert, key))
	platform, err = lfxtest.Start(t.Context(), js)
	must(t, err)
	return []string{"NATS_URL=" + server.URL(), "NATS_NKEY=" + tempFile(t, seed), "NATS_CA=" + cert, "NATS_CERT=" + cert, "NATS_KEY=" + key}, js.Conn(), platform
}

func TestTheDocumentedPermissionsAreEnough(t *testing.T) { permissionsAreEnough(t) }

func TestTheDocumentedPermissionsAreEnoughForLongAckSubjects(t *testing.T) {
	if os.Getenv("RATCHET_TEST_NATS_SERVER") != "" {
		t.Skip("js_ack_fc_v2 needs the embedded server's version")
	}
	permissionsAreEnough(t, ratchettest.ServerConfig("feature_flags {js_ack_fc_v2: true}"))
}

func permissionsAreEnough(t *testing.T, opts ...ratchettest.Option) {
	t.Parallel()
	environ, admin, platform := lockedDown(t, opts...)
	_, err := lfxtest.StartInvites(admin)
	must(t, err)
	environ = append(environ, "INVITES_ENABLED=true")
	put := func(key, value string) {
		_, err := platform.Source.PutString(t.Context(), key, value)
		must(t, err)
	}
	p := launch(t, environ)
	indexed := func(n int) {
		t.Helper()
		ratchettest.Until(t, fmt.Sprint(n, " records are indexed"), func() bool {
			if p.neverPrinted("Violation"); t.Failed() {
				t.FailNow()
			}
			return len(platform.Indexer.Objects()) == n
		})
	}
	records, err := loadElection(t.Context(), platform)
	must(t, err)
	indexed(records)
	ratchettest.Eventually(t, func() error {
		_, err := platform.Mappings.Get(t.Context(), "v1_vote_response_lfid_invite_sent.farah")
		return err
	})

	put("itx-poll.late", `{"poll_id":"late"}`)
	put("itx-poll-vote.early", `{"vote_id":"early","poll_id":"late"}`)
	p.prints("field project_id is required")
	platform.Indexer.Fail()
	tries := platform.Indexer.Requests()
	put("itx-poll.late", `{"poll_id":"late","project_id":"`+sampleProject+`"}`)
	ratchettest.Until(t, "the retry is stored", func() bool { return platform.Indexer.Requests() > tries+3 })
	must(t, platform.Indexer.Up())
	indexed(records + 2)
	p.answers("/metrics", http.StatusOK, "ratchet_dead{")
	for _, command := range []string{"status", "waiting", "dead list", "explain vote:late", "resync", "resync --dry-run --type vote", "dead discard --all --yes"} {
		operator := launch(t, environ, strings.Fields(command)...)
		must(t, operator.cmd.Wait())
		operator.neverPrinted("Violation")
	}
	p.stop()
	p.neverPrinted("Violation")

	p = launch(t, environ)
	must(t, platform.Source.Delete(t.Context(), "itx-poll.board-election"))
	indexed(2)
	p.stop()
	p.neverPrinted("Violation")
}

func TestTheDocumentedPermissionsProtectOthers(t *testing.T) {
	t.Parallel()
	environ, _, _ := lockedDown(t)
	s := env.ToMap(environ)
	nkey, err := nats.NkeyOptionFromSeed(s["NATS_NKEY"])
	must(t, err)
	refusals := make(chan error, 1)
	conn, err := nats.Connect(s["NATS_URL"], nkey, nats.RootCAs(s["NATS_CA"]), nats.ClientCert(s["NATS_CERT"], s["NATS_KEY"]), nats.Timeout(time.Minute),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { refusals <- err }))
	must(t, err)
	defer conn.Close()
	refused := func(what string, err error) {
		must(t, err)
		select {
		case err := <-refusals:
			if !errors.Is(err, nats.ErrPermissionViolation) {
				t.Errorf("%s: %v", what, err)
			}
		case <-time.After(time.Minute):
			t.Errorf("%s is allowed", what)
		}
	}
	for _, subject := range []string{
		"$KV.v1-objects.itx-poll.p", "$KV.v1-mappings.project.sfid.P", "lfx.index.project",
		"$JS.API.STREAM.DELETE.KV_v1-objects", "$JS.API.STREAM.PURGE.KV_v1-mappings", "$JS.API.STREAM.MSG.DELETE.KV_v1-objects",
	} {
		refused(subject, conn.Publish(subject, nil))
	}
	_, err = conn.SubscribeSync("_INBOX.>")
	refused("hearing all replies", err)
}
