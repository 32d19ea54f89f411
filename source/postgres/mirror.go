package postgres

import (
	"slices"
	"time"
)

// mirror is a table in a session.
type mirror struct {
	table
	*tableProgress
	shape shape
	// distrusts counts the reasons for a new copy, so that one that comes while a copy is beginning is not lost.
	distrusts int
	// truncations tells whether a query's rows were truncated before they could be applied.
	truncations int
	// rowBytes is the mean size of a row in the last chunk, and wantedBytes about the size of Wanted.
	rowBytes, wantedBytes int
	// readProblem says why the last query failed.
	readProblem string
	// idleReads counts the queries in a row that brought nothing, and nextRead paces them.
	idleReads int
	nextRead  time.Time
}

// adopt takes what a survey found.
func (m *mirror) adopt(sh shape, rowsDigest string) {
	m.shape = sh
	m.Problem = sh.problem
	if m.Shape != rowsDigest {
		m.Shape = rowsDigest
		m.distrust()
	}
	if sh.problem != "" {
		return
	}
	m.Problem = m.readProblem
	if key := sh.keyDigest(); m.Key != key {
		m.Key = key
		m.restart()
	}
	m.Estimate = 0
	for _, r := range sh.tree {
		m.Estimate += uint64(r.Rows)
	}
}

func (m *mirror) fit() bool { return m.shape.problem == "" }

// distrust asks for a new copy. One that is under way ends first, so that no table is begun again for ever.
func (m *mirror) distrust() {
	m.Stale = true
	m.distrusts++
}

// restart asks for a new copy in place of one that is under way.
func (m *mirror) restart() {
	m.distrust()
	m.Phase, m.Wanted, m.wantedBytes = settled, nil, 0
}

// trusts reports whether a stored row is sure to be the version before the stream's next change to it.
func (m *mirror) trusts(key string, r row) bool {
	_, isWanted := m.Wanted[key]
	return !isWanted && !m.Stale && !r.behind && !r.before(m.Floor)
}

// want has a row read from the table. Past maxBytes of such keys, the whole table is copied instead.
func (m *mirror) want(c *change, maxBytes int) {
	if m.Wanted == nil {
		m.Wanted = map[string]wanted{}
	}
	w := wanted{PrimaryKey: c.primaryKey, XID: c.xid}
	if _, ok := m.Wanted[c.key]; !ok {
		if m.wantedBytes+w.size(c.key) > maxBytes {
			m.distrust()
			return
		}
		m.wantedBytes += w.size(c.key)
	}
	m.Wanted[c.key] = w
}

func (m *mirror) unwant(key string) {
	if w, ok := m.Wanted[key]; ok {
		m.wantedBytes -= w.size(key)
		delete(m.Wanted, key)
	}
}

// size is the most that it takes as JSON, where an escape has six bytes.
func (w wanted) size(key string) int {
	size := len(key) + 48
	for _, text := range w.PrimaryKey {
		size += 6*len(text) + 3
	}
	return size
}

// follows reports whether the stream's tuples of the table have the key that its rows are stored by, and
// every column that is to be left out. They do not around a migration.
func (m *mirror) follows(columns []column, identity []string, full bool) bool {
	for _, name := range slices.Concat(m.shape.key, m.without) {
		if !slices.ContainsFunc(columns, func(c column) bool { return c.Name == name }) {
			return false
		}
	}
	return full || slices.Equal(slices.Sorted(slices.Values(identity)), slices.Sorted(slices.Values(m.shape.key)))
}
