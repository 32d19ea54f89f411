package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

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

func TestTheDocsListEverySetting(t *testing.T) {
	t.Parallel()
	var docs []byte
	for _, page := range []string{"reference.md", "service.md"} {
		text, err := os.ReadFile("../../docs/" + page)
		must(t, err)
		docs = append(docs, text...)
	}
	help, _, _ := command(t, nil, "serve", "--help")
	listed := regexp.MustCompile(`(?m)^ +([A-Z_0-9]+)  .*?(?:\((\S+)\))?$`).FindAllStringSubmatch(help, -1)
	if len(listed) < 25 || !strings.Contains(help, "(nats://nats:4222)") {
		t.Fatalf("the help lacks settings:\n%s", help)
	}
	for _, setting := range listed {
		for _, text := range setting[1:] {
			if text != "" && !strings.Contains(string(docs), "`"+text+"`") {
				t.Errorf("the docs do not mention %s", text)
			}
		}
	}
}
