package voting

import "github.com/ratchet/ratchet"

// privacy is all that a response takes from its poll, so no other change to a
// poll resends its responses. It is stored, under this JSON name.
type privacy struct {
	Anonymous bool `json:"anonymous"`
}

var sharePrivacy = ratchet.Share[Poll, privacy]{
	From:      func(p Poll) privacy { return privacy{p.Anonymous} },
	Malformed: failClosed,
	Revokes:   func(before, after privacy) bool { return after.Anonymous && !before.Anonymous },
}

// failClosed lets a malformed revision hide ballots but never reveal them.
func failClosed(last privacy, value []byte) privacy {
	var flag struct {
		Anonymous *bool `json:"pseudo_anonymity"`
	}
	readsFalse := ratchet.Decode(value, &flag) == nil && flag.Anonymous != nil && !*flag.Anonymous
	return privacy{last.Anonymous || !readsFalse}
}
