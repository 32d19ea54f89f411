package voting

import (
	"errors"

	"github.com/ratchet/ratchet/lfx"
	"github.com/ratchet/ratchet/lfx/stores"
	"github.com/ratchet/ratchet/ops"
)

// Stores returns verify's readers of the platform's OpenSearch and OpenFGA.
// The index defaults to "resources"; the other arguments are required.
func Stores(openSearchURL, index, openFGAURL, storeID string) ([]ops.Store, error) {
	documents, documentsErr := stores.NewOpenSearch(lfx.IndexSink, openSearchURL, index)
	tuples, tuplesErr := stores.NewOpenFGA(lfx.AccessSink, openFGAURL, storeID, map[string][]string{
		"vote": othersPollRelations, "vote_response": nil,
	})
	if err := errors.Join(documentsErr, tuplesErr); err != nil {
		return nil, err
	}
	return []ops.Store{documents, tuples}, nil
}
