package lfx_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/lfx"
	"github.com/ratchet/ratchet/lfx/lfxtest"
	"github.com/ratchet/ratchet/ratchettest"
)

// checkReplies answers subject with each reply in turn, and compares what call makes of it:
// its value, "refused", "not mailed" or "unknown".
func checkReplies[R any](t *testing.T, subject, request string, replies map[string]string, call func(*nats.Conn) (R, error)) {
	t.Helper()
	conn := ratchettest.NewServer(t).Connect().Conn()
	if _, err := call(conn); !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("with nobody listening, got %v", err)
	}
	for reply, want := range replies {
		sub, err := conn.Subscribe(subject, func(m *nats.Msg) {
			if string(m.Data) != request {
				t.Errorf("the request is %s, want %s", m.Data, request)
			}
			_ = m.Respond([]byte(reply))
		})
		if err != nil {
			t.Fatal(err)
		}
		value, err := call(conn)
		got := fmt.Sprint(value)
		switch {
		case errors.Is(err, lfx.ErrInviteRefused):
			got = "refused"
		case errors.Is(err, lfx.ErrNotMailed):
			got = "not mailed"
		case err != nil:
			got = "unknown"
		}
		if got != want || err != nil && strings.Contains(err.Error(), "example.org") {
			t.Errorf("reply %q gives %q (%v), want %q and no address", reply, got, err, want)
		}
		_ = sub.Unsubscribe()
	}
}

func TestHasLFID(t *testing.T) {
	checkReplies(t, lfx.SubjectEmailToUsername, "Guest@example.org", map[string]string{
		"guest":     "true",
		"auth0|1\n": "true",
		"":          "false",
		`{"success":false,"error":"user not found"}`:                    "false",
		`{"success":false,"error":"user not found: guest@example.org"}`: "false",
		`{"success":false,"error":"cannot search guest@example.org"}`:   "unknown",
		`{"success":false}`: "unknown",
		`{"success":`:       "unknown",
		"error: timeout":    "unknown",
	}, func(conn *nats.Conn) (bool, error) {
		return lfx.Auth{Conn: conn}.HasLFID(t.Context(), " Guest@example.org\t")
	})
}

func TestSendInvite(t *testing.T) {
	invite := lfx.Invite{
		Recipient: lfx.InviteRecipient{Email: "guest@example.org", Name: "Guest"},
		Resource:  lfx.InviteResource{UID: "p", Name: "Poll", Type: "vote"},
		Role:      "Voter", ReturnURL: "https://app.example.org/votes/p", ExpirationDays: 30,
	}
	request := `{"recipient":{"email":"guest@example.org","name":"Guest"},"resource":{"uid":"p","name":"Poll","type":"vote"},` +
		`"role":"Voter","return_url":"https://app.example.org/votes/p","expiration_days":30}`
	checkReplies(t, lfx.SubjectSendInvite, request, map[string]string{
		`{"uid":"i1","email":"guest@example.org"}`: "i1",
		`{"error":"malformed_request"}`:            "refused",
		`{"error":"invalid_request"}`:              "refused",
		`{"error":"email_dispatch_failed"}`:        "not mailed",
		`{"error":"internal_error"}`:               "unknown",
		`{"error":"no guest@example.org"}`:         "unknown",
		`{}`:                                       "unknown",
		``:                                         "unknown",
	}, func(conn *nats.Conn) (string, error) {
		return lfx.Invites{Conn: conn}.Send(t.Context(), invite, func() {})
	})
}

func TestFindInvite(t *testing.T) {
	const old = `"created_at":"2020-01-01T00:00:00Z"`
	checkReplies(t, lfx.SubjectInvitesByEmail, `{"email":"guest@example.org"}`, map[string]string{
		`[{"uid":"i1","resource":{"uid":"q"},` + old + `},{"uid":"i2","resource":{"uid":"p"},` + old + `}]`: "i2",
		`[{"uid":"i1","resource":{"uid":"p"}},{"uid":"i2","resource":{"uid":"p"},` + old + `}]`:             "i2",
		`[{"uid":"i1","resource":{"uid":"p"},"created_at":"2999-01-01T00:00:00Z"}]`:                         "i1",
		`[{"uid":"i1","resource":{"uid":"q"},` + old + `}]`:                                                 "",
		`[]`:                         "",
		`{"error":"internal_error"}`: "unknown",
		``:                           "unknown",
	}, func(conn *nats.Conn) (string, error) {
		answerSends(t, conn, `{"error":"malformed_request"}`)
		return lfx.Invites{Conn: conn, MailTime: 20 * time.Millisecond}.Find(t.Context(), "guest@example.org", "p")
	})
}

func TestAnInternalErrorIsJudgedByTheList(t *testing.T) {
	checkReplies(t, lfx.SubjectInvitesByEmail, `{"email":"guest@example.org"}`, map[string]string{
		`[]`: "not mailed", `[{"uid":"i1","resource":{"uid":"p"}}]`: "unknown", `{"error":"internal_error"}`: "unknown",
	}, func(conn *nats.Conn) (string, error) {
		invite := lfx.Invite{Recipient: lfx.InviteRecipient{Email: "guest@example.org"}, Resource: lfx.InviteResource{UID: "p"}}
		defer answerSends(t, conn, `{"error":"internal_error"}`) // the first call finds nobody listening
		return lfx.Invites{Conn: conn}.Send(t.Context(), invite, func() {})
	})
}

// answerSends starts an invite service that gives each send the same reply.
func answerSends(t *testing.T, conn *nats.Conn, reply string) {
	if err := lfxtest.NewService(conn, lfx.SubjectSendInvite, nil, func(*nats.Msg) []byte { return []byte(reply) }).Up(); err != nil {
		t.Fatal(err)
	}
}
