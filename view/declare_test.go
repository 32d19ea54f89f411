package view_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ratchettest"
	"github.com/ratchet/ratchet/view"
)

func (r *rig) engine(name string, log *slog.Logger) *ratchet.Engine {
	engine, err := ratchet.New(r.Connect(), ratchet.Config{Name: name, Logger: log})
	must(r.t, err)
	return engine
}

func TestProgramsWithSimilarNamesEachGetEveryEvent(t *testing.T) {
	r := newRig(t)
	for program, name := range map[string]string{"shop": "eu_orders", "shop_eu": "orders"} {
		engine := r.engine(program, quiet)
		v := view.New[account](engine, view.Config{Name: name, Stream: "EVENTS"})
		view.OnCreate(v, "create", func(view.Event[struct{}]) account { return account{Name: view.Set(program)} })
		ratchettest.Run(t, engine.Run)
		r.publish(event("create", "a", 1, `{}`))
		await(t, v, "a", program+"@1 0@0")
	}
}

func TestDeclaringAfterRunPanics(t *testing.T) {
	i := newRig(t).instance(view.Config{})
	i.run()
	for name, late := range map[string]func(){
		"OnCreate": func() { view.OnCreate(i.View, "late", setFields) },
		"OnUpdate": func() { view.OnUpdate(i.View, "late", setFields) },
		"OnDelete": func() { view.OnDelete(i.View, "late") },
		"OnChange": func() { i.OnChange(func(context.Context, string, *view.Model[account]) error { return nil }) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, "before Run") {
					t.Errorf("recovered %s", got)
				}
			}()
			late()
		})
	}
}

func TestEachUnknownTypeIsLoggedOnce(t *testing.T) {
	var log bytes.Buffer
	v := declare(newRig(t).engine("bank", slog.New(slog.NewTextHandler(&log, nil))), view.Config{})
	for n := range 400 {
		must(t, v.Apply(t.Context(), event(fmt.Sprint("new\n", n/2, strings.Repeat("x", 1000)), "a", 1, "{}")))
	}
	if text := log.String(); strings.Count(text, "\n") != 100 || strings.Count(text, `type="new\n7x`) != 1 || len(text) > 30_000 {
		t.Errorf("logged %s", text)
	}
}

func TestBodiesAreReadLikeRecords(t *testing.T) {
	type body struct {
		Count int64    `json:"count" ratchet:"required"`
		Name  *string  `json:"name"`
		Tags  []string `json:"tags"`
	}
	v := view.New[account](nil, view.Config{Name: "accounts", Store: newRig(t).store()})
	view.OnCreate(v, "create", func(e view.Event[body]) account {
		return account{Name: view.Set(fmt.Sprint(e.Body.Name != nil, e.Body.Tags != nil)), Balance: view.Set(e.Body.Count)}
	})
	err := v.Apply(t.Context(), event("create", "a", 1, `{"count":"3"}`), event("create", "b", 1, `{"count":4,"name":"","tags":[]}`), event("create", "c", 1, `{}`))
	if rejected, ok := errors.AsType[*view.RejectedError](err); !ok || len(rejected.Reasons) != 1 || !strings.Contains(err.Error(), "count is required") {
		t.Fatal(err)
	}
	await(t, v, "a", "false false@1 3@1")
	await(t, v, "b", "true true@1 4@1")
}

func TestExplainLeavesOutATimeThatNoEventGave(t *testing.T) {
	i := newRig(t).instance(view.Config{})
	i.run()
	e := event("create", "a", 1, `{}`)
	e.Time = time.Time{}
	must(t, i.Apply(t.Context(), e))
	if explained, err := i.core().Types()[0].Explain(t.Context(), "a"); err != nil || explained.Facts[0].Value != "version 1" {
		t.Errorf("explained as %+v, %v", explained, err)
	}
}
