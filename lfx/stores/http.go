// Package stores reads what the indexer and fga-sync have written to OpenSearch
// and OpenFGA, for [ops.API.Verify]. It never writes.
package stores

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const (
	// parallelReads bounds the load that a verification puts on OpenFGA, which
	// reads one object a request.
	parallelReads = 16
	// attempts lets a verification of many minutes outlive a dropped connection.
	attempts = 4
)

// endpoint is a JSON API under one base URL.
type endpoint struct {
	name    string // of the product, for errors
	setting string // that holds the URL, for errors
	base    *url.URL
	client  *http.Client
}

func newEndpoint(name, setting, address string) (endpoint, error) {
	if address == "" {
		return endpoint{}, fmt.Errorf("%s is not set: give it the address of %s", setting, name)
	}
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return endpoint{}, fmt.Errorf("%s must be a URL that starts with http:// or https://", setting)
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: parallelReads, IdleConnTimeout: time.Minute}
	return endpoint{name, setting, base, &http.Client{Transport: transport, Timeout: time.Minute}}, nil
}

// refusal is an answer other than 200.
type refusal struct {
	status int
	body   []byte
}

func (r *refusal) Error() string {
	return fmt.Sprintf("%d %s: %s", r.status, http.StatusText(r.status), bytes.TrimSpace(r.body))
}

// ask posts a query, or gets the path if query is nil, and decodes the answer into reply.
func (e endpoint) ask(ctx context.Context, query, reply any, path ...string) (err error) {
	method, body := http.MethodGet, []byte(nil)
	if query != nil {
		method = http.MethodPost
		if body, err = json.Marshal(query); err != nil {
			return err
		}
	}
	for attempt := 1; ; attempt++ {
		err := e.askOnce(ctx, method, e.base.JoinPath(path...).String(), body, reply)
		if err == nil {
			return nil
		}
		refused, ok := errors.AsType[*refusal](err)
		if attempt == attempts || ok && refused.status < http.StatusInternalServerError && refused.status != http.StatusTooManyRequests {
			return fmt.Errorf("cannot read %s (check %s): %w", e.name, e.setting, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Duration(attempt) * 250 * time.Millisecond):
		}
	}
}

func (e endpoint) askOnce(ctx context.Context, method, address string, body []byte, reply any) error {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := e.client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 300))
		return &refusal{response.StatusCode, text}
	}
	return json.NewDecoder(response.Body).Decode(reply)
}
