package lfx

import "github.com/ratchet/ratchet"

// Access is an object's tuples. Empty values are left out.
type Access struct {
	// The objects that this one inherits access from.
	Project, Committee, Vote string
	// Owner is a username. One that fga-sync cannot store is left out, with a warning.
	Owner string
	// Keep names the relations that someone else writes, and that an update leaves alone.
	Keep []string
}

type accessMessage[D any] struct {
	Type      string `json:"object_type"`
	Operation string `json:"operation"`
	Data      D      `json:"data"`
}

type accessUpdate struct {
	UID        string `json:"uid"`
	Public     bool   `json:"public"`
	References struct {
		Project   []string `json:"project,omitempty"`
		Committee []string `json:"committee,omitempty"`
		Vote      []string `json:"vote,omitempty"`
	} `json:"references"`
	Relations *relations `json:"relations,omitempty"`
	Exclude   []string   `json:"exclude_relations,omitempty"`
}

type relations struct {
	Owner [1]string `json:"owner"`
}

type accessDelete struct {
	UID string `json:"uid"`
}

// Grant replaces the access tuples of b's record.
func (p *Platform) Grant(b *ratchet.Builder, t Type, access Access) error {
	if !validUsername(access.Owner) {
		b.Warn("sending no owner for a username that fga-sync cannot store", "field", "username")
		access.Owner = ""
	}
	return send(b, p.access, "lfx.fga-sync.update_access", newAccessUpdate(t, b.ID(), access))
}

func (p *Platform) revoke(b *ratchet.Builder, t Type) error {
	return send(b, p.access, "lfx.fga-sync.delete_access", &accessMessage[accessDelete]{t.Name, "delete_access", accessDelete{b.ID()}})
}

func newAccessUpdate(t Type, id string, access Access) *accessMessage[accessUpdate] {
	m := &accessMessage[accessUpdate]{t.Name, "update_access", accessUpdate{UID: id, Exclude: access.Keep}}
	refs := &m.Data.References
	refs.Project, refs.Committee, refs.Vote = listOf(access.Project), listOf(access.Committee), listOf(access.Vote)
	if access.Owner != "" {
		m.Data.Relations = &relations{[1]string{access.Owner}}
	}
	return m
}

func listOf(id string) []string {
	if id == "" {
		return nil
	}
	return []string{id}
}
