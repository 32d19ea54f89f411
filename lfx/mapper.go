package lfx

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet"
)

const mapperSubject = "lfx.lookup_v1_mapping"

var uuid = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

// Project returns the UID of a v1 project, or "" for no project. Return its
// error from Build: the record waits while the project is not mapped, and is
// malformed if it never can be.
func (p *Platform) Project(b *ratchet.Builder, id string) (string, error) {
	if id == "" {
		return "", nil
	}
	if err := CheckID("project_id", id); err != nil || p.projects == nil {
		return id, err
	}
	return p.projects.Get(b, id)
}

// Committee returns the UID of a v1 committee. It gives "" for none and for one
// that is not mapped, and the record is built again once it is. While the mapper
// cannot say, it gives an error: going on would revoke the committee's access.
func (p *Platform) Committee(b *ratchet.Builder, id string) (string, error) {
	switch {
	case id == "":
		return "", nil
	case !validID(id):
		b.Warn("sending without a committee whose ID can never be mapped", "field", "committee_id")
		return "", nil
	case p.committees == nil:
		return id, nil
	}
	return p.committees.Optional(b, id)
}

type mapper struct {
	conn   *nats.Conn
	prefix string
}

func (m mapper) find(ctx context.Context, id string) (string, error) {
	reply, err := lookUp(ctx, m.conn, mapperSubject, []byte(m.prefix+id))
	if err != nil {
		return "", err
	}
	return m.read(strings.TrimSpace(string(reply)))
}

func (m mapper) read(reply string) (string, error) {
	switch {
	case uuid.MatchString(reply):
		return reply, nil
	case reply == "" || reply == "error: mapping_tombstoned":
		return "", ratchet.ErrNotFound
	case strings.HasPrefix(reply, "error: nats: invalid key"):
		kind, _, _ := strings.Cut(m.prefix, ".")
		return "", malformed(kind+"_id", "an ID that the ID mapper accepts")
	case strings.HasPrefix(reply, "error"):
		return "", errors.New("the ID mapper answered with an error")
	default:
		return "", errors.New("the ID mapper's answer is not a UUID")
	}
}
