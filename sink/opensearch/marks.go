package opensearch

import (
	"context"

	kv "github.com/ratchet/ratchet/internal/store"
)

// What the instances know of one index stands in the state stream, at index.{name}.{mark}.
// If a mark is lost, some filling is repeated or an operator is asked again.
const (
	// confirmedMark is there once an operator has accepted what the move to this index loses.
	confirmedMark = "confirmed"
	// refusalMark is written each time the index refuses a view's hook.
	refusalMark = "refusal"
	// viewsMark holds a viewFill.
	viewsMark = "views"
)

// markFormat is the version of the marks that hold JSON.
const markFormat = 1

func markKey(index, mark string) string { return "index." + kv.Token(index) + "." + mark }

func (k *keeper) setMark(ctx context.Context, index, mark string, data []byte) error {
	_, err := k.engine.Env().State.Put(ctx, kv.Write{Key: markKey(index, mark), Data: data})
	return err
}

// marks returns an entry for each mark, with Seq 0 if it is not set.
func (k *keeper) marks(ctx context.Context, m member, marks ...string) ([]kv.Entry, error) {
	keys := make([]string, len(marks))
	for i, mark := range marks {
		keys[i] = markKey(m.name, mark)
	}
	return k.engine.Env().State.GetFresh(ctx, keys...)
}

func (k *keeper) confirmed(ctx context.Context, m member) (bool, error) {
	entries, err := k.marks(ctx, m, confirmedMark)
	return err == nil && entries[0].Seq != 0, err
}

func (k *keeper) forget(ctx context.Context, m member) error {
	entries, err := k.marks(ctx, m, confirmedMark, refusalMark, viewsMark)
	if err != nil {
		return err
	}
	var seqs []uint64
	for _, entry := range entries {
		if entry.Seq != 0 {
			seqs = append(seqs, entry.Seq)
		}
	}
	_, err = k.engine.Env().State.Delete(ctx, seqs...)
	return err
}
