package voting

import (
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/lfx"
)

var pollType = lfx.Type{Name: "vote", ReadRelation: "viewer"}

// othersPollRelations are written by other services. An update that did not exclude them would delete their tuples.
var othersPollRelations = []string{"participant", "vote_for_participant_result_access"}

// Poll is a v1 poll, and the data of a vote document.
type Poll struct {
	UID                   string          `json:"vote_uid" ratchet:"-"`
	ID                    string          `json:"poll_id" ratchet:"required"`
	ProjectID             string          `json:"project_id" ratchet:"required"`
	Name                  string          `json:"name"`
	Description           string          `json:"description"`
	Status                string          `json:"status"`
	Type                  string          `json:"poll_type"`
	CreationTime          string          `json:"creation_time"`
	LastModifiedTime      string          `json:"last_modified_time"`
	EndTime               string          `json:"end_time"`
	EndTimeZone           string          `json:"end_time_timezone,omitempty"`
	EarlyEndTime          string          `json:"early_end_time,omitempty"`
	ProjectName           string          `json:"project_name"`
	CommitteeID           string          `json:"committee_id"`
	CommitteeName         string          `json:"committee_name"`
	CommitteeType         string          `json:"committee_type"`
	CommitteeVotingStatus bool            `json:"committee_voting_status"`
	CommitteeFilters      []string        `json:"committee_filters"`
	Invitations           int64           `json:"total_voting_request_invitations"`
	Responses             int64           `json:"num_response_received"`
	Winners               int64           `json:"num_winners"`
	Anonymous             bool            `json:"pseudo_anonymity"`
	AllowAbstain          bool            `json:"allow_abstain"`
	AllowVoteChange       *bool           `json:"allow_vote_change"`
	Questions             []question      `json:"poll_questions"`
	CommentPrompts        []commentPrompt `json:"poll_comment_prompts"`
	CreatedBy             *creator        `json:"created_by,omitempty" ratchet:"lenient"`
	scope
	softDelete
}

type question struct {
	ID      string   `json:"question_id"`
	Prompt  string   `json:"prompt"`
	Type    string   `json:"type"`
	Choices []choice `json:"choices"`
}

type commentPrompt struct {
	ID     string `json:"prompt_id"`
	Prompt string `json:"prompt"`
}

type creator struct {
	Username string `json:"username,omitempty" ratchet:"lenient"`
	Name     string `json:"name,omitempty" ratchet:"lenient"`
}

func (s *syncer) syncPolls(e *ratchet.Engine) {
	s.polls = ratchet.SyncParent(e, ratchet.Entity[Poll]{
		Name: pollType.Name, Prefix: pollPrefix, Build: s.buildPoll, Remove: s.platform.Remove(pollType),
		Observe: s.platform.Log(pollType),
	}, sharePrivacy)
}

func (s *syncer) buildPoll(_ context.Context, b *ratchet.Builder, p Poll) (err error) {
	if err = lfx.CheckOwnID(b, "poll_id", p.ID); err != nil {
		return err
	}
	if p.scope, err = s.lookUp(b, p.ProjectID, p.CommitteeID); err != nil {
		return err
	}
	p.UID = p.ID
	if p.AllowVoteChange == nil {
		p.AllowVoteChange = new(true)
	}
	if !isMoment(p.EarlyEndTime) {
		p.EarlyEndTime = ""
	}
	author := p.CreatedBy.person()
	if p.CreatedBy = &author; author == (creator{}) {
		p.CreatedBy = nil
	}
	fulltext := p.Name + p.Description
	if p.Name != "" && p.Description != "" {
		fulltext = p.Name + " " + p.Description
	}

	if err = s.platform.Index(b, pollType, lfx.Document{
		Data: &p, Name: p.Name, Fulltext: fulltext,
		Parents: []lfx.Ref{{Kind: "project", ID: p.ProjectUID}, {Kind: "committee", ID: p.CommitteeUID}},
		Tags: []lfx.Ref{
			{Kind: "committee_uid", ID: p.CommitteeUID}, {Kind: "project_uid", ID: p.ProjectUID}, {Kind: "created_by", ID: author.Username},
		},
	}); err != nil {
		return err
	}
	return s.platform.Grant(b, pollType, lfx.Access{Project: p.ProjectUID, Committee: p.CommitteeUID, Keep: othersPollRelations})
}

// person trims c, and drops the username of a machine client.
func (c *creator) person() creator {
	if c == nil {
		return creator{}
	}
	trimmed := creator{strings.TrimSpace(c.Username), strings.TrimSpace(c.Name)}
	if strings.HasSuffix(trimmed.Username, "@clients") {
		trimmed.Username = ""
	}
	return trimmed
}

// rfc3339 rules out the near misses that time.Parse lets through.
var rfc3339 = regexp.MustCompile(`T\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`)

// isMoment reports whether text is an RFC 3339 time, other than the zero that stands for none.
func isMoment(text string) bool {
	moment, err := time.Parse(time.RFC3339, text)
	return err == nil && !moment.IsZero() && rfc3339.MatchString(text)
}
