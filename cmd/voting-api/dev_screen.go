package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"sync"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/lfx/lfxtest"
	"github.com/ratchet/ratchet/voting"
)

// screen shows what reaches dev's stand-ins, a line for each message.
type screen struct {
	mu  sync.Mutex
	out io.Writer
}

func (s *screen) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.Write(text)
}

func (s *screen) printf(format string, args ...any) { _, _ = fmt.Fprintf(s, format, args...) }

func (s *screen) row(place, object string, details ...string) {
	s.printf("  %-7s %-30s %s\n", place, printable(object), strings.Join(details, "  "))
}

// logger logs at the level of plain, without the time.
func (s *screen) logger(plain *slog.Logger) *slog.Logger {
	level := slog.LevelDebug
	for level < slog.LevelError && !plain.Enabled(context.Background(), level) {
		level++
	}
	return slog.New(withWaits{slog.NewTextHandler(s, &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}})})
}

// withWaits lets "record waits" through at any level. Without it, a write that
// lacks its poll or its project would seem to do nothing.
type withWaits struct{ slog.Handler }

func (withWaits) Enabled(context.Context, slog.Level) bool { return true }

func (h withWaits) Handle(ctx context.Context, r slog.Record) error {
	if r.Message != "record waits" && !h.Handler.Enabled(ctx, r.Level) {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

func (s *screen) document(object string, doc lfxtest.Document, live bool) {
	var data struct {
		Name       string `json:"name"`
		Status     string `json:"status"`
		Anonymous  bool   `json:"pseudo_anonymity"`
		Username   string `json:"username"`
		VoteStatus string `json:"vote_status"`
		Votes      string `json:"num_votes_cast"`
		voting.Ballot
	}
	details := []string{doc.Action}
	add := func(name, value string) {
		if value != "" {
			details = append(details, name+"="+printable(value))
		}
	}
	if live && ratchet.Decode(doc.Data, &data) == nil {
		add("name", data.Name)
		add("username", data.Username)
		add("status", data.Status+data.VoteStatus)
		add("votes", data.Votes)
		add("chose", choices(data.Ballot))
		if data.Anonymous {
			add("anonymous", "true")
		}
	}
	s.row("index", object, details...)
}

func choices(ballot voting.Ballot) string {
	var texts []string
	for _, answer := range ballot.Answers {
		for _, choice := range answer.Chosen {
			texts = append(texts, choice.Text)
		}
		for _, choice := range answer.Ranked {
			texts = append(texts, fmt.Sprintf("%d. %s", choice.Rank, choice.Text))
		}
	}
	return strings.Join(texts, ", ")
}

func (s *screen) grant(object string, grant lfxtest.Grant, live bool) {
	var details []string
	for _, tuple := range grant.Tuples {
		_, id, _ := strings.Cut(tuple.User, ":")
		details = append(details, printable(tuple.Relation)+"="+printable(id))
	}
	if !live {
		details = []string{"deleted"}
	}
	s.row("access", object, details...)
}

// printable shortens text to fit a line, and quotes it if it has spaces or anything that a terminal would act on.
func printable(text string) string {
	const most = 80
	if short := fmt.Sprintf("%.*s", most, text); short != text {
		text = short + "…"
	}
	if quoted := strconv.Quote(text); len(quoted) != len(text)+2 || strings.Contains(text, " ") {
		return quoted
	}
	return text
}
