package inbox

import "time"

// runnerRest is how long a goroutine waits for another try.
const runnerRest = 100 * time.Millisecond

// runners hands work to a goroutine that has finished its last. A new one would spend longer on growing its stack
// than a quick handler takes.
type runners chan func()

func (r runners) run(work func()) {
	select {
	case r <- work:
	default:
		go r.serve(work)
	}
}

func (r runners) serve(work func()) {
	for rest := time.NewTimer(runnerRest); ; {
		work()
		rest.Reset(runnerRest)
		select {
		case work = <-r:
		case <-rest.C:
			return
		}
	}
}
