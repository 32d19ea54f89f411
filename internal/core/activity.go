package core

import "context"

// Activity is lasting work that an operator should see, such as the audit, a reindex or a database source.
// Its functions read and write NATS, and so need only Attach.
type Activity struct {
	// Kind is a lower-case word that is also the command for its actions. Name tells those of one kind apart.
	Kind, Name string
	Report     func(context.Context) (Report, error)
	Actions    []Action
}

// Report is an activity's state. It holds no personal data.
type Report struct {
	// Summary is one line.
	Summary string
	// Problem, if set, says what needs an operator, and how to cure it.
	Problem string
	// Done and Total are the progress of what is under way. Total is 0 when nothing is.
	Done, Total uint64
	Facts       []Fact
}

// Action is something that an operator can have an activity do.
type Action struct {
	Name, Help string
	// Warning, if set, says what cannot be undone. The operator is asked to confirm it.
	Warning string
	// Do returns a line that says what happened.
	Do func(context.Context) (string, error)
}

// AddActivity makes an activity known to ops.
func (e *Engine) AddActivity(a Activity) {
	e.Declaring()
	e.activities = append(e.activities, a)
}

// Activities returns what was added.
func (e *Engine) Activities() []Activity { return e.activities }
