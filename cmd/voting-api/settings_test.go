package main

import (
	"log/slog"
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestSettingsAsPeopleWriteThem(t *testing.T) {
	s, err := readSettings([]string{"NATS_URL=", "PORT= ", "EVENT_PROCESSING_ENABLED="})
	must(t, err)
	if s.NATSURL.all != "nats://nats:4222" || s.Port != 8080 || !s.Processing || !s.Confirm || s.PassIDs ||
		s.Bucket != "v1-objects" || s.Consumer != "voting-service-kv-consumer" || s.LogLevel.Level != slog.LevelInfo {
		t.Errorf("the defaults are %+v", s)
	}
	s, err = readSettings([]string{
		"NATS_URL=tls://me:pw@a:1, b:2,", "PORT=9000\n", "DOWNSTREAM_CONFIRM= False", "ID_MAPPING_DISABLED=yes", "LOG_LEVEL=WARNING", "EVENT_STREAM_NAME=KV_other",
	})
	must(t, err)
	if s.NATSURL.hosts != "a:1,b:2" || s.Port != 9000 || s.Confirm || !s.PassIDs || s.Bucket != "other" || s.LogLevel.Level != slog.LevelWarn {
		t.Errorf("got %+v", s)
	}
}

func TestAnUnreadableSettingStopsTheStartAndIsNamed(t *testing.T) {
	t.Parallel()
	for _, variable := range []string{
		"NATS_URL=nats://me:s3cret%@127.0.0.1", "NATS_URL=nats://s3cret:1/x@127.0.0.1", "PORT=s3cret", "PORT=70000", "LOG_LEVEL=s3cret",
		"EVENT_PROCESSING_ENABLED=s3cret", "EVENT_STREAM_NAME=s3cret", "EVENT_CONSUMER_NAME=s3cret.x", "NATS_PASSWORD=s3cret",
		"NATS_CREDS=s3cret", "NATS_NKEY=s3cret", "NATS_CA=s3cret", "NATS_KEY=s3cret", "OTEL_TRACES_EXPORTER=s3cret",
	} {
		p := launch(t, []string{variable})
		name, _, _ := strings.Cut(variable, "=")
		p.prints(name)
		if p.cmd.Wait() == nil {
			t.Errorf("%s: exited with 0", variable)
		}
		p.neverPrinted("s3cret")
	}
}

func TestTheReferenceListsEverySetting(t *testing.T) {
	reference, err := os.ReadFile("../../docs/reference.md")
	must(t, err)
	for _, field := range reflect.VisibleFields(reflect.TypeFor[settings]()) {
		for _, text := range []string{field.Tag.Get("env"), field.Tag.Get("envDefault")} {
			if text != "" && !strings.Contains(string(reference), "`"+text+"`") {
				t.Errorf("docs/reference.md does not mention %s", text)
			}
		}
	}
}
