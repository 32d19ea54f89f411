package opensearch

import (
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestLateChangeOfRoleFails(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	first := c.makeLive("", "")
	d, err := newDefinition(`{"dynamic": false}`, `{"analysis": {"analyzer": {"plain": {"tokenizer": "standard", "filter": ["lowercase"]}}}}`)
	must(t, err)
	must(t, c.create(t.Context(), d))
	if c.create(t.Context(), d) == nil {
		t.Error("a second next index was made")
	}
	abandoned := c.layout()
	must(t, c.abandon(t.Context(), abandoned.next))
	if c.promote(t.Context(), abandoned) == nil {
		t.Error("an abandoned index became live")
	}

	must(t, c.create(t.Context(), d))
	promoted := c.layout()
	must(t, c.promote(t.Context(), promoted))
	if c.abandon(t.Context(), promoted.next) == nil {
		t.Error("the live index was abandoned")
	}
	if l := c.layout(); l.live != promoted.next || l.next.exists() || !slices.Equal(l.retired, []member{abandoned.next, first}) || c.definition(l.live) != d.hash {
		t.Errorf("layout: %+v", l)
	}
}

func TestOtherIndexesAreNotTakenForOurs(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	longer := *c
	longer.alias += "-archive"
	longer.makeLive("", "")
	otherProgram := *c
	otherProgram.program = "other"
	theirs := otherProgram.makeLive("", "")
	c.request(http.MethodPut, "/"+c.alias+"-12345678-backup", "{}")
	if l := c.layout(); l.live.exists() || len(l.unaliased)+len(l.retired) > 0 || !slices.Equal(l.foreign, []string{theirs.name}) {
		t.Errorf("layout: %+v", l)
	}
}

func TestSpellingIsNoChangeOfDefinition(t *testing.T) {
	mappings, settings := `{"dynamic":false,"properties":{"a":{"type":"text"}}}`, `{"index.number_of_shards":"2"}`
	for _, same := range [][2]string{
		{mappings, settings},
		{"\n{ \"properties\": {\"a\": {\"type\": \"text\"}},\n \"dynamic\": false }", `{"number_of_shards": 2}`},
		{`{"mappings": ` + mappings + `}`, `{"settings": {"index": {"number_of_shards": 2}}}`},
	} {
		d, err := newDefinition(same[0], same[1])
		must(t, err)
		// The hash is in the names of users' indexes.
		if d.hash != "45c394af" || string(d.Settings[gcDeletes]) != `"5m"` {
			t.Errorf("%v has the hash %s and the settings %s", same, d.hash, d.Settings)
		}
	}
	d, err := newDefinition(mappings, `{"number_of_shards": 2, "gc_deletes": "1h"}`)
	must(t, err)
	if d.hash == "45c394af" || string(d.Settings[gcDeletes]) != `"1h"` {
		t.Errorf("other settings have the hash %s and are %s", d.hash, d.Settings)
	}
}

func TestBadDefinitionNamesItsCause(t *testing.T) {
	for mappings, want := range map[string]string{
		"{\n\"properties\": {,}}":          "Config.Mappings: line 2",
		`{} {}`:                            "after top-level value",
		`[]`:                               "must be a JSON object",
		`null`:                             "must be a JSON object",
		`{"mappings": {}, "settings": {}}`: "in Config.Settings",
	} {
		if _, err := newDefinition(mappings, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", mappings, err, want)
		}
	}
}
