package voting_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ratchet/ratchet/lfx"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestMalformedRecordsSendNothingAndNameTheField(t *testing.T) {
	p := start(t, lfx.Options{})
	p.poll("good", `"name":"first",`)
	p.synced("vote:good")
	p.put("itx-poll.good#x", `{"_sdc_deleted_at":"now"}`)
	long := strings.Repeat("x", 201)
	for _, c := range []struct{ key, value, reason string }{
		{"itx-poll.good", `{"poll_id":"good","project_id":"P","num_winners":"secret"}`, "field num_winners needs a whole number"},
		{"itx-poll.a", `{"poll_id":"a"}`, "field project_id is required"},
		{"itx-poll.b", `{"poll_id":"secret","project_id":"P"}`, "field poll_id needs the same ID as the key"},
		{"itx-poll.c#d", `{"poll_id":"c#d","project_id":"P"}`, "field poll_id needs an ID of 1 to 200"},
		{"itx-poll." + long, `{"poll_id":"` + long + `","project_id":"P"}`, "field poll_id needs an ID of 1 to 200"},
		{"itx-poll.e", `{"poll_id":"e","project_id":"secret id"}`, "field project_id needs an ID"},
		{"itx-poll.f", `{"poll_id":"f","project_id":"P."}`, "field project_id needs an ID that the ID mapper accepts"},
		{"itx-poll-vote.g", `{"vote_id":"g","poll_id":"secret poll"}`, "field poll_id needs an ID"},
		{"itx-poll-vote.h", `{"vote_id":"h"}`, "field poll_id is required"},
		{"itx-poll-results.good", `{"poll_id":"good","poll_questions_result":[{"choice_results":[{"percentage":"secret"}]}]}`,
			"field poll_questions_result.choice_results.percentage needs a finite number"},
	} {
		p.put(c.key, c.value)
		p.logged(c.key, c.reason)
	}
	p.shows("vote:good", "name", `"first"`)
	if index, access := p.Indexer.Requests(), p.Access.Requests(); index != 1 || access != 1 {
		t.Errorf("%d index and %d access messages, want only the good poll's", index, access)
	}
	if strings.Contains(p.logs(), "secret") {
		t.Errorf("a value is in the log:\n%s", p.logs())
	}
}

func TestARecordWhoseMessageCannotFitIsADeadLetter(t *testing.T) {
	p := start(t, lfx.Options{})
	p.poll("big", `"poll_questions":[`+strings.Repeat(`{},`, 30_000)+`{}],`)
	p.poll("html", `"committee_filters":[`+strings.Repeat(`"`+strings.Repeat("<", 1000)+`",`, 900)+`""],`)
	p.logged("WARN", "itx-poll.big")
	p.synced("vote:html")
	if got := p.Access.Objects(); !slices.Equal(got, []string{"vote:html"}) {
		t.Errorf("access has %q", got)
	}
}

func TestBallotsFollowAnonymityAndFailClosed(t *testing.T) {
	p := start(t, lfx.Options{})
	p.response("r", "p", `"abstained":true,`)
	p.put("itx-poll-results.p", `{"poll_id":"p"}`)
	const malformed = `"num_winners":"x",`
	for _, step := range []struct {
		fields string
		hidden bool
	}{
		{`"pseudo_anonymity":true,`, true},
		{``, false},
		{malformed + `"pseudo_anonymity":"maybe",`, true},
		{malformed + `"pseudo_anonymity":"false",`, false},
		{malformed, true},
		{`"pseudo_anonymity":0,`, false},
		{`"pseudo_anonymity":" TRUE",`, true},
	} {
		p.poll("p", step.fields)
		if step.hidden {
			for _, field := range []string{"abstained", "poll_answers", "comment_responses"} {
				p.shows("vote_response:r", field, "")
			}
		} else {
			p.shows("vote_response:r", "abstained", "true")
		}
	}

	p.poll("p", `"allow_abstain":"x","pseudo_anonymity":false,`)
	p.logged("itx-poll.p", "field allow_abstain")
	p.response("late", "p", `"abstained":true,`)
	p.shows("vote_response:late", "abstained", "")
	p.synced("vote_result:p")
	if sent := p.Indexer.Applied("vote_result:p"); sent != 1 {
		t.Errorf("the result was sent %d times, though it takes nothing from its poll", sent)
	}
}

func TestAResponseThatCannotLoseItsBallotIsRemoved(t *testing.T) {
	p := start(t, lfx.Options{})
	p.poll("p", "")
	p.response("r", "p", `"abstained":true,`)
	p.synced("vote_response:r")
	for range 20 { // pushes the good revision out of the bucket's history
		p.response("r", "p", `"abstained":"x",`)
	}
	// Until it has reached the last one, the engine may still hold the good revision in memory.
	p.response("r", "p", `"voter_removed":"x",`)
	p.logged("itx-poll-vote.r", "field voter_removed")
	p.poll("p", `"pseudo_anonymity":true,`)
	p.marked("vote_response:r", "!del")
}

func TestMappingsThatComeLateOrNever(t *testing.T) {
	p := start(t, lfx.Options{})
	must(t, p.Mapper.Map(t.Context(), "committee", "lateC", "!del"))
	p.poll("waits", `"project_id":"lateP",`)
	for i, id := range []string{"lateC", "never valid", "never."} {
		p.poll(fmt.Sprint(i), `"committee_id":"`+id+`",`)
		p.shows(fmt.Sprint("vote:", i), "committee_uid", `""`)
	}
	if p.Indexer.Applied("vote:waits") > 0 {
		t.Error("a poll was sent without its project")
	}
	must(t, p.Mapper.Map(t.Context(), "project", "lateP", projectUID))
	must(t, p.Mapper.Map(t.Context(), "committee", "lateC", committeeUID))
	p.synced("vote:waits")
	p.shows("vote:0", "committee_uid", `"`+committeeUID+`"`)
}

func TestAFailingMapperNeverRevokesACommittee(t *testing.T) {
	p := start(t, lfx.Options{})
	p.poll("first", "")
	p.synced("vote:first")
	p.Mapper.Fail()
	asked := p.Mapper.Requests()
	p.poll("p", `"committee_id":"C",`)
	ratchettest.Until(t, "the mapper is asked twice more", func() bool { return p.Mapper.Requests() >= asked+2 })
	must(t, p.Mapper.Up())
	_, grant := p.synced("vote:p")
	if sent := p.Access.Applied("vote:p"); sent != 1 || len(grant.Tuples) != 2 {
		t.Errorf("%d messages, leaving %v", sent, grant.Tuples)
	}
}

func TestAMarkerWaitsForBothServices(t *testing.T) {
	p := start(t, lfx.Options{})
	p.Indexer.Fail()
	p.poll("p", "")
	ratchettest.Until(t, "the indexer is tried again", func() bool { return p.Indexer.Requests() >= 2 })
	if _, err := p.Mappings.Get(t.Context(), "vote.p"); err == nil {
		t.Error("marked before the indexer confirmed")
	}
	must(t, p.Indexer.Up())
	if doc, _ := p.synced("vote:p"); doc.Action != "created" {
		t.Errorf("action is %q", doc.Action)
	}
}

func TestUnconfirmedAndUnmapped(t *testing.T) {
	p := start(t, lfx.Options{Unconfirmed: true, PassIDs: true})
	p.Indexer.Silence()
	p.Access.Silence()
	p.poll("p", `"committee_id":"other",`)
	p.marked("vote:p", "1")
	p.shows("vote:p", "project_uid", `"P"`)
	p.shows("vote:p", "committee_uid", `"other"`)
	if asked := p.Mapper.Requests(); asked > 0 {
		t.Errorf("the mapper was asked %d times", asked)
	}
}
