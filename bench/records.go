package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tinylib/msgp/msgp"
)

// record is a key and its value. A nil value deletes the key.
type record struct {
	key   string
	value []byte
}

// election makes records: a poll, then its responses, then the next poll.
type election struct {
	responses int // of each poll
	size      int // about how many bytes a response has
	msgpack   bool
	// projects is how many the polls are spread over; 0 means one.
	projects int
	edition  int
}

var typical = election{responses: 49, size: 1000}

func (e election) nth(i int) record {
	poll := i / (e.responses + 1)
	if i%(e.responses+1) == 0 {
		return e.poll(poll, false)
	}
	return e.response(i, poll)
}

func uuid(kind, i int) string {
	mixed := uint64(i+1) * 0x9e3779b97f4a7c15 //nolint:gosec // never negative
	return fmt.Sprintf("%08x-%04x-4%03x-8%03x-%012x", mixed>>32, mixed>>16&0xffff, mixed&0xfff, kind, i)
}

func (e election) project(poll int) string {
	return fmt.Sprintf("a0941000%010d", poll%max(e.projects, 1))
}

func (e election) poll(n int, anonymous bool) record {
	return e.encode("itx-poll."+uuid(1, n), fmt.Sprintf(`{"poll_id":%q,"project_id":%q,"name":"Steering committee seat %d",
"description":"Choose who takes the open seat for the next two years.","status":"active","poll_type":"generic",
"pseudo_anonymity":%t,"num_response_received":"%d","num_winners":1,"end_time":"2031-03-01T17:00:00Z",
"poll_questions":[{"question_id":"seat","prompt":"Who should take the seat?","type":"single_choice",
"choices":[{"choice_id":"a","choice_text":"First nominee"},{"choice_id":"b","choice_text":"Second nominee"}]}]}`,
		uuid(1, n), e.project(n), n, anonymous, e.edition))
}

func (e election) response(n, poll int) record {
	text := fmt.Sprintf(`{"vote_id":%q,"poll_id":%q,"project_id":%q,"username":"voter%d","user_role":"seat %d"`,
		uuid(2, n), uuid(1, poll), e.project(poll), n, e.edition)
	if e.size >= 1000 {
		text += fmt.Sprintf(`,"user_id":"0032M000%010d","user_name":"Voter Number %d","user_email":"Voter%d@example.com",
"user_voting_status":"Alternate","user_org_id":"0012M00002qnCzVQAU","user_org_name":"Example Cooperative","vote_status":"responded",
"vote_creation_time":"2031-02-11T08:15:00Z","last_modified_time":"2031-02-12T19:42:10Z","abstained":"false","voter_removed":false,
"ses_message_id":"0101019a-%s","ses_delivery_successful":true,"ses_email_opened":true,"ses_email_opened_first_time":"2031-02-11T09:00:00Z",
"poll_answers":[{"question_id":"seat","prompt":"Who should take the seat?","type":"ranked_choice","ranked_user_choice":[
{"choice_id":"b","choice_text":"Second nominee","choice_rank":"1"},{"choice_id":"a","choice_text":"First nominee","choice_rank":2}]}]`,
			n, n, n, uuid(3, n))
	}
	var comments []string
	for left := e.size - len(text) - 100; left > 0; left -= 10_000 {
		comments = append(comments, fmt.Sprintf(`{"prompt_id":"why","comment_text":%q}`, strings.Repeat("Well said. ", min(left, 9950)/11)))
	}
	if len(comments) > 0 {
		text += `,"comment_responses":[` + strings.Join(comments, ",") + "]"
	}
	return e.encode("itx-poll-vote."+uuid(2, n), text+"}")
}

func (e election) encode(key, text string) record {
	if !e.msgpack {
		return record{key, bytes.ReplaceAll([]byte(text), []byte("\n"), nil)}
	}
	var untyped any
	check(json.Unmarshal([]byte(text), &untyped))
	return record{key, must(msgp.AppendIntf(nil, untyped))}
}
