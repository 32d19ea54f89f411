package main

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/caarlos0/env/v11"
)

// settings come from the environment. Secrets must be plain strings, which cannot fail to parse.
type settings struct {
	NATSURL      natsURLs `env:"NATS_URL" envDefault:"nats://nats:4222" help:"NATS servers, separated by commas"`
	NATSCreds    string   `env:"NATS_CREDS" help:"path of a credentials file"`
	NATSNKey     string   `env:"NATS_NKEY" help:"path of an nkey seed file"`
	NATSUser     string   `env:"NATS_USER" help:"user name; a token if there is no password"`
	NATSPassword string   `env:"NATS_PASSWORD" help:"password"`
	NATSToken    string   `env:"NATS_TOKEN" help:"token"`
	NATSCert     string   `env:"NATS_CERT" help:"path of a TLS client certificate"`
	NATSKey      string   `env:"NATS_KEY" help:"path of its private key"`
	NATSCA       string   `env:"NATS_CA" help:"path of the certificates to trust"`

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

	Port      uint16   `env:"PORT" envDefault:"8080" help:"for /livez, /readyz, /health and /metrics"`
	LogLevel  logLevel `env:"LOG_LEVEL" envDefault:"info" help:"debug, info, warn or error"`
	LogSource bool     `env:"LOG_ADD_SOURCE" envDefault:"false" help:"log the file and line"`
}

// readSettings reads lines of the form NAME=value. An empty variable is unset,
// and an error names each unreadable one without quoting it.
func readSettings(environ []string) (*settings, error) {
	variables := map[string]string{}
	for name, value := range env.ToMap(environ) {
		if value = strings.TrimSpace(value); value != "" {
			variables[name] = value
		}
	}
	s, err := env.ParseAsWithOptions[settings](env.Options{
		Environment: variables,
		FuncMap:     map[reflect.Type]env.ParserFunc{reflect.TypeFor[bool](): parseSwitch, reflect.TypeFor[uint16](): parsePort},
	})
	if all, ok := errors.AsType[env.AggregateError](err); ok {
		for i, one := range all.Errors {
			all.Errors[i] = nameVariable(one)
		}
		return nil, errors.Join(all.Errors...)
	}
	return &s, err
}

func nameVariable(err error) error {
	parse, ok := errors.AsType[env.ParseError](err)
	if !ok {
		return err
	}
	field, _ := reflect.TypeFor[settings]().FieldByName(parse.Name)
	return fmt.Errorf("%s is unreadable: %w", field.Tag.Get("env"), parse.Err)
}

func settingsHelp() string {
	var text strings.Builder
	text.WriteString("Settings are environment variables. An empty one is unset. OTEL_* turns on traces.\n\n")
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, field := range reflect.VisibleFields(reflect.TypeFor[settings]()) {
		name, help := field.Tag.Get("env"), field.Tag.Get("help")
		if value := field.Tag.Get("envDefault"); value != "" {
			help += " (" + value + ")"
		}
		if name != "" {
			_, _ = fmt.Fprintf(table, "    %s\t%s\n", name, help)
		}
	}
	_ = table.Flush() // a strings.Builder cannot fail
	return text.String()
}

func parseSwitch(text string) (any, error) {
	switch strings.ToLower(text) {
	case "true", "t", "1", "yes", "on":
		return true, nil
	case "false", "f", "0", "no", "off":
		return false, nil
	}
	return nil, errors.New("it needs true or false")
}

func parsePort(text string) (any, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return nil, errors.New("it needs a port number up to 65535")
	}
	return uint16(port), nil
}

type logLevel struct{ slog.Level }

func (l *logLevel) UnmarshalText(text []byte) error {
	if l.Level.UnmarshalText([]byte(strings.Replace(strings.ToLower(string(text)), "warning", "warn", 1))) != nil {
		return errors.New("it needs debug, info, warn or error")
	}
	return nil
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
