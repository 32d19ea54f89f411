package entity

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/ratchet/ratchet/internal/retry"
)

func TestOneChildTooManyIsRefused(t *testing.T) {
	found := newBrood(&Kind{Name: "review", Child: &Child{Decode: func([]byte) (any, error) { return 1, nil }}})
	add := func(n int, share []byte) error { return found.add(strconv.Itoa(n), strconv.Itoa(n), share) }
	for n := range maxChildren {
		if err := add(n, []byte("1")); err != nil {
			t.Fatalf("child %d: %v", n, err)
		}
	}
	if err := errors.Join(add(0, []byte("2")), add(1, nil), add(-1, []byte("1"))); err != nil {
		t.Fatalf("a child that has changed or left still counts: %v", err)
	}
	if add(-2, []byte("1")) == nil || !retry.IsPermanent(found.err) || !strings.Contains(found.err.Error(), "more than 200000 children of type review") {
		t.Errorf("got %v", found.err)
	}
}
