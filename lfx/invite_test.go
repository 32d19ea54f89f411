package lfx_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/lfx"
	"github.com/ratchet/ratchet/ratchettest"
)

// checkReplies answers subject with each reply in turn, and compares what call makes of it:
// its value, "refused" or "unknown".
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
		if errors.Is(err, lfx.ErrInviteRefused) {
			got = "refused"
		} else if err != nil {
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
		`{"error":"email_dispatch_failed"}`:        "unknown",
		`{"error":"internal_error"}`:               "unknown",
		`{"error":"no guest@example.org"}`:         "unknown",
		`{}`:                                       "unknown",
		``:                                         "unknown",
	}, func(conn *nats.Conn) (string, error) { return lfx.Invites{Conn: conn}.Send(t.Context(), invite) })
}

func TestFindInvite(t *testing.T) {
	checkReplies(t, lfx.SubjectInvitesByEmail, `{"email":"guest@example.org"}`, map[string]string{
		`[{"uid":"i1","resource":{"uid":"q"}},{"uid":"i2","resource":{"uid":"p"}}]`: "i2",
		`[{"uid":"i1","resource":{"uid":"q"}}]`:                                     "",
		`[]`:                                                                        "",
		`{"error":"internal_error"}`:                                                "unknown",
		``:                                                                          "unknown",
	}, func(conn *nats.Conn) (string, error) {
		return lfx.Invites{Conn: conn}.Find(t.Context(), "guest@example.org", "p")
	})
}
