package service

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/caarlos0/env/v11"
)

// settings are those that every program has. Secrets must be plain strings, which cannot fail to parse.
type settings struct {
	NATSURL      natsURLs `env:"NATS_URL" envDefault:"nats://127.0.0.1:4222" help:"NATS servers, separated by commas"`
	NATSCreds    string   `env:"NATS_CREDS" help:"path of a credentials file"`
	NATSNKey     string   `env:"NATS_NKEY" help:"path of an nkey seed file"`
	NATSUser     string   `env:"NATS_USER" help:"user name; a token if there is no password"`
	NATSPassword string   `env:"NATS_PASSWORD" help:"password"`
	NATSToken    string   `env:"NATS_TOKEN" help:"token"`
	NATSCert     string   `env:"NATS_CERT" help:"path of a TLS client certificate"`
	NATSKey      string   `env:"NATS_KEY" help:"path of its private key"`
	NATSCA       string   `env:"NATS_CA" help:"path of the certificates to trust"`

	Host        host     `env:"HOST" help:"the address to listen on; every interface if unset"`
	Port        uint16   `env:"PORT" envDefault:"8080" help:"for /livez, /readyz, /health and /metrics"`
	ConsolePort *uint16  `env:"CONSOLE_PORT" help:"serve the console too, on 127.0.0.1; 0 takes a free port"`
	LogLevel    logLevel `env:"LOG_LEVEL" envDefault:"info" help:"debug, info, warn or error"`
	LogSource   bool     `env:"LOG_ADD_SOURCE" envDefault:"false" help:"log the file and line"`
}

func isNATSSetting(variable string) bool { return strings.HasPrefix(variable, "NATS_") }

func (s *settings) logOptions() *slog.HandlerOptions {
	return &slog.HandlerOptions{Level: s.LogLevel.Level, AddSource: s.LogSource}
}

// readSettings reads lines of the form NAME=value, and fills p.Settings too. An empty variable is unset,
// and an error names each unreadable one without quoting it. p.Defaults go before defaults.
func (p *Program) readSettings(environ []string, defaults map[string]string) (*settings, error) {
	variables := map[string]string{}
	maps.Copy(variables, defaults)
	maps.Copy(variables, p.Defaults)
	for name, value := range env.ToMap(environ) {
		if value = strings.TrimSpace(value); value != "" {
			variables[name] = value
		}
	}
	var s settings
	err := parse(&s, variables)
	if p.Settings != nil {
		err = errors.Join(err, parse(p.Settings, variables))
	}
	return &s, err
}

func parse(target any, variables map[string]string) error {
	err := env.ParseWithOptions(target, env.Options{
		Environment: variables,
		FuncMap:     map[reflect.Type]env.ParserFunc{reflect.TypeFor[bool](): parseSwitch, reflect.TypeFor[uint16](): parsePort},
	})
	all, ok := errors.AsType[env.AggregateError](err)
	if !ok {
		return err
	}
	for i, one := range all.Errors {
		if failed, ok := errors.AsType[env.ParseError](one); ok {
			all.Errors[i] = unreadable(failed, describe(reflect.TypeOf(target), ""), variables)
		}
	}
	return errors.Join(all.Errors...)
}

// unreadable names the variable. Go's own parsers quote the value, which may be a secret in the wrong place.
func unreadable(failed env.ParseError, described []setting, variables map[string]string) error {
	var names []string
	reason := failed.Err.Error()
	for _, s := range described {
		if value := variables[s.name]; s.field == failed.Name && value != "" {
			names, reason = append(names, s.name), strings.ReplaceAll(reason, strconv.Quote(value), "its value")
		}
	}
	return fmt.Errorf("%s is unreadable: %s", cmp.Or(strings.Join(names, " or "), failed.Name), reason)
}

// A setting is one variable, and the field that it fills.
type setting struct{ name, field, fallback, help string }

func describe(t reflect.Type, prefix string) (all []setting) {
	if t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == nil || t.Kind() != reflect.Struct {
		return nil
	}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("env"), ","); name != "" {
			all = append(all, setting{prefix + name, field.Name, field.Tag.Get("envDefault"), field.Tag.Get("help")})
		} else if field.IsExported() && field.Type.Kind() == reflect.Struct {
			all = append(all, describe(field.Type, prefix+field.Tag.Get("envPrefix"))...)
		}
	}
	return all
}

func (p *Program) settingsHelp() string {
	var text strings.Builder
	text.WriteString("Settings are environment variables. An empty one is unset. OTEL_* turns on traces.\n\n")
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, s := range append(describe(reflect.TypeFor[settings](), ""), describe(reflect.TypeOf(p.Settings), "")...) {
		if value := cmp.Or(p.Defaults[s.name], s.fallback); value != "" {
			s.help += " (" + value + ")"
		}
		_, _ = fmt.Fprintf(table, "    %s\t%s\n", s.name, s.help)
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

type host string

var hostPattern = regexp.MustCompile(`^[\w.-]+$`)

func (h *host) UnmarshalText(text []byte) error {
	name := strings.Trim(string(text), "[]")
	if _, err := netip.ParseAddr(name); err != nil && name != "*" && !hostPattern.MatchString(name) {
		return errors.New("it needs an IP address or a host name, without a port")
	}
	*h = host(strings.TrimPrefix(name, "*"))
	return nil
}
