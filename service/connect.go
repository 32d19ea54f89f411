package service

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
)

// natsURLs can hold passwords and tokens, so only its hosts are ever shown.
type natsURLs struct{ all, hosts string }

func (n *natsURLs) UnmarshalText(text []byte) error {
	var hosts []string
	for server := range strings.SplitSeq(strings.Trim(string(text), ", "), ",") {
		if server = strings.TrimSpace(server); !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		// An @ past the host means that a password was cut short, and part of it taken for the host.
		u, err := url.Parse(server)
		if err != nil || u.Hostname() == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) ||
			strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return errors.New("it needs URLs like nats://host:4222, with any password percent-encoded")
		}
		hosts = append(hosts, u.Host)
	}
	n.all, n.hosts = string(text), strings.Join(hosts, ",")
	return nil
}

// connect fails at once if NATS cannot be reached, unless it is given keepTrying.
func (s *settings) connect(name string, more ...nats.Option) (*nats.Conn, error) {
	opts, err := s.credentials()
	if err != nil {
		return nil, err
	}
	// A prefix of its own lets the server keep other services' replies from this user.
	opts = append(opts, nats.Name(name), nats.CustomInboxPrefix("_INBOX."+name))
	conn, err := nats.Connect(s.NATSURL.all, append(opts, more...)...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS at %s (set NATS_URL to change that): %w", s.NATSURL.hosts, err)
	}
	return conn, nil
}

// keepTrying makes a connection that waits for NATS, never gives up, and notices a silent server within 8 seconds.
func (s *settings) keepTrying(log *slog.Logger) []nats.Option {
	waiting, failing := &rate.Sometimes{Interval: 10 * time.Second}, &rate.Sometimes{First: 10, Interval: time.Second}
	connected := func(conn *nats.Conn) { log.Info("connected to NATS", "server", conn.ConnectedAddr()) }
	return []nats.Option{
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(500 * time.Millisecond),
		nats.PingInterval(2 * time.Second), nats.MaxPingsOutstanding(3), nats.FlusherTimeout(5 * time.Second),
		nats.ConnectHandler(connected), nats.ReconnectHandler(connected),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				log.Warn("lost the connection to NATS", "error", err)
			}
		}),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
			waiting.Do(func() { log.Warn("waiting for NATS", "servers", s.NATSURL.hosts, "error", err) })
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			failing.Do(func() { log.Error("NATS reported an error", "error", err) })
		}),
	}
}

// credentials tries each option on its own, so that an error can name its variable.
func (s *settings) credentials() (opts []nats.Option, err error) {
	use := func(variables string, opt nats.Option) {
		if optErr := opt(&nats.Options{}); optErr != nil {
			err = errors.Join(err, fmt.Errorf("%s is unreadable: %w", variables, withoutPath(optErr)))
		}
		opts = append(opts, opt)
	}
	switch {
	case s.NATSCreds != "" && s.NATSNKey != "":
		return nil, errors.New("NATS_CREDS and NATS_NKEY are both set; choose one")
	case (s.NATSCert == "") != (s.NATSKey == ""):
		return nil, errors.New("NATS_CERT and NATS_KEY must be set together")
	case s.NATSPassword != "" && s.NATSUser == "":
		return nil, errors.New("NATS_PASSWORD is set without NATS_USER")
	case s.NATSToken != "" && s.NATSUser != "":
		return nil, errors.New("NATS_TOKEN and NATS_USER are both set; choose one")
	case s.NATSPassword != "":
		use("NATS_USER", nats.UserInfo(s.NATSUser, s.NATSPassword))
	case s.NATSUser+s.NATSToken != "":
		use("NATS_TOKEN", nats.Token(s.NATSUser+s.NATSToken))
	}
	if s.NATSCreds != "" {
		use("NATS_CREDS", nats.UserCredentials(s.NATSCreds))
	}
	if s.NATSNKey != "" {
		use("NATS_NKEY", nkeyFile(s.NATSNKey))
	}
	if s.NATSCert != "" {
		use("NATS_CERT or NATS_KEY", nats.ClientCert(s.NATSCert, s.NATSKey))
	}
	if s.NATSCA != "" {
		use("NATS_CA", nats.RootCAs(s.NATSCA))
	}
	return opts, err
}

func nkeyFile(path string) nats.Option {
	return func(o *nats.Options) error {
		opt, err := nats.NkeyOptionFromSeed(path)
		if err != nil {
			return err
		}
		return opt(o)
	}
}

// withoutPath hides a path that cannot be opened, which is often the secret itself, pasted in place of its file's name.
func withoutPath(err error) error {
	if open, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("it needs the path of a file: %w", open.Err)
	}
	return err
}
