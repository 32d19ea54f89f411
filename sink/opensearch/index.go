package opensearch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/ops"
)

// refreshRest spaces the refreshes that Await asks for, each of which leaves a small segment to merge.
const refreshRest = 50 * time.Millisecond

// maxName leaves room in a sink's name for " (next)".
const maxName = 56

var validAlias = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,127}$`)

// Config declares an index. When Mappings or Settings change, a new index is filled, and the alias then moves to it.
type Config struct {
	// Alias is the name that readers search. The indexes behind it are the sink's to make and delete.
	// Required: up to 128 lower-case letters, digits, '.', '-' or '_', of which the first is a letter or a digit.
	Alias string
	// Mappings and Settings are the JSON objects of those names in OpenSearch's request to create an index.
	// Either may be empty. The setting gc_deletes defaults to 5 minutes.
	Mappings, Settings string
	// Name is the sink's name in status, logs and metrics, of up to 56 bytes. The default is Alias.
	Name string
}

// Index is an OpenSearch alias that an engine keeps in step. Any number of entities and views may share it:
// a document's _id is "{type}:{id}".
type Index struct {
	keeper *keeper
	sinks  *sinks
	views  *views
}

// New declares an index as a sink of e. It does no I/O, and Run returns any mistake in config.
func New(e *ratchet.Engine, client *opensearchapi.Client, config Config) *Index {
	engine := core.Of(e)
	name := cmp.Or(config.Name, config.Alias)
	declared, err := newDefinition(config.Mappings, config.Settings)
	switch {
	case !validAlias.MatchString(config.Alias):
		err = errors.New("Config.Alias must be 1 to 128 lower-case letters, digits, '.', '-' or '_', and start with a letter or a digit")
	case len(name) > maxName:
		err = fmt.Errorf("set Config.Name to one of at most %d bytes", maxName)
	case client == nil:
		err = errors.New("the client is nil")
	}
	if err != nil {
		engine.Reject("index %q: %w", name, err)
	}

	indexes := family{server{client}, config.Alias, engine.Config().Name}
	k := newKeeper(engine, name, indexes, declared)
	x := &Index{keeper: k, views: newViews(k)}
	x.sinks = newSinks(e, k)
	k.fillers = []filler{x.sinks, x.views}
	engine.AddActivity(k.activity())
	ops.AddStore(e, store{name, indexes, NewReader(client, config.Alias)})
	return x
}

// Put is for an entity's Build. It makes document, as [json.Marshal] encodes it, the record's document in the index.
// A record whose Build does not call Put has none, and a deleted one needs no Remove.
func (x *Index) Put(b *ratchet.Builder, document any) error {
	data, err := marshal(document)
	if err == nil {
		b.Send(x.Sink(), ratchet.Message{Subject: x.keeper.family.alias, Data: data})
	}
	return err
}

// Sink returns the index's sink, for [ratchet.Engine.Await].
func (x *Index) Sink() *ratchet.Sink { return x.sinks.live }

func marshal(document any) ([]byte, error) {
	data, err := json.Marshal(document)
	if own, ok := errors.AsType[*json.MarshalerError](err); ok {
		err = fmt.Errorf("the marshaller of %s failed", own.Type) // its own text may quote the value
	}
	switch {
	case err != nil:
		return nil, ratchet.Permanent(fmt.Errorf("cannot encode the document: %w", err))
	case !isObject(data):
		return nil, errNotObject
	}
	return data, nil
}
