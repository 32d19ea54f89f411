package core

// Handle is embedded in ratchet.Engine, so that the library's other packages can reach the runtime and users cannot.
type Handle struct{ engine *Engine }

// Handle returns the handle of e.
func (e *Engine) Handle() Handle { return Handle{e} }

func (h Handle) runtime() *Engine { return h.engine }

// Of returns the runtime of a *ratchet.Engine.
func Of(engine interface{ runtime() *Engine }) *Engine { return engine.runtime() }
