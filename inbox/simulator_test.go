package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
)

const day = 24 * time.Hour

var (
	errDeclined = errors.New("declined")
	errBusy     = errors.New("busy")
)

// script is a simulated inbox whose steps write their names, with a "?" if they may have run.
type script struct {
	*inbox.Simulator[order]
	t *testing.T
	d diary
}

func simulate(t *testing.T, cfg config, handle func(s *script, run *inbox.Run) error) *script {
	s := &script{t: t}
	cfg.ID = func(o order) string { return o.ID }
	cfg.Handle = func(_ context.Context, run *inbox.Run, _ order) error { return handle(s, run) }
	s.Simulator = inbox.Simulate(cfg)
	return s
}

func (s *script) do(run *inbox.Run, name string, err error) error {
	return run.Do(name, func() error {
		s.d.write("%s%s", name, map[bool]string{true: "?"}[run.MayHaveRun()])
		return err
	})
}

func (s *script) begin() *script {
	must(s.t, s.Add(order{ID: "o"}))
	return s
}

// expect takes the steps in any order.
func (s *script) expect(state inbox.State, reason string, steps ...string) {
	s.t.Helper()
	got, ran := s.Get("o"), slices.Sorted(slices.Values(s.d.read("")))
	if slices.Sort(steps); got.State != state || !strings.Contains(got.Reason, reason) || !slices.Equal(ran, steps) {
		s.t.Fatalf("it is %+v after %q, want %s (%s) after %q", got, ran, state, reason, steps)
	}
}

func payOrRefund(s *script, run *inbox.Run) error {
	err := s.do(run, "charge", nil)
	var amount int
	if err == nil {
		amount, err = inbox.Wait[int](run, "paid", day)
	}
	if err == nil {
		err = s.do(run, fmt.Sprint("ship ", amount), nil)
	}
	if run.Catch(err) {
		return s.do(run, "refund", nil)
	}
	return err
}

func TestSignals(t *testing.T) {
	t.Run("in time, twice", func(t *testing.T) {
		s := simulate(t, config{}, payOrRefund).begin()
		s.Advance(day - time.Millisecond)
		s.expect(inbox.Awaiting, "", "charge")
		if got := s.Get("o"); !slices.Equal(got.At, []string{"wait for paid"}) || !slices.Equal(got.Steps, []string{"charge"}) {
			t.Errorf("it is %+v", got)
		}
		must(t, errors.Join(s.Signal("o", "paid", 1), s.Signal("o", "paid", 2)))
		s.expect(inbox.Done, "", "charge", "ship 1")
	})
	t.Run("before the event, twice", func(t *testing.T) {
		s := simulate(t, config{}, payOrRefund)
		must(t, errors.Join(s.Signal("o", "paid", 1), s.Signal("o", "paid", 2)))
		s.begin().expect(inbox.Done, "", "charge", "ship 1")
	})
	t.Run("too late", func(t *testing.T) {
		s := simulate(t, config{}, payOrRefund).begin()
		s.Advance(day)
		if err := s.Signal("o", "paid", 1); !errors.Is(err, inbox.ErrEnded) {
			t.Errorf("the signal gives %v", err)
		}
		s.expect(inbox.Done, "", "charge", "refund")
	})
	t.Run("of the wrong type", func(t *testing.T) {
		s := simulate(t, config{}, payOrRefund).begin()
		must(t, s.Signal("o", "paid", "much"))
		s.expect(inbox.Dead, "step wait for paid: what is stored does not fit the type int", "charge")
	})
	t.Run("after a reminder", func(t *testing.T) {
		s := simulate(t, config{}, func(s *script, run *inbox.Run) error {
			for i := 0; ; i++ {
				if _, err := inbox.Wait[bool](run, "paid", day); !run.Catch(err) {
					return err
				}
				if err := s.do(run, fmt.Sprint("remind ", i), nil); err != nil {
					return err
				}
			}
		}).begin()
		s.Advance(2*day + time.Hour)
		must(t, s.Signal("o", "paid", true))
		s.expect(inbox.Done, "", "remind 0", "remind 1")
	})
}

func TestACaughtFailureIsStored(t *testing.T) {
	s := simulate(t, config{}, func(s *script, run *inbox.Run) error {
		err := s.do(run, "charge", ratchet.Permanent(fmt.Errorf("the bank: %w", errDeclined)))
		if !errors.Is(err, errDeclined) || errors.Is(err, errBusy) || !run.Catch(err) {
			return err
		}
		if err := run.Sleep("cool off", day); err != nil {
			return err
		}
		return s.do(run, "apologise: "+err.Error(), nil)
	}).begin()
	if got := s.Get("o"); !slices.Equal(got.Caught, []string{"charge"}) || len(got.Steps) > 0 {
		t.Errorf("it is %+v", got)
	}
	s.Advance(day)
	s.expect(inbox.Done, "", "charge", "apologise: the bank: declined")
}

func TestWhatCatchTakes(t *testing.T) {
	handle := func(f func() error) func(*script, *inbox.Run) error {
		return func(s *script, run *inbox.Run) error {
			if err := run.Do("charge", f); !run.Catch(err) {
				return err
			}
			return s.do(run, "refund", nil)
		}
	}
	simulate(t, config{}, handle(nothing)).begin().expect(inbox.Done, "")
	simulate(t, config{}, handle(func() error { panic("a bug") })).begin().expect(inbox.Dead, "step charge: panic")
	s := simulate(t, config{MaxFailures: 3}, handle(func() error { return errBusy })).begin()
	s.Advance(time.Second)
	s.expect(inbox.Waiting, "step charge: busy")
	s.Advance(time.Second)
	s.expect(inbox.Done, "", "refund")
}

func TestASkippedStepIsReported(t *testing.T) {
	declined := ratchet.Permanent(errDeclined)
	for reason, handle := range map[string]func(*script, *inbox.Run) error{
		"step charge: declined (step refund was skipped: call Catch": func(s *script, run *inbox.Run) error {
			_ = s.do(run, "charge", declined)
			return s.do(run, "refund", nil)
		},
		"(step refund was skipped": func(s *script, run *inbox.Run) error {
			err := s.do(run, "charge", declined)
			_ = s.do(run, "refund", nil)
			run.Catch(err)
			return nil
		},
		"while another ran": func(s *script, run *inbox.Run) error {
			_ = s.do(run, "charge", nil)
			_ = run.Parallel(func(*inbox.Run) error { _ = s.do(run, "on the parent's run", nil); return nil })
			return nil
		},
		"did not come in time (step ship was skipped": func(s *script, run *inbox.Run) error {
			_ = s.do(run, "charge", nil)
			_, _ = inbox.Wait[int](run, "paid", 0)
			return s.do(run, "ship", nil)
		},
	} {
		simulate(t, config{}, handle).begin().expect(inbox.Dead, reason, "charge")
	}
	s := simulate(t, config{}, func(s *script, run *inbox.Run) error {
		if err := run.Sleep("nap", day); !errors.Is(err, inbox.ErrCancelled) {
			return err
		}
		return s.do(run, "undo", nil)
	}).begin()
	must(t, s.Cancel("o"))
	s.expect(inbox.Dead, "cancelled (step undo was skipped: call Catch")
}

func TestCancels(t *testing.T) {
	t.Run("in a wait", func(t *testing.T) {
		s := simulate(t, config{}, payOrRefund).begin()
		must(t, errors.Join(s.Cancel("o"), s.Cancel("o")))
		s.expect(inbox.Cancelled, "", "charge", "refund")
	})
	t.Run("uncaught, between retries", func(t *testing.T) {
		s := simulate(t, config{}, func(s *script, run *inbox.Run) error { return s.do(run, "charge", errBusy) }).begin()
		must(t, s.Cancel("o"))
		s.expect(inbox.Cancelled, "", "charge")
	})
	t.Run("during a refund", func(t *testing.T) {
		bank := errBusy
		s := simulate(t, config{}, func(s *script, run *inbox.Run) error {
			if err := s.do(run, "ship", ratchet.Permanent(errDeclined)); !run.Catch(err) {
				return err
			}
			return s.do(run, "refund", bank)
		}).begin()
		bank = nil
		must(t, s.Cancel("o"))
		s.expect(inbox.Done, "", "ship", "refund", "refund?")
	})
	t.Run("with a sleep in the undoing", func(t *testing.T) {
		s := simulate(t, config{}, func(s *script, run *inbox.Run) error {
			if err := run.Sleep("nap", day); !run.Catch(err) {
				return err
			}
			return errors.Join(run.Sleep("grace", time.Hour), s.do(run, "undo", nil), run.SetResult("undone"))
		}).begin()
		must(t, s.Cancel("o"))
		s.expect(inbox.Sleeping, "")
		s.Advance(time.Hour)
		if s.expect(inbox.Cancelled, "", "undo"); string(s.Get("o").Result) != `"undone"` {
			t.Errorf("it is %+v", s.Get("o"))
		}
	})
	t.Run("behind a key", func(t *testing.T) {
		s := simulate(t, config{Order: byCustomer}, payOrRefund)
		must(t, s.Add(order{ID: "o", Customer: "c", Version: 2}, order{ID: "first", Customer: "c", Version: 1}))
		s.expect(inbox.Queued, "", "charge")
		must(t, s.Cancel("o"))
		s.expect(inbox.Cancelled, "", "charge")
	})
}

func TestParallelSteps(t *testing.T) {
	reserve := func(errs map[string]error) func(*script, *inbox.Run) error {
		return func(s *script, run *inbox.Run) error {
			err := inbox.Each(run, []string{"a", "b", "c"}, func(run *inbox.Run, name string) error {
				if errs[name] == context.DeadlineExceeded { //nolint:errorlint // the table's own value
					return run.Sleep(name, time.Hour)
				}
				return s.do(run, name, errs[name])
			})
			if run.Catch(err) {
				return errors.Join(run.Sleep("cool off", day), s.do(run, "release", nil))
			} else if err != nil {
				return err
			}
			return s.do(run, "ship", nil)
		}
	}
	t.Run("only the one that failed is repeated", func(t *testing.T) {
		errs := map[string]error{"b": errBusy, "c": context.DeadlineExceeded}
		s := simulate(t, config{}, reserve(errs)).begin()
		s.expect(inbox.Waiting, "step b: busy", "a", "b")
		errs["b"] = nil
		s.Advance(time.Minute)
		s.expect(inbox.Sleeping, "", "a", "b", "b?")
		s.Advance(time.Hour)
		s.expect(inbox.Done, "", "a", "b", "b?", "ship")
	})
	t.Run("a caught failure ends the others for good", func(t *testing.T) {
		errs := map[string]error{"a": ratchet.Permanent(errDeclined), "b": errBusy, "c": context.DeadlineExceeded}
		s := simulate(t, config{}, reserve(errs)).begin()
		clear(errs)
		s.Advance(day)
		s.expect(inbox.Done, "", "a", "b", "release")
	})
	t.Run("a failure waits for a branch's own refund", func(t *testing.T) {
		bank := errBusy
		s := simulate(t, config{}, func(s *script, run *inbox.Run) error {
			return run.Parallel(func(run *inbox.Run) error { return run.Sleep("nap", day) }, func(run *inbox.Run) error {
				if err := run.Sleep("other nap", day); !run.Catch(err) {
					return err
				}
				return s.do(run, "refund", bank)
			})
		}).begin()
		must(t, s.Cancel("o"))
		s.expect(inbox.Waiting, "step refund: busy", "refund")
		bank = nil
		s.Advance(time.Second)
		s.expect(inbox.Cancelled, "", "refund", "refund?")
	})
}

func TestSimulatedCrashes(t *testing.T) {
	s := simulate(t, config{}, payOrRefund)
	s.CrashIn("charge")
	s.CrashAfter("wait for paid")
	s.begin().expect(inbox.Awaiting, "", "charge", "charge?")
	must(t, s.Signal("o", "paid", 1))
	s.expect(inbox.Done, "", "charge", "charge?", "ship 1?")
}
