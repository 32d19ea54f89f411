package opensearch

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"
)

const (
	scanPage = 1000
	// scanPatience is how long the caller of Scan may take over one page.
	scanPatience = "10m"
)

// Reader reads any index or alias. It is for the [ops.Store] of an index that another service writes:
// an [Index] brings its own.
type Reader struct {
	server server
	index  string
}

// NewReader returns a reader. It does no I/O.
func NewReader(client *opensearchapi.Client, index string) *Reader {
	return &Reader{server{client}, "/" + url.PathEscape(index)}
}

// Hit is a document that Scan found.
type Hit struct {
	ID     string          `json:"_id"`
	Source json.RawMessage `json:"_source"`
}

// Get returns each document's source, in order, and nil for one that is absent.
// It sees every confirmed write, without a refresh.
func (r *Reader) Get(ctx context.Context, ids []string) ([]json.RawMessage, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	var reply struct {
		Docs []struct {
			Hit
			Found bool     `json:"found"`
			Error *failure `json:"error"`
		} `json:"docs"`
	}
	if err := r.server.call(ctx, http.MethodPost, r.index+"/_mget", map[string][]string{"ids": ids}, &reply); err != nil {
		return nil, err
	}
	if len(reply.Docs) != len(ids) {
		return nil, fmt.Errorf("OpenSearch answered for %d of %d documents", len(reply.Docs), len(ids))
	}
	sources := make([]json.RawMessage, len(ids))
	for i, doc := range reply.Docs {
		switch {
		case doc.Error != nil:
			return nil, fmt.Errorf("OpenSearch answered %s: %s", doc.Error.Type, doc.Error.Reason)
		case doc.Found && doc.Source == nil:
			return nil, fmt.Errorf("index %s keeps no _source, so its documents cannot be read", r.index[1:])
		}
		sources[i] = doc.Source
	}
	return sources, nil
}

type scanRequest struct {
	Size  int             `json:"size"`
	Sort  string          `json:"sort"`
	Query json.RawMessage `json:"query,omitempty"`
	// Source is a list of fields, or false.
	Source any `json:"_source"`
}

type scanReply struct {
	ScrollID string `json:"_scroll_id"`
	TimedOut bool   `json:"timed_out"`
	Shards   shards `json:"_shards"`
	Hits     struct {
		Hits []Hit `json:"hits"`
	} `json:"hits"`
}

type scroll struct {
	ID   string `json:"scroll_id"`
	Keep string `json:"scroll,omitempty"`
}

// Scan calls page with every document that matches query, as of the last refresh, and stops at page's first error.
// A nil query matches all. A hit's source has only the given fields. A shard that does not answer is an error.
func (r *Reader) Scan(ctx context.Context, query json.RawMessage, fields []string, page func([]Hit) error) error {
	first := scanRequest{Size: scanPage, Sort: "_doc", Query: query, Source: false}
	if len(fields) > 0 {
		first.Source = fields
	}
	var reply scanReply
	err := r.server.call(ctx, http.MethodPost, r.index+"/_search?scroll="+scanPatience, first, &reply)
	id := reply.ScrollID
	defer func() { r.endScroll(ctx, id) }()
	for err == nil {
		if reply.TimedOut || reply.Shards.Successful < reply.Shards.Total {
			return errPartial
		}
		if len(reply.Hits.Hits) == 0 {
			return nil
		}
		if err := page(reply.Hits.Hits); err != nil {
			return err
		}
		id, reply = reply.ScrollID, scanReply{}
		err = r.server.call(ctx, http.MethodPost, "/_search/scroll", scroll{id, scanPatience}, &reply)
	}
	return err
}

func (r *Reader) endScroll(ctx context.Context, id string) {
	if id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = r.server.call(ctx, http.MethodDelete, "/_search/scroll", scroll{ID: id}, nil) // it expires anyway
}
