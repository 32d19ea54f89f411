package mongo

import (
	"fmt"
	"slices"
	"strings"

	driver "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/ratchet/ratchet/view/storage"
)

const (
	codeUnauthorized    = 13
	codeDuplicateKey    = 11000
	codeLanguageNotText = 17261
	codeLanguageUnknown = 17262
	firstAssertionCode  = 10000
)

// Below firstAssertionCode, few codes blame the document. From there on most are an index's complaints about a
// value, of which each kind of index has its own, and few blame the server.
var (
	// BadValue, Overflow, DollarPrefixedFieldName, InvalidDBRef, DocumentValidationFailure,
	// CannotIndexParallelArrays, CannotBuildIndexKeys.
	blameDocument = []int{2, 15, 52, 55, 121, 171, 201}
	// NotWritablePrimary, three kinds of Interrupted, a quota, two of BackgroundOperationInProgress, StaleConfig,
	// two of NotPrimary, OutOfDiskSpace, ClientMarkedKilled.
	blameServer = []int{10107, 11600, 11601, 11602, 12501, 12586, 12587, 13388, 13435, 13436, 14031, 46841}
)

// judge returns ErrConflict or ErrRefused, or nil for an error that may pass. The server's message may quote
// the data, so it is not passed on.
func judge(failure driver.WriteError) error {
	refused := fmt.Errorf("%w: MongoDB error %d", storage.ErrRefused, failure.Code)
	switch code := failure.Code; {
	case code == codeDuplicateKey:
		fields := indexedFields(failure)
		if fields == "" || fields == "_id" {
			return storage.ErrConflict
		}
		return fmt.Errorf("%w, from the unique index on %s", refused, fields)
	case code == codeLanguageNotText, code == codeLanguageUnknown:
		return fmt.Errorf("%w: a text index reads the field language as its own: make the index again with language_override set to an unused name", refused)
	case slices.Contains(blameDocument, code), code >= firstAssertionCode && !slices.Contains(blameServer, code):
		return refused
	}
	return nil
}

func indexedFields(failure driver.WriteError) string {
	pattern, _ := failure.Raw.Lookup("keyPattern").DocumentOK()
	var fields []string
	for field := range elements(pattern) {
		fields = append(fields, string(field))
	}
	return strings.Join(fields, ", ")
}
