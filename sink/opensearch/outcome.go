package opensearch

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/ratchet/ratchet"
)

// outcome is what became of one item of a bulk. OpenSearch gives the details only as text, which may quote the
// document. So nothing of it is passed on but what a pattern here picks out.
type outcome struct {
	Status int `json:"status"`
	Error  *struct {
		failure
		Header struct {
			// Processor is set when an ingest pipeline failed. It is a string or a list.
			Processor any `json:"processor_type"`
		} `json:"header"`
	} `json:"error"`
}

// conflictError says that the index has this version of the document, which is not below ours.
type conflictError struct{ stored uint64 }

func (e conflictError) Error() string { return fmt.Sprintf("the index has version %d", e.stored) }

var errIndexGone = errors.New("the index is gone: a new one will be made and filled")

var storedVersion = regexp.MustCompile(`version conflict, current version \[(\d+)\][^\[]*\[\d+\]$`)

// faults word the reasons for refusing a document. Each pattern is anchored, so that it cannot match a quoted value.
var faults = []struct {
	reason *regexp.Regexp
	text   string
}{
	{regexp.MustCompile(`^failed to parse field \[(.*?)\] of type \[(\w+)\]`), `field "$1" is not a valid $2`},
	{regexp.MustCompile(`^mapping set to strict\w*, dynamic introduction of \[(.*)\] within \[_doc\]`), `field "$1" is not in the mapping`},
	{regexp.MustCompile(`^mapping set to strict\w*, dynamic introduction of \[(.*)\] within \[(.*)\]`), `field "$2.$1" is not in the mapping`},
	{regexp.MustCompile(`^object mapping for \[(.*?)\] tried to parse`), `field "$1" must be an object`},
	{regexp.MustCompile(`^Document contains at least one immense term in field="(.*?)"`), `field "$1" has a term of over 32,766 bytes`},
	{regexp.MustCompile(`^mapper \[(.*?)\] cannot be changed from type \[(\w+)\] to \[(\w+)\]`), `field "$1" is both $2 and $3`},
	{regexp.MustCompile(`^can't merge a non object mapping \[(.*?)\]`), `field "$1" is both an object and a value`},
	{regexp.MustCompile(`^Could not dynamically add mapping for field \[(.*?)\]`), `field "$1" clashes with the mapping`},
	{regexp.MustCompile(`^Limit of ([a-z ]+) \[(\d+)\]`), `it passes the limit of $2 on $1`},
}

func (o outcome) ofDelete() error {
	if o.Error == nil && (o.Status == http.StatusOK || o.Status == http.StatusNotFound) {
		return nil
	}
	// No failure of a delete is final: the document must go.
	return o.trouble()
}

func (o outcome) ofPut() error {
	switch {
	case o.Error == nil && (o.Status == http.StatusOK || o.Status == http.StatusCreated):
		return nil
	case !o.blamesDocument():
		return o.trouble()
	}
	for _, fault := range faults {
		if match := fault.reason.FindStringSubmatchIndex(o.Error.Reason); match != nil {
			return refused(string(fault.reason.ExpandString(nil, fault.text, o.Error.Reason, match)))
		}
	}
	if o.Error.Header.Processor != nil {
		return refused(fmt.Sprintf("the ingest processor %v failed", o.Error.Header.Processor))
	}
	return refused(o.Error.Type)
}

func refused(why string) error {
	return ratchet.Permanent(errors.New("OpenSearch refused the document: " + why))
}

// blamesDocument tells a bad document from a bad index, for which the status can be 400 too.
func (o outcome) blamesDocument() bool {
	if o.Error == nil || o.Status != http.StatusBadRequest {
		return false
	}
	switch o.Error.Type {
	case "index_closed_exception", "invalid_index_name_exception":
		return false
	}
	return !o.lacksSetUp()
}

func (o outcome) lacksSetUp() bool {
	return strings.HasPrefix(o.Error.Reason, "no write index is defined") || strings.HasPrefix(o.Error.Reason, "pipeline with id [")
}

// trouble returns an error that another try may cure.
func (o outcome) trouble() error {
	if o.Error == nil {
		return fmt.Errorf("OpenSearch answered %d for a document", o.Status)
	}
	switch o.Error.Type {
	case "version_conflict_engine_exception":
		if match := storedVersion.FindStringSubmatch(o.Error.Reason); match != nil {
			if stored, err := strconv.ParseUint(match[1], 10, 63); err == nil {
				return conflictError{stored}
			}
		}
	case "index_not_found_exception", "invalid_index_name_exception":
		return errIndexGone
	case "index_closed_exception":
		return errors.New("the index is closed: open it")
	case "cluster_block_exception":
		return &requestError{o.Status, o.Error.failure}
	}
	if o.lacksSetUp() {
		return &requestError{o.Status, o.Error.failure}
	}
	return &requestError{o.Status, failure{Type: o.Error.Type}}
}
