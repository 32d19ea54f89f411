package main

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tinylib/msgp/msgp"
)

func init() { children["sequential"] = runSequential }

// oneAtATime is the design that Ratchet replaces, doing as little as that design allows:
// it does not check or convert fields, and does not wait for the sinks to confirm.
type oneAtATime struct {
	conn     *nats.Conn
	markers  jetstream.KeyValue
	projects map[string]json.RawMessage
	log      *slog.Logger
}

func runSequential(ctx context.Context, args []string) {
	conn := must(nats.Connect(args[0]))
	defer conn.Close()
	js := must(jetstream.New(conn))
	s := &oneAtATime{conn, must(js.KeyValue(ctx, markersBucket)), map[string]json.RawMessage{}, slog.New(slog.NewJSONHandler(os.Stdout, nil))}
	consumer := must(js.CreateOrUpdateConsumer(ctx, "KV_"+sourceBucket, jetstream.ConsumerConfig{
		Durable: consumerName, DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: 1000,
		FilterSubject: "$KV." + sourceBucket + ".>",
	}))
	consuming := must(consumer.Consume(func(m jetstream.Msg) {
		s.handle(context.WithoutCancel(ctx), m)
		check(m.Ack())
	}))
	<-ctx.Done()
	consuming.Drain()
	<-consuming.Closed()
	check(conn.Flush())
}

func (s *oneAtATime) handle(ctx context.Context, m jetstream.Msg) {
	kind, id := "vote", m.Subject()[strings.LastIndexByte(m.Subject(), '.')+1:]
	if strings.Contains(m.Subject(), ".itx-poll-vote.") {
		kind = "vote_response"
	}
	action, marker := "deleted", "!del"
	var fields map[string]json.RawMessage
	if m.Headers().Get("KV-Operation") == "" {
		fields, action, marker = s.decode(m.Data()), "created", "1"
		fields["project_uid"] = s.project(string(fields["project_id"]))
		if kind == "vote_response" {
			s.live(ctx, "vote."+strings.Trim(string(fields["poll_id"]), `"`))
		}
	}
	if s.live(ctx, kind+"."+id) && fields != nil {
		action = "updated"
	}
	type message struct {
		Action string                     `json:"action"`
		Object string                     `json:"object"`
		Data   map[string]json.RawMessage `json:"data,omitempty"`
	}
	check(s.conn.Publish("lfx.index."+kind, must(json.Marshal(message{action, kind + ":" + id, fields}))))
	check(s.conn.Publish("lfx.fga-sync.update_access", must(json.Marshal(message{action, kind + ":" + id, nil}))))
	must(s.markers.PutString(ctx, kind+"."+id, marker))
	s.log.InfoContext(ctx, "sent", "type", kind, "id", id)
}

func (*oneAtATime) decode(value []byte) (fields map[string]json.RawMessage) {
	if value[0] != '{' {
		var text bytes.Buffer
		must(msgp.UnmarshalAsJSON(&text, value))
		value = text.Bytes()
	}
	check(json.Unmarshal(value, &fields))
	return fields
}

func (s *oneAtATime) project(id string) json.RawMessage {
	if s.projects[id] == nil {
		reply := must(s.conn.Request("lfx.lookup_v1_mapping", []byte("project.sfid."+id), 5*time.Second))
		s.projects[id] = must(json.Marshal(string(reply.Data)))
	}
	return s.projects[id]
}

func (s *oneAtATime) live(ctx context.Context, key string) bool {
	entry, err := s.markers.Get(ctx, key)
	return err == nil && string(entry.Value()) == "1"
}
