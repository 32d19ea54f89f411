package reconcile

import "slices"

// Membership is a child's place among the children of a parent. A nil one is that of a record with no parent.
type Membership struct {
	// Parent is the parent's ID, or "" for none, and Value what the child shares with it, as JSON.
	Parent string `json:"parent,omitempty"`
	Value  string `json:"value,omitempty"`
	// Left lists the other parents that may still count the child until this claim is committed.
	Left []string `json:"left,omitempty"`
}

// Counts reports whether some parent counts the child.
func (m *Membership) Counts() bool { return m != nil && m.Parent != "" }

// Same reports whether both tell the same parent the same.
func (m *Membership) Same(other *Membership) bool {
	if !m.Counts() || !other.Counts() {
		return m.Counts() == other.Counts()
	}
	return m.Parent == other.Parent && m.Value == other.Value
}

// NextMembership returns what to store for a child. Now is what its newest readable revision says, or nil if it has none.
// Doubted lists further parents that may count it.
func NextMembership(prior, next *State, now *Membership, doubted []string) *Membership {
	var m, old Membership
	if prior.Child != nil {
		old = *prior.Child
	}
	switch {
	case now != nil:
		m.Parent, m.Value = now.Parent, now.Value
	case !next.Deleted:
		m.Parent, m.Value = old.Parent, old.Value
	}
	left := append(slices.Clone(doubted), old.Parent)
	if prior.Interrupted {
		left = append(left, old.Left...)
	}
	slices.Sort(left)
	m.Left = slices.DeleteFunc(slices.Compact(left), func(parent string) bool { return parent == "" || parent == m.Parent })
	if m.Parent == "" && len(m.Left) == 0 {
		return nil
	}
	return &m
}
