// Package component holds what views and inboxes do in the same way: their names, consumers and dead letters' log.
// Synced entities share its rule for who owns a consumer.
package component

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/notes"
)

// Name returns {kind}_{program}_{name}, for a consumer or a bucket. If the program's name has an underscore,
// its length follows the kind, so that no two programs arrive at the same name.
func Name(e *core.Engine, kind, name string) string {
	program := e.Config().Name
	if strings.Contains(program, "_") {
		kind += strconv.Itoa(len(program))
	}
	return kind + "_" + program + "_" + name
}

// Taken reports whether Declare will refuse the name as a duplicate.
// The caller then declares no neighbour, whose name would be refused as well.
func Taken(e *core.Engine, name string) bool {
	return slices.ContainsFunc(e.Types(), func(t core.Type) bool { return t.Name == name })
}

// LogDead logs a dead letter as a synced entity's is, with the key that explain takes.
func LogDead(ctx context.Context, log *slog.Logger, letter notes.Note) {
	log.WarnContext(ctx, "record is a dead letter", "key", letter.Kind+":"+letter.ID, "reason", letter.Cause)
}
