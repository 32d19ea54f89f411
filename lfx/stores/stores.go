// Package stores reads what the indexer and fga-sync have written to OpenSearch
// and OpenFGA, for [ops.API.Verify]. It never writes.
package stores

import (
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// checkAddress names the setting, and never repeats its value, which may hold a password.
func checkAddress(product, setting, address string) error {
	if address == "" {
		return fmt.Errorf("%s is not set: give it the address of %s", setting, product)
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return fmt.Errorf("%s must be a URL that starts with http:// or https://", setting)
	}
	return nil
}

// newTransport keeps a connection for each of OpenFGA's parallel reads, and gives up on a silent store.
func newTransport() *http.Transport {
	return &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute, ResponseHeaderTimeout: time.Minute}
}

// settings names a store and what configures it, for errors.
type settings struct{ product, names string }

func (s settings) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot read %s (check %s): %w", s.product, s.names, err)
}

// visit calls scan with page, and explains any error that is not page's own.
func visit[P any](s settings, page func(P) error, scan func(page func(P) error) error) error {
	var pageErr error
	err := scan(func(items P) error {
		pageErr = page(items)
		return pageErr
	})
	if pageErr != nil {
		return pageErr
	}
	return s.explain(err)
}
