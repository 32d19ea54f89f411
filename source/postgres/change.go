package postgres

import "slices"

// change is a row on its way to the bucket: from the stream, or read from its table.
//
// The bucket only moves forward because of three rules. A change from the stream replaces what has a lower
// position. What a query read is held until the stream reaches a watermark written after the query, and takes
// that position: so no change that the query saw is still to come. And it yields to a change that the query
// did not see, which the stored transaction ID tells exactly.
type change struct {
	row
	table *mirror
	key   string

	// unchanged names the large (TOAST) columns that an update left out, and primaryKey can find them again.
	unchanged  []string
	primaryKey []string
	// moved is set when an update changed the key, so what is stored under the new key is no earlier version.
	moved bool

	// seen is the snapshot of the query that read the row.
	seen *snapshot
	// likelyNew spares the key a read.
	likelyNew bool
}

// outcome is what a key's changes come to.
type outcome struct {
	row
	changed bool
	// wanted is the last change that the row lacks, which only its table can supply.
	wanted *change
}

// fold applies one key's changes, in order, to what is stored.
func fold(stored row, changes []*change, limit int) outcome {
	o := outcome{row: stored}
	for _, c := range changes {
		switch {
		case !o.before(c.position):
			if o.behind && c.seen == nil && c.kind != deleted {
				o.wanted = c
			}
		case c.seen != nil && o.Epoch == c.Epoch && !c.seen.sees(o.xid):
			// The stream has brought a newer row than the query read.
		case len(c.unchanged) == 0:
			o = outcome{row: c.row, changed: true}
		default:
			kept, ok := o.pick(c.unchanged)
			if !ok || o.wanted != nil || c.moved || !c.table.trusts(c.key, o.row) {
				o.wanted = c
				continue
			}
			o = outcome{row: c.row, changed: true}
			if c.kind == whole {
				o.columns = slices.Concat(c.columns, kept)
				o.row = o.fit(limit)
			}
		}
	}
	return o
}

// snapshot is what a query could see. Its transaction IDs have 64 bits.
type snapshot struct {
	xmin, xmax uint64
	running    []uint64
}

// sees reports whether the snapshot includes a transaction that has committed.
func (s *snapshot) sees(xid uint64) bool { return xid < s.xmax && !slices.Contains(s.running, xid) }

// widen returns the 64-bit transaction ID that ends in xid and is closest to near.
func widen(xid uint32, near uint64) uint64 {
	return uint64(int64(near) + int64(int32(xid-uint32(near))))
}
