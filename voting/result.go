package voting

import (
	"context"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/lfx"
)

var resultType = lfx.Type{Name: "vote_result", GuardedBy: pollType.Name, ReadRelation: "results_viewer"}

type result struct {
	VoteUID          string           `json:"vote_uid" ratchet:"-"`
	PollID           string           `json:"poll_id" ratchet:"required"`
	ProjectID        string           `json:"project_id"`
	CommitteeID      string           `json:"committee_id"`
	Status           string           `json:"status"`
	PollEndTime      string           `json:"poll_end_time"`
	CreatedTime      string           `json:"created_time"`
	LastModifiedTime string           `json:"last_modified_time"`
	Recipients       int64            `json:"num_recipients"`
	VotesCast        int64            `json:"num_votes_cast"`
	Abstained        int64            `json:"num_abstained"`
	Questions        []questionResult `json:"poll_questions_result"`
	scope
	softDelete
}

type questionResult struct {
	ID      string         `json:"question_id"`
	Prompt  string         `json:"prompt"`
	Choices []choiceResult `json:"choice_results"`
}

type choiceResult struct {
	choice
	Votes      int64   `json:"vote_count"`
	Percentage float64 `json:"percentage"`
}

func (s *syncer) syncResults(e *ratchet.Engine) {
	ratchet.Sync(e, ratchet.Entity[result]{
		Name: resultType.Name, Prefix: resultPrefix, Build: s.buildResult, Remove: s.platform.Remove(resultType),
		Observe: s.platform.Log(resultType),
	})
}

func (s *syncer) buildResult(_ context.Context, b *ratchet.Builder, r result) (err error) {
	if err = lfx.CheckOwnID(b, "poll_id", r.PollID); err != nil {
		return err
	}
	if err = s.polls.Require(b, r.PollID); err != nil {
		return err
	}
	if r.scope, err = s.lookUp(b, r.ProjectID, r.CommitteeID); err != nil {
		return err
	}
	r.VoteUID = r.PollID

	return s.platform.Index(b, resultType, lfx.Document{
		Data:    &r,
		Parents: []lfx.Ref{{Kind: "vote", ID: r.PollID}, {Kind: "project", ID: r.ProjectUID}, {Kind: "committee", ID: r.CommitteeUID}},
		Tags:    []lfx.Ref{{Kind: "vote_uid", ID: r.PollID}, {Kind: "committee_uid", ID: r.CommitteeUID}, {Kind: "project_uid", ID: r.ProjectUID}},
	})
}
