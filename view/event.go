package view

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"

	"github.com/ratchet/ratchet/internal/lossless"
	"github.com/ratchet/ratchet/view/storage"
)

// Event is one fact about one model. Its JSON form is the envelope that a view expects by default.
type Event[B any] struct {
	// ID tells events apart. Required; at most 512 bytes of UTF-8.
	ID string `json:"eventId"`
	// Type picks the handler. Required.
	Type string `json:"type"`
	// ModelID names the model. Required; at most 512 bytes of UTF-8, with any characters.
	ModelID string `json:"modelId"`
	// Version orders the events of one model. Required; it may have gaps. In Go, 0 means that it is missing,
	// so add one to versions that start there. In the JSON envelope an explicit 0 is a version like any other.
	Version int64 `json:"version,omitzero"`
	// Time becomes the model's CreatedAt or UpdatedAt, and orders nothing. Optional.
	Time time.Time `json:"createdAt,omitzero"`
	Body B         `json:"body"`
}

// RawEvent is an event whose body is still JSON.
type RawEvent = Event[json.RawMessage]

// Message is an event as the stream holds it, for [Config.Envelope].
type Message struct {
	Subject string
	Header  nats.Header
	Data    []byte
}

// parseEnvelope reads the default envelope. With an error it still returns the type and model ID that it found.
// An ID may be a number, and a version may be in quotes, as producers write integers above 2^53.
func parseEnvelope(data []byte) (e RawEvent, hasVersion bool, err error) {
	text := strings.TrimPrefix(string(data), "\uFEFF")
	root := gjson.Parse(text)
	if !root.IsObject() || !validJSON(data[len(data)-len(text):]) {
		return e, false, errors.New("the event is not a JSON object")
	}
	var version, when gjson.Result
	root.ForEach(func(key, value gjson.Result) bool {
		switch is := func(name string) bool { return strings.EqualFold(key.Str, name) }; {
		case is("eventId"):
			e.ID = identifier(value)
		case is("type"):
			e.Type = identifier(value)
		case is("modelId"):
			e.ModelID = identifier(value)
		case is("version"):
			version = value
		case is("createdAt"):
			when = value
		case is("body"):
			e.Body = json.RawMessage(value.Raw)
		}
		return true
	})
	hasVersion = version.Type != gjson.Null
	if hasVersion {
		e.Version, err = strconv.ParseInt(strings.TrimSuffix(identifier(version), ".0"), 10, 64)
		if err != nil {
			return e, true, errors.New("version is not a 64-bit whole number")
		}
	}
	if when.Type != gjson.Null && when.Raw != `""` {
		e.Time, err = time.Parse(time.RFC3339, when.Str)
		if err != nil {
			return e, hasVersion, errors.New("createdAt is not an RFC 3339 time, such as 2006-01-02T15:04:05Z")
		}
	}
	return e, hasVersion, nil
}

// validJSON uses gjson's faster check, which does not limit nesting, only on a text too short to nest deeply.
func validJSON(text []byte) bool {
	if len(text) < lossless.MaxNesting {
		return gjson.ValidBytes(text)
	}
	return json.Valid(text)
}

// identifier returns a string's value or a number's digits, as a copy that does not pin the whole event.
func identifier(value gjson.Result) string {
	if value.Type == gjson.Number {
		return strings.Clone(value.Raw)
	}
	// Half a surrogate pair decodes to U+FFFD, which would make different IDs one. Keep it invalid instead.
	const replacement = "\uFFFD"
	if found := strings.Count(value.Str, replacement); found > 0 &&
		found > strings.Count(value.Raw, replacement)+strings.Count(strings.ToLower(value.Raw), `\ufffd`) {
		return "\xff"
	}
	return strings.Clone(value.Str)
}

func checkEnvelope(e RawEvent, hasVersion bool) error {
	if err := checkID("event ID", e.ID); err != nil {
		return err
	}
	if err := checkID("model ID", e.ModelID); err != nil {
		return err
	}
	switch year := e.Time.UTC().Year(); {
	case e.Type == "":
		return errors.New("the event has no type")
	case !hasVersion:
		return errors.New("the event has no version")
	case e.Version < 0:
		return errors.New("the event's version is negative")
	case year < 1 || year > 9999:
		return errors.New("the event's time is outside the years 1 to 9999")
	case !utf8.Valid(e.Body):
		return errors.New("the event's body is not valid UTF-8")
	}
	return nil
}

func checkID(what, id string) error {
	switch {
	case id == "":
		return fmt.Errorf("the event has no %s", what)
	case len(id) > storage.MaxIDBytes:
		return fmt.Errorf("the %s is longer than %d bytes", what, storage.MaxIDBytes)
	case !utf8.ValidString(id):
		return fmt.Errorf("the %s is not valid UTF-8", what)
	}
	return nil
}
