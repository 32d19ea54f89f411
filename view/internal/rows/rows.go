// Package rows turns what a database's query found into the answers of a storage.Store.
package rows

import "github.com/ratchet/ratchet/view/storage"

// InOrder returns one record for each ID, as Load must.
func InOrder(ids []string, found []storage.Record) []storage.Record {
	records := make([]storage.Record, len(ids))
	position := make(map[string]int, len(ids))
	for i, id := range ids {
		records[i].ID, position[id] = id, i
	}
	for _, record := range found {
		if i, ok := position[record.ID]; ok { // a collation that ignores case also finds other IDs
			records[i] = record
		}
	}
	return records
}

// Next returns the cursor after a page that is ordered by ID.
func Next(page []storage.Record, limit int) string {
	if len(page) < limit {
		return ""
	}
	return page[len(page)-1].ID
}
