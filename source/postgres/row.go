package postgres

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"

	"github.com/ratchet/ratchet/internal/flat"
	"github.com/ratchet/ratchet/internal/store"
)

// position orders everything that is written to one key.
type position struct {
	// Epoch rises with each new slot, whose LSNs may have nothing to do with the last one's.
	Epoch uint64 `json:"epoch"`
	// LSN is that of the transaction's commit, and Change counts within the transaction.
	LSN    uint64 `json:"lsn"`
	Change uint64 `json:"change"`
}

func (p position) before(q position) bool {
	return cmp.Or(cmp.Compare(p.Epoch, q.Epoch), cmp.Compare(p.LSN, q.LSN), cmp.Compare(p.Change, q.Change)) < 0
}

// rowKind says what a key holds. Its values are stored.
type rowKind uint64

const (
	// absent is also a value that no source wrote. Its position is zero.
	absent rowKind = iota
	whole
	deleted
	tooLarge
)

// row is what a key holds, or should.
type row struct {
	position
	kind rowKind
	// xid is the transaction that made the change, or 0 for a row that was read from its table.
	xid uint64
	// behind marks a row that was read from its table, and lacks a change that the stream has passed.
	behind bool
	// columns is the members of a JSON object, each after a comma.
	columns []byte
}

const (
	rowFormat      = 1
	tooLargeReason = "the row is larger than a NATS message may be: leave out its large columns, or raise max_payload"
)

func (r row) encode() []byte {
	var behind uint64
	if r.behind {
		behind = 1
	}
	const roomForPosition = 96
	value := append(make([]byte, 0, roomForPosition+len(r.columns)), flat.RowStart...)
	for _, n := range [...]uint64{rowFormat, r.Epoch, r.LSN, r.Change, r.xid, uint64(r.kind), behind} {
		value = append(strconv.AppendUint(value, n, 16), '.')
	}
	value[len(value)-1] = '"'
	value = append(append(value, r.columns...), '}')
	if r.kind == tooLarge {
		value = append(value, " "+tooLargeReason...)
	}
	return value
}

func decodeRow(entry store.Entry) row {
	rest, ok := bytes.CutPrefix(entry.Data, []byte(flat.RowStart))
	stamp, rest, _ := bytes.Cut(rest, []byte(`"`))
	if !ok {
		return row{}
	}
	var n [7]uint64
	words := strings.Split(string(stamp), ".")
	for i := range min(len(n), len(words)) {
		n[i], _ = strconv.ParseUint(words[i], 16, 64) // a damaged position counts as old
	}
	r := row{position: position{n[1], n[2], n[3]}, xid: n[4], kind: rowKind(n[5]), behind: n[6] != 0}
	if r.kind == whole {
		r.columns = bytes.TrimSuffix(rest, []byte("}"))
	}
	return r
}

// fit returns the row, or what stands for it if its columns take more than limit bytes.
func (r row) fit(limit int) row {
	if len(r.columns) > limit {
		r.kind, r.columns = tooLarge, nil
	}
	return r
}

// pick returns the named columns in the form of row.columns, and reports whether the row has them all.
func (r row) pick(names []string) ([]byte, bool) {
	var picked []byte
	found := 0
	object := slices.Concat([]byte("{"), bytes.TrimPrefix(r.columns, []byte(",")), []byte("}"))
	err := jx.DecodeBytes(object).Obj(func(d *jx.Decoder, name string) error {
		value, err := d.Raw()
		if slices.Contains(names, name) {
			picked = append(append(picked, label(name)...), value...)
			found++
		}
		return err
	})
	return picked, err == nil && found == len(names)
}
