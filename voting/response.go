package voting

import (
	"cmp"
	"context"
	"strings"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/lfx"
)

var responseType = lfx.Type{Name: "vote_response", ReadRelation: "auditor"}

// Response is one voter's row in a poll, and the data of a vote_response document.
type Response struct {
	UID              string `json:"uid" ratchet:"-"`
	VoteUID          string `json:"vote_uid" ratchet:"-"`
	ProjectUID       string `json:"project_uid" ratchet:"-"`
	ID               string `json:"vote_id" ratchet:"required"`
	PollID           string `json:"poll_id" ratchet:"required"`
	ProjectID        string `json:"project_id"`
	Status           string `json:"vote_status"`
	CreationTime     string `json:"vote_creation_time"`
	LastModifiedTime string `json:"last_modified_time"`
	UserID           string `json:"user_id"`
	Username         string `json:"username"`
	DisplayName      string `json:"user_name"`
	Email            string `json:"user_email"`
	Role             string `json:"user_role"`
	ProfilePicture   string `json:"profile_picture"`
	VotingStatus     string `json:"user_voting_status"`
	OrgID            string `json:"user_org_id"`
	OrgName          string `json:"user_org_name"`
	VoterRemoved     bool   `json:"voter_removed"`

	MailID           string `json:"ses_message_id"`
	MailLastSent     string `json:"ses_message_last_sent_time"`
	MailDelivered    bool   `json:"ses_delivery_successful"`
	BounceType       string `json:"ses_bounce_type"`
	BounceSubtype    string `json:"ses_bounce_subtype"`
	Complained       bool   `json:"ses_complaint_exists"`
	ComplaintType    string `json:"ses_complaint_type"`
	ComplaintDate    string `json:"ses_complaint_date"`
	MailOpened       bool   `json:"ses_email_opened"`
	MailFirstOpened  string `json:"ses_email_opened_first_time"`
	MailLastOpened   string `json:"ses_email_opened_last_time"`
	LinkClicked      bool   `json:"ses_link_clicked"`
	LinkFirstClicked string `json:"ses_link_clicked_first_time"`
	LinkLastClicked  string `json:"ses_link_clicked_last_time"`

	*Ballot
	softDelete
}

// Ballot is the part of a response that an anonymous poll leaves out altogether.
type Ballot struct {
	Answers   []answer  `json:"poll_answers"`
	Comments  []comment `json:"comment_responses"`
	Abstained bool      `json:"abstained"`
}

type answer struct {
	QuestionID string         `json:"question_id"`
	Prompt     string         `json:"prompt"`
	Type       string         `json:"type"`
	Chosen     []choice       `json:"user_choice,omitempty"`
	Ranked     []rankedChoice `json:"ranked_user_choice,omitempty"`
}

type rankedChoice struct {
	choice
	Rank int64 `json:"choice_rank"`
}

type comment struct {
	PromptID string `json:"prompt_id"`
	Text     string `json:"comment_text"`
}

func (s *syncer) syncResponses(e *ratchet.Engine) {
	ratchet.Sync(e, ratchet.Entity[Response]{
		Name: responseType.Name, Prefix: responsePrefix, Build: s.buildResponse, Remove: s.platform.Remove(responseType),
		Observe: s.platform.Log(responseType),
	})
}

func (s *syncer) buildResponse(_ context.Context, b *ratchet.Builder, r Response) error {
	if err := cmp.Or(lfx.CheckOwnID(b, "vote_id", r.ID), lfx.CheckID("poll_id", r.PollID)); err != nil {
		return err
	}
	poll, err := s.polls.Get(b, r.PollID)
	if err != nil {
		return err
	}
	if r.ProjectUID, err = s.platform.Project(b, r.ProjectID); err != nil {
		return err
	}
	r.UID, r.VoteUID, r.Email = r.ID, r.PollID, strings.ToLower(r.Email)
	if poll.Anonymous {
		r.Ballot = nil
	}

	if err = s.platform.Index(b, responseType, lfx.Document{
		Data: &r, Name: r.Username, Fulltext: r.Username,
		Parents: []lfx.Ref{{Kind: "project", ID: r.ProjectUID}, {Kind: "vote", ID: r.PollID}},
		Tags:    []lfx.Ref{{Kind: "vote_uid", ID: r.PollID}, {Kind: "project_uid", ID: r.ProjectUID}},
	}); err != nil {
		return err
	}
	if s.OnResponse != nil {
		if err = s.OnResponse(b, r); err != nil {
			return err
		}
	}
	return s.platform.Grant(b, responseType, lfx.Access{Vote: r.PollID, Owner: r.Username})
}
