package voting_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ratchet/ratchet/lfx"
)

// These fields reach the index as they are written.
const (
	pollFields = `"name":"Budget {{year}}","description":"<b>&","status":"odd","poll_type":"generic","creation_time":"t1","last_modified_time":"t2",
		"end_time":"t3","end_time_timezone":"UTC","early_end_time":"2026-05-01T09:00:00+02:00","project_name":"pn","committee_id":"C",
		"committee_name":"cn","committee_type":"ct","total_voting_request_invitations":5,"num_response_received":4,"num_winners":3,
		"committee_voting_status":true,"pseudo_anonymity":true,"allow_abstain":true,"allow_vote_change":false,"committee_filters":["f"],
		"poll_questions":[{"question_id":"q","prompt":"?","type":"single","choices":[{"choice_id":"c","choice_text":"Yes"}]}],
		"poll_comment_prompts":[{"prompt_id":"w","prompt":"Why?"}],`
	responseFields = `"project_id":"P","vote_status":"responded","vote_creation_time":"t1","last_modified_time":"t2","user_id":"u","username":"auth0|ada",
		"user_name":"Ada","user_role":"r","profile_picture":"pic","user_voting_status":"vs","user_org_id":"oi","user_org_name":"on",
		"abstained":true,"voter_removed":true,"ses_delivery_successful":true,"ses_complaint_exists":true,"ses_email_opened":true,"ses_link_clicked":true,
		"ses_message_id":"s1","ses_message_last_sent_time":"s2","ses_bounce_type":"s3","ses_bounce_subtype":"s4","ses_complaint_type":"s5",
		"ses_complaint_date":"s6","ses_email_opened_first_time":"s7","ses_email_opened_last_time":"s8","ses_link_clicked_first_time":"s9",
		"ses_link_clicked_last_time":"s10","comment_responses":[{"prompt_id":"w","comment_text":"Because"}],"poll_answers":[
		{"question_id":"q1","prompt":"?","type":"single","user_choice":[{"choice_id":"c","choice_text":"Yes"}]},
		{"question_id":"q2","prompt":"?","type":"ranked","ranked_user_choice":[{"choice_id":"c","choice_text":"Yes","choice_rank":1}]}],`
	resultFields = `"poll_id":"p","project_id":"P","committee_id":"C","status":"ended","poll_end_time":"t1","created_time":"t2","last_modified_time":"t3",
		"num_recipients":3,"num_votes_cast":2,"num_abstained":1,"poll_questions_result":[{"question_id":"q","prompt":"?",
		"choice_results":[{"choice_id":"c","choice_text":"Yes","vote_count":2,"percentage":66.7}]}],`
)

func checks(id, object, relation string) string {
	return fmt.Sprintf(`"object_id":%q,"access_check_object":%q,"access_check_relation":%q,"history_check_object":%[2]q,"history_check_relation":"auditor"`,
		id, object, relation)
}

func TestPollMessages(t *testing.T) {
	p := start(t, lfx.Options{})
	p.poll("p", pollFields+`"created_by":{"username":" {{me ","name":" Ada ","email":"x"},"project_uid":[],"vote_uid":"forged","unknown":1,`)
	doc, grant := p.synced("vote:p")
	sameJSON(t, doc.Data, `{`+pollFields+`"poll_id":"p","vote_uid":"p","project_id":"P","project_uid":"$P","committee_uid":"$C",
		"created_by":{"username":"{{me","name":"Ada"}}`)
	sameJSON(t, doc.Config, `{`+checks("p", "vote:p", "viewer")+`,"public":false,"sort_name":"Budget \\{{year}}","name_and_aliases":["Budget \\{{year}}"],
		"fulltext":"Budget \\{{year}} <b>&","parent_refs":["project:$P","committee:$C"],"tags":["committee_uid:$C","project_uid:$P","created_by:\\{{me"]}`)
	sameJSON(t, grant.Data, `{"uid":"p","public":false,"references":{"project":["$P"],"committee":["$C"]},"exclude_relations":["participant","vote_for_participant_result_access"]}`)

	p.poll("bare", `"_sdc_deleted_at":"",`)
	doc, grant = p.synced("vote:bare")
	sameJSON(t, doc.Data, `{"poll_id":"bare","vote_uid":"bare","project_id":"P","project_uid":"$P","committee_uid":"","name":"","description":"","status":"",
		"poll_type":"","creation_time":"","last_modified_time":"","end_time":"","project_name":"","committee_id":"","committee_name":"","committee_type":"",
		"total_voting_request_invitations":0,"num_response_received":0,"num_winners":0,"committee_voting_status":false,"pseudo_anonymity":false,
		"allow_abstain":false,"allow_vote_change":true,"committee_filters":[],"poll_questions":[],"poll_comment_prompts":[]}`)
	sameJSON(t, doc.Config, `{`+checks("bare", "vote:bare", "viewer")+`,"public":false,"parent_refs":["project:$P"],"tags":["project_uid:$P"]}`)
	sameJSON(t, grant.Data, `{"uid":"bare","public":false,"references":{"project":["$P"]},"exclude_relations":["participant","vote_for_participant_result_access"]}`)
}

func TestPollFieldsThatAreTidied(t *testing.T) {
	p := start(t, lfx.Options{})
	for i, c := range []struct{ field, value, want string }{
		{"early_end_time", `"0001-01-01T00:00:00Z"`, ""},
		{"early_end_time", `"2026-05-01"`, ""},
		{"early_end_time", `"2026-05-01T9:00:00Z"`, ""},
		{"early_end_time", `"2026-05-01T09:00:00.5Z"`, `"2026-05-01T09:00:00.5Z"`},
		{"created_by", `"ada"`, ""},
		{"created_by", `{"username":"bot@clients ","name":" "}`, ""},
		{"created_by", `{"username":"bot@clients","name":"Bot"}`, `{"name":"Bot"}`},
		{"created_by", `{"username":"ada","name":{}}`, `{"username":"ada"}`},
		{"allow_vote_change", `null`, `true`},
		{"allow_vote_change", `" False"`, `false`},
		{"description", `"` + strings.Repeat("理", 11000) + `"`, `"` + strings.Repeat("理", 10666) + `"`},
	} {
		p.poll(fmt.Sprint(i), fmt.Sprintf("%q:%s,", c.field, c.value))
		p.shows(fmt.Sprint("vote:", i), c.field, c.want)
	}
	p.logged("clipped", "data.description", "itx-poll.10")
}

func TestResponseMessages(t *testing.T) {
	p := start(t, lfx.Options{})
	p.poll("p", "")
	p.response("r", "p", responseFields+`"user_email":"Ada@Example.ORG",`)
	doc, grant := p.synced("vote_response:r")
	sameJSON(t, doc.Data, `{`+responseFields+`"user_email":"ada@example.org","vote_id":"r","uid":"r","poll_id":"p","vote_uid":"p","project_uid":"$P"}`)
	sameJSON(t, doc.Config, `{`+checks("r", "vote_response:r", "auditor")+`,"public":false,"sort_name":"auth0|ada","name_and_aliases":["auth0|ada"],
		"fulltext":"auth0|ada","parent_refs":["project:$P","vote:p"],"tags":["vote_uid:p","project_uid:$P"]}`)
	sameJSON(t, grant.Data, `{"uid":"r","public":false,"references":{"vote":["p"]},"relations":{"owner":["auth0|ada"]}}`)

	p.response("bare", "p", "")
	doc, grant = p.synced("vote_response:bare")
	sameJSON(t, doc.Config, `{`+checks("bare", "vote_response:bare", "auditor")+`,"public":false,"parent_refs":["vote:p"],"tags":["vote_uid:p"]}`)
	sameJSON(t, grant.Data, `{"uid":"bare","public":false,"references":{"vote":["p"]}}`)
	for field, want := range map[string]string{"project_uid": `""`, "poll_answers": "[]", "comment_responses": "[]", "abstained": "false"} {
		p.shows("vote_response:bare", field, want)
	}

	p.response("odd", "p", `"username":"ada lovelace",`)
	_, grant = p.synced("vote_response:odd")
	sameJSON(t, grant.Data, `{"uid":"odd","public":false,"references":{"vote":["p"]}}`)
	p.shows("vote_response:odd", "username", `"ada lovelace"`)
	p.logged("no owner", "itx-poll-vote.odd")
	if logs := strings.ToLower(p.logs()); strings.Contains(logs, "ada") {
		t.Errorf("a name is in the log:\n%s", logs)
	}
}

func TestResultMessagesAndDeletes(t *testing.T) {
	p := start(t, lfx.Options{})
	p.put("itx-poll-results.p", `{`+resultFields+`"unknown":1}`)
	p.response("r", "p", "")
	p.poll("p", "")
	doc, _ := p.synced("vote_result:p")
	sameJSON(t, doc.Data, `{`+resultFields+`"vote_uid":"p","project_uid":"$P","committee_uid":"$C"}`)
	sameJSON(t, doc.Config, `{`+checks("p", "vote:p", "results_viewer")+`,"public":false,
		"parent_refs":["vote:p","project:$P","committee:$C"],"tags":["vote_uid:p","committee_uid:$C","project_uid:$P"]}`)
	p.synced("vote_response:r")

	p.put("itx-poll.p", `{"num_winners":"many","_sdc_deleted_at":"2026-06-01T00:00:00Z"}`)
	for object, config := range map[string]string{
		"vote:p": checks("p", "vote:p", "viewer"), "vote_response:r": checks("r", "vote_response:r", "auditor"), "vote_result:p": checks("p", "vote:p", "results_viewer"),
	} {
		p.marked(object, "!del")
		_, id, _ := strings.Cut(object, ":")
		doc, _ := p.Indexer.Get(object)
		sameJSON(t, doc.Data, `"`+id+`"`)
		sameJSON(t, doc.Config, `{`+config+`}`)
	}
	grant, _ := p.Access.Get("vote:p")
	sameJSON(t, grant.Data, `{"uid":"p"}`)
	if live, sent := p.Access.Objects(), p.Access.Applied("vote_result:p"); len(live) > 0 || sent > 0 {
		t.Errorf("access still has %q, and got %d messages for the result", live, sent)
	}

	p.poll("p", "")
	if doc, _ := p.synced("vote_result:p"); doc.Action != "created" {
		t.Errorf("a restored result is %s", doc.Action)
	}
}
