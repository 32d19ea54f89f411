package view

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/telemetry"
)

// letterPrefixBytes keeps a dead letter's ID short enough for a listing to show all of it.
const letterPrefixBytes = 120

// letterPrefix starts the ID of each of a model's dead letters.
func letterPrefix(modelID string) string { return notes.Clip(modelID, letterPrefixBytes) + "#" }

// letterID is the same for a redelivery, so that one bad message makes one dead letter.
func letterID(modelID string, m Message) string {
	hash := xxhash.New()
	_, _ = hash.Write(store.Encode([]any{modelID, m.Subject, m.Header})) // a hash never fails
	_, _ = hash.Write(m.Data)
	return letterPrefix(modelID) + strconv.FormatUint(hash.Sum64(), 36)
}

func (v *View[M]) letterRef(id string) notes.Ref {
	return notes.Ref{Status: notes.Dead, Kind: v.config.Name, ID: id}
}

func (v *View[M]) hookLetterRef(modelID string) notes.Ref {
	if len(modelID) > letterPrefixBytes {
		return v.letterRef(letterID(modelID, Message{}))
	}
	return v.letterRef(letterPrefix(modelID) + "hook")
}

// findHookLetters marks the targets whose hook has a dead letter, or all if it cannot tell.
func (v *View[M]) findHookLetters(ctx context.Context, targets []*target) {
	if v.hook == nil || len(targets) == 0 {
		return
	}
	refs := make([]notes.Ref, len(targets))
	for i, t := range targets {
		refs[i] = v.hookLetterRef(t.id)
	}
	found, err := v.engine.Notes().Find(ctx, refs...)
	dead := make(map[notes.Ref]bool, len(found))
	for _, letter := range found {
		dead[letter.Ref] = true
	}
	for i, t := range targets {
		t.hookLetter = err != nil || dead[refs[i]]
	}
}

func (v *View[M]) letter(modelID string, m Message, cause error) notes.Note {
	id := letterID(modelID, m)
	note := notes.Note{Ref: v.letterRef(id), Cause: cause.Error(), Queue: v.config.Name, Key: letterKey + id, Subject: m.Subject, Body: m.Data}
	if v.config.Envelope == nil {
		return note
	}
	if int64(len(store.Encode(m.Header))) <= v.engine.Env().JS.Conn().MaxPayload()/2 {
		note.Header = m.Header
	} else {
		note.Reason = note.Cause + " (its headers were too large to keep)"
	}
	return note
}

// keepLetters stores and removes the dead letters of a wave, ahead of its acknowledgement.
func (w *worker[M]) keepLetters(ctx context.Context, tasks []task, wave []*queue.Item) error {
	var letters []notes.Note
	var cured []notes.Ref
	for _, item := range wave {
		letters, cured = append(letters, tasks[item.Index].letters...), append(cured, tasks[item.Index].cured...)
	}
	if len(letters)+len(cured) == 0 {
		return nil
	}
	kept := w.engine.Notes()
	if err := errors.Join(kept.Remove(ctx, cured...), kept.Put(ctx, letters...)); err != nil {
		return err
	}
	w.counts.Count(telemetry.Dead, len(letters))
	for _, letter := range letters {
		component.LogDead(ctx, w.engine.Config().Logger, letter)
	}
	return nil
}

// runHook returns an error only if the hook should be tried again.
func (w *worker[M]) runHook(ctx context.Context, t *task) error {
	var from nats.Header
	if n := len(t.item.Deliveries); n > 0 {
		from = t.item.Deliveries[n-1].Header
	}
	ctx, span := telemetry.NewTracer().Start(ctx, w.config.Name+" hook", t.id, from)
	defer span.End()
	if w.hook == nil { // a replay, from when the view had one
		t.cured = append(t.cured, w.hookLetterRef(t.id))
		return nil
	}
	err := guard(func() error { return w.announce(ctx, &t.target) })
	if retry.IsPermanent(err) {
		t.letters = append(t.letters, notes.Note{Ref: w.hookLetterRef(t.id), Cause: "hook: " + err.Error(), Queue: w.config.Name, Key: t.item.Key})
		return nil
	}
	return err
}

// replay takes a dead letter as if it had just arrived. Its version keeps it from overtaking anything.
func (w *worker[M]) replay(ctx context.Context, t *task) error {
	ref := w.letterRef(strings.TrimPrefix(t.item.Key, letterKey))
	found, err := w.engine.Notes().Find(ctx, ref)
	if err != nil || len(found) == 0 {
		return err
	}
	body, stored, err := w.engine.Notes().Body(ctx, ref)
	if err != nil {
		return err
	}
	note := found[0]
	var cause error
	if stored { // or else its removal was cut short
		if cause, err = w.applyLetter(ctx, Message{note.Subject, note.Header, body}); err != nil {
			return err
		}
	}
	if cause != nil {
		return w.engine.Notes().Restate(ctx, note, cause.Error())
	}
	t.cured = append(t.cured, ref)
	return nil
}

// applyLetter returns why the message is still dead, or an error if that is not known yet.
func (w *worker[M]) applyLetter(ctx context.Context, m Message) (cause, err error) {
	e := w.open(m)
	if w.skips(e.Type) {
		return nil, nil
	}
	c, cause := w.prepare(e)
	if cause != nil {
		return cause, nil
	}
	t := &target{id: c.modelID, changes: []*change{c}}
	if err := guard(func() error { return w.write(ctx, []*target{t}) }); err != nil {
		return nil, err
	}
	w.count(t)
	if err := w.requestChecks(ctx, []*target{t}); err != nil {
		return nil, err
	}
	if c.rejected != nil || w.hook == nil {
		return c.rejected, nil
	}
	return nil, w.queue.Enqueue(ctx, 0, queue.Request{Key: modelKey + t.id})
}
