package view

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/ratchet/ratchet/internal/flat"
	"github.com/ratchet/ratchet/internal/intake"
	"github.com/ratchet/ratchet/internal/lossless"
	"github.com/ratchet/ratchet/internal/retry"
)

// OnCreate handles the events that bring a model into being. The handler returns the fields that the event
// sets. A create starts the model afresh: no field of an older version outlives it.
//
// A handler must be pure: it runs once or more for each event, in any order, and never sees the stored model.
// The body may be any JSON value. It is decoded by the rules and tags of [ratchet.Decode], except that absent
// and empty stay apart: an absent slice or map is nil, and "" is a value for a *string.
// If B has a method Validate() error, it is called first, and the text of its error becomes a dead letter's reason.
// A handler that panics also makes a dead letter.
//
// A view needs at least one OnCreate. Declare every handler before Apply is called or the engine runs;
// once it runs, that panics.
func OnCreate[M, B any](v *View[M], eventType string, handle func(Event[B]) M) {
	v.declare(eventType, handler{create, typed(v, handle)})
}

// OnUpdate handles events that change a model. The handler returns the fields that the event sets or clears,
// and each takes effect unless a newer event has touched it. An update that comes before its create is kept
// until then. The rules of [OnCreate] for handlers apply.
func OnUpdate[M, B any](v *View[M], eventType string, handle func(Event[B]) M) {
	v.declare(eventType, handler{update, typed(v, handle)})
}

// OnDelete names the events that delete a model; their body is ignored. The fields are erased and the version
// is remembered, so only a newer create brings the model back.
func OnDelete[M any](v *View[M], eventType string) {
	v.declare(eventType, handler{remove, func(RawEvent) ([]assignment, error) { return nil, nil }})
}

type kind uint8

const (
	update kind = iota
	create
	remove
)

type handler struct {
	kind kind
	run  func(RawEvent) ([]assignment, error)
}

// change is an event after its handler has run.
type change struct {
	mark
	kind            kind
	modelID, digest string
	assignments     []assignment

	// message is where the event came from, if that was the stream.
	message *intake.Message

	// Set by write.
	applied  bool
	rejected error
}

func (v *View[M]) declare(eventType string, h handler) {
	v.declaring()
	if _, taken := v.handlers[eventType]; taken || eventType == "" {
		v.fail(fmt.Errorf("event type %q is empty or has two handlers", eventType))
	}
	v.handlers[eventType] = h
	v.creates = v.creates || h.kind == create
}

// checkHandlers lets a view that takes no events, and is only read, do without.
func (v *View[M]) checkHandlers() error {
	if !v.creates && (v.config.Stream != "" || len(v.handlers) > 0) {
		return fmt.Errorf("view %s has no OnCreate, so readers would never see a model", v.config.Name)
	}
	return nil
}

func typed[M, B any](v *View[M], handle func(Event[B]) M) func(RawEvent) ([]assignment, error) {
	if handle == nil {
		v.fail(errors.New("a handler is nil"))
	}
	if err := flat.CheckPatch[B](); err != nil {
		v.fail(err)
	}
	needsBody := reflect.TypeFor[B]().Size() > 0
	return func(raw RawEvent) ([]assignment, error) {
		e := Event[B]{ID: raw.ID, Type: raw.Type, ModelID: raw.ModelID, Version: raw.Version, Time: raw.Time}
		if needsBody {
			if err := decodeBody(raw.Body, &e.Body); err != nil {
				return nil, err
			}
		}
		patch := handle(e)
		return v.schema.assignments(&patch)
	}
}

func decodeBody[B any](text []byte, body *B) error {
	// Decoding null would succeed, and the handler would then overwrite good values with empty ones.
	if text = bytes.TrimSpace(text); len(text) == 0 || string(text) == "null" {
		return errors.New("the event has no body")
	}
	if _, own := any(body).(json.Unmarshaler); own { // it gets the bytes as they came
		if err := lossless.Unmarshal(text, body); err != nil {
			return fmt.Errorf("body: %w", err)
		}
	} else if err := flat.DecodePatch(text, body); err != nil {
		return fmt.Errorf("body: %w", err)
	}
	type validator interface{ Validate() error }
	if b, ok := any(body).(validator); ok {
		return b.Validate()
	}
	if b, ok := any(*body).(validator); ok { // B is a pointer
		return b.Validate()
	}
	return nil
}

// prepare runs the handler of an event of a known type.
func (v *View[M]) prepare(e *opened) (_ *change, err error) {
	if e.err != nil {
		return nil, e.err
	}
	defer retry.Recover(&err)
	h := v.handlers[e.Type]
	assignments, err := h.run(e.RawEvent)
	if err != nil {
		return nil, err
	}
	return &change{
		mark: mark{e.Version, e.Time.UTC(), e.ID}, kind: h.kind, modelID: e.ModelID, assignments: assignments,
		digest: strconv.FormatUint(xxhash.Sum64String(e.Type)^xxhash.Sum64(e.Body), 36),
	}, nil
}
