package lfx

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/goccy/go-json"

	"github.com/ratchet/ratchet"
)

// A refusal's own text is left out, because it can quote the record.
var (
	errRefused = errors.New("the service answered ERROR")
	errUnclear = errors.New("the service's answer is neither OK nor a JetStream ack")
)

// confirm reads the reply of either generation of the indexer and fga-sync.
func confirm(reply []byte) error {
	reply = bytes.TrimSpace(reply)
	switch {
	case string(reply) == "OK":
		return nil
	case bytes.HasPrefix(reply, []byte("ERROR")):
		return errRefused
	}
	var ack struct {
		Stream string `json:"stream"`
		Error  *struct {
			Code int `json:"err_code"`
		} `json:"error"`
	}
	switch err := json.Unmarshal(reply, &ack); {
	case err == nil && ack.Error != nil:
		return fmt.Errorf("the service's stream refused the message with JetStream error %d", ack.Error.Code)
	case err == nil && ack.Stream != "":
		return ratchet.ErrQueued
	default:
		return errUnclear
	}
}
