package inbox

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ratchet/ratchet/internal/retry"
)

const maxStepName = 200

var (
	// errSuspended ends a call that has not failed: the event sleeps, awaits a signal, or goes on in another call.
	errSuspended = errors.New("the event is suspended and will go on later")
	errOverlap   = retry.Permanent(errors.New("a step was started while another ran: use Parallel, and in each branch its own Run"))
	errLate      = errors.New("the step was started after its handler had returned")
)

// Run is one call of a handler, or one branch of [Run.Parallel]. Its steps run one after the other,
// and it must not outlive the call.
type Run struct {
	call *call
	// busy says that a step has been entered. The call's mutex guards it.
	busy bool
	// executing says that a step's function runs, and repeated that it may have run before.
	executing, repeated bool
	// crashed says that the next unfinished step may have run in an instance that died.
	crashed bool
	shelter shelter
	halt    halt
}

// shelter is how far a cancel is kept from a run that is dealing with an error.
type shelter int

const (
	exposed shelter = iota
	// sheltered lets it reach only a Sleep or a Wait, so that it cannot cut a refund short.
	sheltered
	// immune is for a run that has caught the cancel itself.
	immune
)

// halt is why a run takes no further step.
type halt struct {
	kind haltKind
	err  error
	// step is where it stopped, and skipped the first step that was asked for afterwards.
	step, skipped string
	// ends is what Catch has to store, so that later calls stop at the same steps.
	ends []stepEnd
	// undoing says that it must go on although another branch has failed.
	undoing bool
}

// haltKind is ordered: of several branches, the highest decides.
type haltKind int

const (
	paused    haltKind = iota + 1 // by a Sleep or a Wait
	failing                       // and will be tried again
	abandoned                     // since another branch's failure was caught
	failed                        // for good, in a way that Catch takes
	broken                        // by a panic or a mistake
	stopped                       // to go on in another call
)

// stop halts the run at a step whose end is not stored, and returns err.
func (r *Run) stop(kind haltKind, step string, err error) error {
	r.halt = halt{kind: kind, err: err, step: step, undoing: kind <= failing && r.shelter != exposed}
	r.halt.ends = []stepEnd{{step, failureOf(kind, err)}}
	return err
}

// step calls f, unless the step must not run or its failure is stored.
func (r *Run) step(name string, f func() error) error {
	if err := r.enter(name); err != nil {
		return err
	}
	defer r.leave()
	if err := r.pass(name); err != nil {
		return err
	}
	if stored, known := r.stored(failureMark + name); known {
		return r.failAgain(name, stored)
	}
	return f()
}

func (r *Run) enter(name string) error {
	c := r.call
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.returned:
		c.host.skipped(name)
		return errLate
	case r.busy:
		c.mistake = errOverlap
	case r.halt.err != nil:
		if r.halt.skipped == "" && r.halt.kind != paused {
			r.halt.skipped = name
		}
		return r.halt.err
	}
	if c.mistake != nil {
		return c.mistake
	}
	r.busy = true
	c.active++
	c.left.Add(1)
	return nil
}

func (r *Run) leave() {
	c := r.call
	c.mu.Lock()
	defer c.mu.Unlock()
	r.busy = false
	c.active--
	c.left.Done()
}

// pass takes a step's name for this call.
func (r *Run) pass(name string) error {
	c := r.call
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Contains(c.passed, name) || !validName(name, maxStepName) {
		return r.stop(broken, "", retry.Permanent(fmt.Errorf("the step name %.50q must be used once, and be 1 to %d bytes of text", name, maxStepName)))
	}
	c.passed = append(c.passed, name)
	return nil
}

func validName(name string, limit int) bool {
	return name != "" && len(name) <= limit && utf8.ValidString(name) && !strings.HasPrefix(name, mark)
}

func (r *Run) stored(name string) ([]byte, bool) {
	r.call.mu.Lock()
	defer r.call.mu.Unlock()
	return r.call.record.result(name)
}

// proceed halts the run if it should start nothing new. A cancel reaches it up to the given shelter.
func (r *Run) proceed(step string, reach shelter) error {
	c := r.call
	cancelled := r.shelter <= reach && c.cancelled()
	c.mu.Lock()
	restart := c.restart
	c.mu.Unlock()
	switch {
	case restart, c.host.leaving():
		return r.stop(stopped, step, errSuspended)
	case c.ctx.Err() != nil:
		return r.stop(failing, step, c.ctx.Err())
	case cancelled:
		return r.stop(failed, step, ErrCancelled)
	}
	return nil
}

// once returns the step's stored result. If there is none, it runs f and stores what encode returns.
func (r *Run) once(name string, f func() error, encode func() ([]byte, error)) ([]byte, error) {
	result, finished := r.stored(name)
	if finished {
		return result, nil
	}
	if err := r.proceed(name, exposed); err != nil {
		return nil, err
	}
	if kind, err := r.execute(name, f); err != nil {
		return nil, r.stop(kind, name, err)
	}
	if err := contain(func() (err error) {
		result, err = encode()
		return err
	}); err != nil {
		return nil, r.stop(broken, name, retry.Permanent(fmt.Errorf("its result: %w", err)))
	}
	return result, r.store(name, name, result)
}

func (r *Run) execute(name string, f func() error) (haltKind, error) {
	c, exposure := r.call, 0
	if r.shelter == exposed {
		exposure = 1
	}
	c.mu.Lock()
	begun := slices.Contains(c.record.Begun, name)
	if !begun && c.record.size()+(step{Name: name}).size() > c.room {
		c.mu.Unlock()
		return broken, c.tooLarge()
	} else if !begun {
		c.record.Begun = append(c.record.Begun, name)
	}
	r.executing, r.repeated = true, begun || r.crashed
	r.passCrash()
	c.exposed += exposure
	c.mu.Unlock()

	panicked := true
	err := contain(func() error {
		err := f()
		panicked = false
		return err
	})

	c.mu.Lock()
	defer c.mu.Unlock()
	r.executing = false
	c.exposed -= exposure
	if hadNoEffect(err) {
		c.record.settle(name)
	}
	_, putOff := errors.AsType[later](err)
	switch {
	case panicked:
		return broken, err
	case err != nil && c.restart && c.ctx.Err() != nil:
		return stopped, errSuspended
	case retry.IsPermanent(err), c.lastChance() && !putOff:
		return failed, err
	}
	return failing, err
}

// passCrash notes that the run is past the step at which an instance may have died. Hold the call's mutex.
func (r *Run) passCrash() {
	r.crashed = false
	if r == &r.call.root {
		r.call.record.Crashed = false
	}
}

func contain(f func() error) (err error) {
	defer retry.Recover(&err)
	return f()
}

// store adds to the record what a step has come to, and returns once that is durable.
func (r *Run) store(name, under string, result []byte) error {
	c, s := r.call, step{under, result}
	c.mu.Lock()
	fits := c.record.size()+s.size() <= c.room
	if fits {
		c.record.settle(name)
		c.record.Steps, c.record.Failures = append(c.record.Steps, s), 0
		r.passCrash()
	}
	c.mu.Unlock()
	switch {
	case !fits:
		return r.stop(broken, name, c.tooLarge())
	case !c.host.keep(s):
		return r.stop(stopped, name, errSuspended)
	}
	return nil
}

func (a *attempt) tooLarge() error {
	return retry.Permanent(fmt.Errorf("the event and the results of its steps are over the limit of %d bytes", a.room))
}

// pause suspends the run until due, and adds what it waits for to one of the record's lists.
func (r *Run) pause(step string, due time.Time, list *[]string, what string) error {
	if err := r.proceed(step, sheltered); err != nil {
		return err
	}
	r.call.mu.Lock()
	defer r.call.mu.Unlock()
	r.call.record.wakeBy(due)
	*list = append(*list, what)
	return r.stop(paused, step, errSuspended)
}

// waited ends the shelter of a run that caught a failure and has gone on to wait for something.
func (r *Run) waited() {
	if r.shelter == sheltered {
		r.shelter = exposed
	}
}
