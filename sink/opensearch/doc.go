// Package opensearch keeps an OpenSearch index in step with synced entities and views.
package opensearch
