package main

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"

	"github.com/ratchet/ratchet/lfx/lfxtest"
)

// The v1 IDs that dev's mapper knows.
const (
	sampleProject   = "a094V00000A1XyzQAF"
	sampleCommittee = "a094V00000A1BcdQAF"
	testProject     = "a094V00000TestSFID" // the one in the platform's own "Trigger test event" commands
)

//go:embed dev_election.json
var election []byte

// loadElection writes the sample election to the source bucket, and returns how many records it has.
func loadElection(ctx context.Context, platform *lfxtest.Platform) (int, error) {
	var records []struct {
		Key   string
		Value json.RawMessage
	}
	err := cmp.Or(
		json.Unmarshal(election, &records),
		platform.Mapper.Map(ctx, "project", sampleProject, "6ba7b810-9dad-11d1-80b4-00c04fd430c8"),
		platform.Mapper.Map(ctx, "committee", sampleCommittee, "550e8400-e29b-41d4-a716-446655440000"),
		platform.Mapper.Map(ctx, "project", testProject, "7c9e6679-7425-40de-944b-e07fc1f90ae7"),
	)
	for i := 0; err == nil && i < len(records); i++ {
		_, err = platform.Source.Put(ctx, records[i].Key, records[i].Value)
	}
	return len(records), err
}
