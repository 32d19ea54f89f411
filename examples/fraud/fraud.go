package main

import (
	"context"
	"fmt"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
)

// Payment is the event.
type Payment struct {
	ID      string `json:"id"`
	Account string `json:"account"`
	Version int64  `json:"version"`
	Cents   int64  `json:"cents"`
}

const riskLimit = 70

// declareChecks holds a risky payment, gives its owner time to confirm it, and then settles it.
func declareChecks(engine *ratchet.Engine, bank *bank) *inbox.Inbox[Payment] {
	return inbox.New(engine, inbox.Config[Payment]{
		Name:    "fraud",
		ID:      func(p Payment) string { return p.ID },
		Order:   func(p Payment) (string, int64) { return p.Account, p.Version },
		Timeout: 10 * time.Second,
		Rate:    50,
		Handle: func(ctx context.Context, run *inbox.Run, p Payment) error {
			risk, err := inbox.Step(run, "score", func() (int, error) { return bank.score(ctx, p) })
			if err != nil {
				return err
			}
			verdict := "approved"
			if risk > riskLimit {
				if verdict, err = review(ctx, run, bank, p); err != nil {
					return err
				}
			}
			return run.Do("settle", func() error { return bookOnce(ctx, run, bank, p, verdict) })
		},
	})
}

func review(ctx context.Context, run *inbox.Run, bank *bank, p Payment) (verdict string, _ error) {
	if err := run.Do("hold", func() error { return bookOnce(ctx, run, bank, p, "held") }); err != nil {
		return "", err
	}
	if err := run.Sleep("time to confirm", 3*time.Second); err != nil {
		return "", err
	}
	return inbox.Step(run, "ask", func() (string, error) { return bank.ownersAnswer(ctx, p) })
}

// bookOnce looks before it repeats a booking, since the bank would make it twice.
func bookOnce(ctx context.Context, run *inbox.Run, bank *bank, p Payment, entry string) error {
	if run.MayHaveRun() {
		booked, err := bank.has(ctx, p, entry)
		if booked {
			fmt.Printf("%s: already %s before the interruption, so not again\n", p.ID, entry)
		}
		if booked || err != nil {
			return err
		}
	}
	return bank.book(ctx, p, entry)
}
