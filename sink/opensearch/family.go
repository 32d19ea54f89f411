package opensearch

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// family is the indexes that one program keeps behind one alias. Each is named {alias}-{definition}-{random}, so
// no name is used twice. Aliases record its role, which only moves forward: next, live, retired. Each change of role is
// one atomic request that fails if the role was another, so any number of instances may try it, however late.
//
// Our own aliases have a capital letter, which no index may have. So a write to one that is gone fails,
// where OpenSearch would otherwise make an index of that name, even for a delete.
type family struct {
	server
	alias, program string
}

func (f family) writer(index string) string { return index + "-Writer-" + f.program }
func (f family) nextAlias() string          { return f.alias + "-Next-" + f.program }
func (f family) retiredAlias() string       { return f.alias + "-Retired-" + f.program }

// member is one index of a family. The zero value is none.
type member struct{ name, uuid string }

func (m member) exists() bool { return m.name != "" }

// target tells the engine which index a fingerprint is of. One that was restored from a snapshot has a new UUID.
// It is short because every record's state holds it.
func (m member) target() string {
	if !m.exists() {
		return ""
	}
	parts := strings.Split(m.name, "-")
	return strings.Join(parts[len(parts)-2:], "-") + "/" + m.uuid[:min(len(m.uuid), 6)]
}

func (f family) indexOf(target string) string {
	suffix, _, _ := strings.Cut(target, "/")
	return f.alias + "-" + suffix
}

// definition returns the hash of what the index was made from.
func (f family) definition(m member) string {
	hash, _, _ := strings.Cut(strings.TrimPrefix(m.name, f.alias+"-"), "-")
	return hash
}

// layout is a family as OpenSearch has it.
type layout struct {
	// live is what readers see, and next what is being filled.
	live, next member
	retired    []member
	// unaliased indexes were live until somebody took the alias away, or are live twice over.
	unaliased []member
	// foreign indexes are not ours, and have the alias, or its very name.
	foreign []string
}

func (f family) observe(ctx context.Context) (layout, error) {
	var reply map[string]struct {
		Aliases  map[string]struct{} `json:"aliases"`
		Settings struct {
			Index struct {
				UUID    string `json:"uuid"`
				Created string `json:"creation_date"`
			} `json:"index"`
		} `json:"settings"`
	}
	path := "/" + f.alias + "," + f.alias + "-*?ignore_unavailable=true&expand_wildcards=all" +
		"&filter_path=*.aliases,*.settings.index.uuid,*.settings.index.creation_date"
	if err := f.call(ctx, http.MethodGet, path, nil, &reply); err != nil {
		return layout{}, err
	}
	newestFirst := func(a, b string) int {
		return cmp.Or(cmp.Compare(reply[b].Settings.Index.Created, reply[a].Settings.Index.Created), cmp.Compare(a, b))
	}
	var l layout
	for _, name := range slices.SortedFunc(maps.Keys(reply), newestFirst) {
		has := func(alias string) bool {
			_, ok := reply[name].Aliases[alias]
			return ok
		}
		m := member{name, reply[name].Settings.Index.UUID}
		ours := has(f.writer(name)) && strings.HasPrefix(name, f.alias+"-") && strings.Count(name[len(f.alias):], "-") == 2
		switch read := has(f.alias) || name == f.alias; {
		case read && (!ours || has(f.retiredAlias())):
			l.foreign = append(l.foreign, name)
		case !ours:
		case has(f.retiredAlias()):
			l.retired = append(l.retired, m)
		case has(f.nextAlias()):
			l.next = m
		case read && !l.live.exists():
			l.live = m
		default:
			l.unaliased = append(l.unaliased, m)
		}
	}
	return l, nil
}

type aliasOptions struct {
	Write bool `json:"is_write_index,omitempty"`
}

// create makes the next index. It fails if there is one, since an alias can have only one write index.
func (f family) create(ctx context.Context, d definition) error {
	name := f.alias + "-" + d.hash + "-" + strings.ToLower(rand.Text()[:6])
	return f.call(ctx, http.MethodPut, "/"+name, struct {
		definition
		Aliases map[string]aliasOptions `json:"aliases"`
	}{d, map[string]aliasOptions{f.writer(name): {}, f.nextAlias(): {Write: true}}}, nil)
}

type aliasAction struct {
	Add         *aliasChange `json:"add,omitempty"`
	Remove      *aliasChange `json:"remove,omitempty"`
	RemoveIndex *aliasChange `json:"remove_index,omitempty"`
}

type aliasChange struct {
	Index     string `json:"index"`
	Alias     string `json:"alias,omitempty"`
	MustExist bool   `json:"must_exist,omitempty"`
}

func give(index, alias string) aliasAction {
	return aliasAction{Add: &aliasChange{Index: index, Alias: alias}}
}

// take fails the whole request unless the index has the alias.
func take(index, alias string) aliasAction {
	return aliasAction{Remove: &aliasChange{index, alias, true}}
}

func (f family) changeAliases(ctx context.Context, actions ...aliasAction) error {
	return f.call(ctx, http.MethodPost, "/_aliases", map[string][]aliasAction{"actions": actions}, nil)
}

// promote points readers at the next index. A foreign index is deleted only if it has the alias's name.
func (f family) promote(ctx context.Context, l layout) error {
	actions := []aliasAction{take(l.next.name, f.nextAlias())}
	if l.live.exists() {
		actions = append(actions, take(l.live.name, f.alias), give(l.live.name, f.retiredAlias()))
	}
	for _, name := range l.foreign {
		if name == f.alias {
			actions = append(actions, aliasAction{RemoveIndex: &aliasChange{Index: name}})
		} else {
			actions = append(actions, take(name, f.alias))
		}
	}
	return f.changeAliases(ctx, append(actions, give(l.next.name, f.alias))...)
}

// abandon retires the next index.
func (f family) abandon(ctx context.Context, next member) error {
	return f.changeAliases(ctx, take(next.name, f.nextAlias()), give(next.name, f.retiredAlias()))
}

// restoreAlias makes an unaliased index live again.
func (f family) restoreAlias(ctx context.Context, m member) error {
	return f.changeAliases(ctx, give(m.name, f.alias))
}

// retire retires an unaliased index.
func (f family) retire(ctx context.Context, m member) error {
	return f.changeAliases(ctx, aliasAction{Remove: &aliasChange{Index: m.name, Alias: f.alias}}, give(m.name, f.retiredAlias()))
}

func (f family) delete(ctx context.Context, retired member) error {
	return f.call(ctx, http.MethodDelete, "/"+retired.name+"?ignore_unavailable=true", nil, nil)
}

// refresh makes all that is written to the live and next indexes searchable.
func (f family) refresh(ctx context.Context) error {
	return f.refreshOnly(ctx, f.alias+","+f.nextAlias())
}

func (f family) refreshOnly(ctx context.Context, names string) error {
	var reply struct {
		Shards shards `json:"_shards"`
	}
	err := f.call(ctx, http.MethodPost, "/"+names+"/_refresh?ignore_unavailable=true", nil, &reply)
	if err == nil && (reply.Shards.Failed > 0 || reply.Shards.Successful == 0) {
		return errPartial
	}
	return err
}

// empty reports whether readers find no document at all.
func (f family) empty(ctx context.Context) (bool, error) {
	var reply struct {
		Count  uint64 `json:"count"`
		Shards shards `json:"_shards"`
	}
	if err := f.refresh(ctx); err != nil {
		return false, err
	}
	err := f.call(ctx, http.MethodGet, "/"+f.alias+"/_count", nil, &reply)
	return err == nil && reply.Count == 0 && reply.Shards.Successful == reply.Shards.Total, err
}
