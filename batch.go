package ratchet

// Change is one record's newest state, for a batch sink.
type Change struct {
	// Type is the entity's name, and ID the record's.
	Type, ID string
	// Version rises with every send of the record. It is above 0 and below 2^63.
	Version uint64
	// Removed says to take the record out of the store.
	Removed bool
	// Messages are what Build sent to this sink or, for a removal, what Remove did, which may be nothing.
	Messages []Message
}
