package opensearch

// step is what a family needs next.
type step int

const (
	rest step = iota
	create
	// awaitRollout waits for every instance to declare the same, since any other would leave the next index behind.
	awaitRollout
	fill
	abandon
	// promoteAtOnce is for when readers have nothing better than an empty index.
	promoteAtOnce
	restoreAlias
	retireUnaliased
)

// situation is what one instance knows.
type situation struct {
	layout
	// liveFits and nextFits say that those indexes have the definition that this instance declares.
	liveFits, nextFits bool
	// agreed says that every live instance declares it.
	agreed bool
	// accident says that an empty index has taken the alias's name.
	accident bool
}

func (s situation) step() step {
	unserved := !s.live.exists() && (len(s.foreign) == 0 || s.accident)
	switch {
	case unserved && len(s.unaliased) > 0 && !s.accident:
		return restoreAlias
	case unserved && s.next.exists():
		return promoteAtOnce
	case unserved:
		return create
	case s.live.exists() && len(s.unaliased) > 0:
		return retireUnaliased
	case s.next.exists() && (s.liveFits || !s.nextFits || !s.agreed):
		return abandon
	case s.liveFits:
		return rest
	case s.next.exists():
		return fill
	case s.agreed:
		return create
	}
	return awaitRollout
}

// targets returns the indexes that the instance writes to. While readers use a foreign index, the next one comes first.
func (s situation) targets() (first, second member) {
	if s.liveFits || !s.nextFits {
		return s.live, member{}
	}
	if s.live.exists() {
		return s.live, s.next
	}
	return s.next, member{}
}
