package ratchettest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// Backup does what `nats stream backup` does. Restore deletes the stream, and then does what `nats stream restore` does.
func (s *Server) Backup(stream string) (restore func()) {
	s.t.Helper()
	t, js := s.t, s.Connect()
	request := func(subject string, data []byte) []byte {
		reply, err := js.Conn().Request(subject, data, time.Minute)
		must(t, err)
		if bytes.Contains(reply.Data, []byte(`"error"`)) {
			t.Fatalf("%s: %s", subject, reply.Data)
		}
		return reply.Data
	}
	chunks, err := js.Conn().SubscribeSync(nats.NewInbox())
	must(t, err)

	description := request("$JS.API.STREAM.SNAPSHOT."+stream, fmt.Appendf(nil, `{"deliver_subject":%q}`, chunks.Subject))
	var kept struct {
		Config json.RawMessage `json:"config"`
		State  json.RawMessage `json:"state"`
	}
	must(t, json.Unmarshal(description, &kept))
	var archive [][]byte
	for len(archive) == 0 || len(archive[len(archive)-1]) > 0 {
		chunk, err := chunks.NextMsg(time.Minute)
		must(t, err)
		archive = append(archive, chunk.Data)
		_ = chunk.Respond(nil) // only some ask for it
	}
	return func() {
		must(t, js.DeleteStream(t.Context(), stream))
		var upload struct {
			Subject string `json:"deliver_subject"`
		}
		must(t, json.Unmarshal(request("$JS.API.STREAM.RESTORE."+stream, fmt.Appendf(nil, `{"config":%s,"state":%s}`, kept.Config, kept.State)), &upload))
		for _, chunk := range archive {
			request(upload.Subject, chunk)
		}
	}
}
