package ops

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Find is Explain that also takes a bare ID, which it looks for in every type. It returns at least one explanation, or an error.
func (a *API) Find(ctx context.Context, keyOrID string) ([]Explanation, error) {
	_, unresolved := a.resolve(keyOrID)
	if unresolved == nil {
		e, err := a.Explain(ctx, keyOrID)
		return []Explanation{e}, err
	}
	var keys []string
	for _, t := range a.engine.Types() {
		key := t.Name + ":" + strings.TrimSpace(keyOrID)
		if _, err := a.resolve(key); err == nil {
			keys = append(keys, key)
		}
	}
	found := make([]Explanation, len(keys))
	group, ctx := errgroup.WithContext(ctx)
	for i, key := range keys {
		group.Go(func() (err error) { found[i], err = a.Explain(ctx, key); return err })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	found = slices.DeleteFunc(found, func(e Explanation) bool { return e.State == Absent })
	if len(found) == 0 {
		return nil, notFoundf("no type has such an ID, and %v", unresolved)
	}
	return found, nil
}
