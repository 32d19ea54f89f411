package lfx

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"unicode"

	"github.com/nats-io/nats.go"
)

// SubjectEmailToUsername is where the auth service finds the LFID of an address.
const SubjectEmailToUsername = "lfx.auth-service.email_to_username"

// Auth is a client of the auth service.
type Auth struct{ Conn *nats.Conn }

// HasLFID reports whether an account has this address. An error means that it is not known, and never
// repeats the service's text, which may hold the address.
func (a Auth) HasLFID(ctx context.Context, email string) (bool, error) {
	reply, err := lookUp(ctx, a.Conn, SubjectEmailToUsername, []byte(strings.TrimSpace(email)))
	if err != nil {
		return false, err
	}
	reply = bytes.TrimSpace(reply)
	if len(reply) == 0 {
		return false, nil
	}
	if reply[0] != '{' && !bytes.ContainsFunc(reply, unicode.IsSpace) {
		return true, nil
	}
	var failure serviceError
	if json.Unmarshal(reply, &failure) == nil && strings.HasPrefix(strings.ToLower(failure.Error), "user not found") {
		return false, nil
	}
	return false, errors.New("the auth service could not tell whether the address has an LFID")
}
