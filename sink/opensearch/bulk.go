package opensearch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet"
)

// maxIDBytes is OpenSearch's limit. One longer ID would fail its whole request.
const maxIDBytes = 512

var (
	errLongID    = ratchet.Permanent(fmt.Errorf("the type and ID are longer than the %d bytes that OpenSearch allows", maxIDBytes))
	errNotObject = ratchet.Permanent(errors.New("a document must be a JSON object, such as a struct"))
	errTooLarge  = ratchet.Permanent(errors.New("the document is larger than a request to OpenSearch may be (http.max_content_length, or a proxy's limit)"))
)

// write puts one document, or deletes it.
type write struct {
	id       string
	version  uint64
	removed  bool
	document []byte
}

// documentID lets several types share an index. A type's name has no colon.
func documentID(typ, id string) string { return typ + ":" + id }

// bulk makes the writes in one index, and returns an error for each.
func (s server) bulk(ctx context.Context, alias string, writes []write) []error {
	errs := make([]error, len(writes))
	sendable := make([]int, 0, len(writes))
	for i, w := range writes {
		switch {
		case len(w.id) > maxIDBytes && w.removed: // it was never stored
		case len(w.id) > maxIDBytes:
			errs[i] = errLongID
		case !w.removed && !isObject(w.document):
			errs[i] = errNotObject
		default:
			sendable = append(sendable, i)
		}
	}
	if len(sendable) > 0 {
		s.bulkOf(ctx, alias, writes, sendable, errs)
	}
	return errs
}

func isObject(document []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(document), []byte("{")) }

type bulkReply struct {
	Items []struct {
		Index  outcome `json:"index"`
		Delete outcome `json:"delete"`
	} `json:"items"`
}

// bulkOf sends the writes at the given positions. It halves a request that is too large.
func (s server) bulkOf(ctx context.Context, alias string, writes []write, positions []int, errs []error) {
	var reply bulkReply
	// The timeout is for a shard that is not there. It is below the engine's, so that the cause is heard.
	path := "/" + alias + "/_bulk?require_alias=true&timeout=10s&filter_path=items.*.status,items.*.error"
	err := s.send(ctx, http.MethodPost, path, "application/x-ndjson", encode(writes, positions), &reply)
	switch tooLarge := hasStatus(err, http.StatusRequestEntityTooLarge); {
	case tooLarge && len(positions) > 1:
		s.bulkOf(ctx, alias, writes, positions[:len(positions)/2], errs)
		s.bulkOf(ctx, alias, writes, positions[len(positions)/2:], errs)
		return
	case tooLarge && !writes[positions[0]].removed:
		err = errTooLarge
	case err == nil && len(reply.Items) != len(positions):
		err = fmt.Errorf("OpenSearch answered for %d of %d documents", len(reply.Items), len(positions))
	}
	for n, i := range positions {
		switch {
		case err != nil:
			errs[i] = err
		case writes[i].removed:
			errs[i] = reply.Items[n].Delete.ofDelete()
		default:
			errs[i] = reply.Items[n].Index.ofPut()
		}
	}
}

func encode(writes []write, positions []int) []byte {
	const actionBytes = 90
	size := 0
	for _, i := range positions {
		size += actionBytes + len(writes[i].id) + len(writes[i].document)
	}
	body := make([]byte, 0, size)
	for _, i := range positions {
		w, action := writes[i], `{"index":{"_id":`
		if w.removed {
			action = `{"delete":{"_id":`
		}
		id, _ := json.Marshal(w.id) // a string always has JSON
		body = append(append(body, action...), id...)
		body = strconv.AppendUint(append(body, `,"version_type":"external","version":`...), w.version, 10)
		body = append(body, "}}\n"...)
		if !w.removed {
			body = append(append(body, oneLine(w.document)...), '\n')
		}
	}
	return body
}

// oneLine keeps a document that did not come from Put from being read as further actions.
func oneLine(document []byte) []byte {
	if bytes.IndexByte(document, '\n') < 0 {
		return document
	}
	return bytes.ReplaceAll(document, []byte("\n"), []byte(" "))
}
