package main

import (
	"errors"
	"regexp"
	"unicode/utf8"
)

// settings are those beyond what package service gives every program.
type settings struct {
	Processing bool         `env:"EVENT_PROCESSING_ENABLED" envDefault:"true" help:"sync the source bucket"`
	Consumer   consumerName `env:"EVENT_CONSUMER_NAME" envDefault:"voting-service-kv-consumer" help:"the same on all instances"`
	Bucket     bucketName   `env:"EVENT_STREAM_NAME" envDefault:"KV_v1-objects" help:"the source bucket's stream"`
	PassIDs    bool         `env:"ID_MAPPING_DISABLED" envDefault:"false" help:"use v1 IDs as they are"`
	Confirm    bool         `env:"DOWNSTREAM_CONFIRM" envDefault:"true" help:"wait for each message's reply"`

	InviteSettings

	OpenSearchURL   string `env:"OPENSEARCH_URL" help:"for verify: the address of OpenSearch"`
	OpenSearchIndex string `env:"OPENSEARCH_INDEX" envDefault:"resources" help:"for verify: the indexer's index"`
	OpenFGAURL      string `env:"OPENFGA_API_URL" help:"for verify: the address of OpenFGA"`
	OpenFGAStore    string `env:"OPENFGA_STORE_ID" help:"for verify: fga-sync's store"`
}

// maxName is checked apart from the patterns: a counted repeat takes milliseconds to compile at each start.
const maxName = 200

type consumerName string

var consumerPattern = regexp.MustCompile(`^[^\s\pC.*>/\\]+$`)

func (n *consumerName) UnmarshalText(text []byte) error {
	if !consumerPattern.Match(text) || utf8.RuneCount(text) > maxName {
		return errors.New(`it needs a name of up to 200 characters, without white space or . * > / \`)
	}
	*n = consumerName(text)
	return nil
}

// bucketName is read from the name of the bucket's stream.
type bucketName string

var streamPattern = regexp.MustCompile(`^KV_([\w-]+)$`)

func (n *bucketName) UnmarshalText(text []byte) error {
	match := streamPattern.FindSubmatch(text)
	if match == nil || len(match[1]) > maxName {
		return errors.New("it needs KV_ and then a bucket's name, as in KV_v1-objects")
	}
	*n = bucketName(match[1])
	return nil
}
