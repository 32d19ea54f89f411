// Package voting declares how polls, responses and results in the v1 bucket
// become documents and access tuples on the LFX platform.
//
// Each type is one struct that is both decoded and sent. Fields tagged
// ratchet:"-" are filled in by its build function and never read from the source.
package voting

import (
	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/lfx"
)

// The prefixes of the source keys. The rest of a key is the record's ID.
const (
	pollPrefix     = "itx-poll."
	responsePrefix = "itx-poll-vote."
	resultPrefix   = "itx-poll-results."
)

// Options add to the sync. The zero value adds nothing.
type Options struct {
	// OnResponse is called for each response that is about to be sent, and may
	// add messages to b. Like a build function, it must be pure.
	OnResponse func(b *ratchet.Builder, r Response) error
}

type syncer struct {
	Options
	platform *lfx.Platform
	polls    *ratchet.Parent[privacy]
}

// Sync declares the types vote, vote_response and vote_result on e.
func Sync(e *ratchet.Engine, platform *lfx.Platform, opts Options) {
	s := &syncer{Options: opts, platform: platform}
	s.syncPolls(e)
	s.syncResponses(e)
	s.syncResults(e)
}

// softDelete is how the v1 loader deletes a record without removing its key.
type softDelete struct {
	DeletedAt string `json:"_sdc_deleted_at,omitempty" ratchet:"deleted"`
}

// scope is the project and committee that a poll or result belongs to.
type scope struct {
	ProjectUID   string `json:"project_uid" ratchet:"-"`
	CommitteeUID string `json:"committee_uid" ratchet:"-"`
}

func (s *syncer) lookUp(b *ratchet.Builder, projectID, committeeID string) (found scope, err error) {
	if found.ProjectUID, err = s.platform.Project(b, projectID); err != nil {
		return scope{}, err
	}
	found.CommitteeUID, err = s.platform.Committee(b, committeeID)
	return found, err
}

type choice struct {
	ID   string `json:"choice_id"`
	Text string `json:"choice_text"`
}
