package openfga

import (
	"errors"
	"fmt"
	"net/http"

	sdk "github.com/openfga/go-sdk"
)

// answerError is an error that OpenFGA answered with. The client's own quotes the tuples, which must stay out of logs.
type answerError struct {
	status int
	code   sdk.ErrorCode // only of a 400
}

func (e answerError) Error() string {
	text := fmt.Sprint("OpenFGA answered ", e.status, " ", http.StatusText(e.status))
	if e.code != "" {
		text += ": " + string(e.code)
	}
	return text
}

// tidy replaces an error of the client with one that quotes nothing.
func tidy(err error) error {
	if invalid, ok := errors.AsType[sdk.FgaApiValidationError](err); ok {
		return answerError{invalid.ResponseStatusCode(), invalid.ResponseCode()}
	}
	if answer, ok := errors.AsType[interface {
		error
		ResponseStatusCode() int
	}](err); ok {
		return answerError{status: answer.ResponseStatusCode()}
	}
	if err != nil {
		return fmt.Errorf("cannot reach OpenFGA: %w", err)
	}
	return nil
}

// fault is whose fault it is that a write failed.
type fault int

const (
	faultOfStore  fault = iota // it is down or busy, or lacks a model
	faultOfTuple               // the model does not allow one of the tuples
	faultOfTiming              // someone changed one of the objects after we read it
	faultOfSize                // the server takes fewer tuples in a request than the default
)

func faultOf(err error) fault {
	answer, _ := errors.AsType[answerError](err)
	switch {
	case answer.code == sdk.ERRORCODE_VALIDATION_ERROR:
		return faultOfTuple
	case answer.code == sdk.ERRORCODE_WRITE_FAILED_DUE_TO_INVALID_INPUT, answer.status == http.StatusConflict:
		return faultOfTiming
	case answer.code == sdk.ERRORCODE_EXCEEDED_ENTITY_LIMIT:
		return faultOfSize
	}
	return faultOfStore
}
