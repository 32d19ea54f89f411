package opensearch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	json "github.com/goccy/go-json"
	"github.com/opensearch-project/opensearch-go/v4"
	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"
)

// server sends requests through the caller's client, which brings the nodes, authentication and compression.
// The client's typed calls are not used: they decode every field of a reply, and quote its body in their errors.
type server struct{ client *opensearchapi.Client }

// failure is an error as OpenSearch reports it, of a request or of one item. Reason may quote a document.
type failure struct {
	Type   string `json:"type"`
	Reason string `json:"reason"`
}

// requestError is the refusal of a whole request.
type requestError struct {
	status int
	failure
}

func (e *requestError) Error() string {
	text := fmt.Sprintf("OpenSearch answered %d %s", e.status, cmp.Or(e.Type, http.StatusText(e.status)))
	if e.Reason != "" {
		text += ": " + e.Reason
	}
	return text
}

func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*requestError](err)
	return ok && refusal.status == status
}

// call sends request as JSON unless it is nil, and decodes the answer into reply unless that is.
func (s server) call(ctx context.Context, method, path string, request, reply any) error {
	var body []byte
	if request != nil {
		var err error
		if body, err = json.Marshal(request); err != nil {
			return err
		}
	}
	return s.send(ctx, method, path, "application/json", body, reply)
}

// rawRequest implements opensearch.Request.
type rawRequest struct {
	path, contentType string
	body              []byte
}

func (r rawRequest) GetRequest(method string) (*http.Request, error) {
	request, err := http.NewRequest(method, r.path, bytes.NewReader(r.body))
	if err == nil {
		request.Header.Set("Content-Type", r.contentType)
	}
	return request, err
}

func (s server) send(ctx context.Context, method, path, contentType string, body []byte, reply any) error {
	response, err := opensearch.Do[opensearch.NoBody](ctx, s.client.Client, method, rawRequest{path, contentType, body}, nil)
	if response != nil && response.Body != nil {
		defer response.Body.Close()
	}
	if err != nil {
		return fmt.Errorf("cannot reach OpenSearch: %w", err)
	}
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		var refusal struct {
			Error failure `json:"error"`
		}
		_ = json.Unmarshal(answer, &refusal) // a proxy's page leaves only the status
		return &requestError{response.StatusCode, refusal.Error}
	}
	if reply != nil && json.Unmarshal(answer, reply) != nil {
		return errors.New("the answer is not OpenSearch's: check the client's address")
	}
	return nil
}

// shards is how a request fared on an index's shards.
type shards struct {
	Total      int `json:"total"`
	Successful int `json:"successful"`
	Failed     int `json:"failed"`
}

var errPartial = errors.New("OpenSearch gave a partial answer: try again when its cluster is healthy")
