package store

import "sync/atomic"

// generation is a stretch in which a stream's sequences only rise.
type generation struct {
	number uint64
	// highest is the highest sequence that was acknowledged to this process.
	highest atomic.Uint64
}

// Generation changes when the stream is found to have lost messages that it had acknowledged.
// Whoever keeps a sequence keeps the generation with it, and drops both when that changes.
func (s *Stream) Generation() uint64 { return s.generation.Load().number }

// StartOver begins a new generation, and returns it.
func (s *Stream) StartOver() uint64 {
	for {
		current := s.generation.Load()
		if s.endGeneration(current) {
			return current.number + 1
		}
	}
}

func (s *Stream) endGeneration(g *generation) bool {
	return s.generation.CompareAndSwap(g, &generation{number: g.number + 1})
}

// acknowledged takes the sequences of writes that were sent when g had reached before.
func (s *Stream) acknowledged(g *generation, before uint64, seqs []uint64) {
	var last uint64
	for _, seq := range seqs {
		if seq != 0 && seq <= before {
			s.endGeneration(g)
			return
		}
		last = max(last, seq)
	}
	for highest := g.highest.Load(); highest < last && !g.highest.CompareAndSwap(highest, last); {
		highest = g.highest.Load()
	}
}
