// Command fraud checks three payments in durable steps, on an embedded NATS server. Kill it at any moment and
// run it again: it goes on where it was. The handler is in fraud.go.
//
//	go run ./examples/fraud
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/service"
)

// They arrive out of order, and one of them twice.
var payments = []Payment{
	{ID: "pay-3", Account: "acct-1", Version: 3, Cents: 4_200},
	{ID: "pay-1", Account: "acct-1", Version: 1, Cents: 1_999},
	{ID: "pay-2", Account: "acct-1", Version: 2, Cents: 95_000},
	{ID: "pay-1", Account: "acct-1", Version: 1, Cents: 1_999},
}

func main() {
	dir := flag.String("dir", filepath.Join(os.TempDir(), fmt.Sprint("ratchet-fraud-", os.Getuid())), "where the state is kept between runs")
	flag.Parse()
	if err := run(*dir); err != nil {
		log.Fatal(err)
	}
}

func run(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	ledger, err := os.OpenFile(filepath.Join(dir, "ledger"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer ledger.Close()
	fmt.Print("Checking made-up payments with a stand-in bank. Kill me at any point (Ctrl-C), and run me again.\n\n")
	bank := startBank(ledger)
	defer bank.Close()
	if err := check(dir, bank); err != nil {
		return err
	}
	entries, err := os.ReadFile(ledger.Name())
	if err != nil {
		return err
	}
	fmt.Printf("\nThe bank's ledger has each entry once:\n%s\nTo start over, remove %s\n", entries, dir)
	return nil
}

func check(dir string, bank *bank) error {
	js, stopNATS, err := service.StartNATS(dir)
	if err != nil {
		return err
	}
	defer stopNATS()
	warnings := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	// The short lease has a killed run's work taken over after two seconds.
	engine, err := ratchet.New(js, ratchet.Config{Name: "example", Logger: warnings, Lease: 2 * time.Second})
	if err != nil {
		return err
	}
	checks := declareChecks(engine, bank)

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return engine.Run(ctx) })
	group.Go(func() error {
		defer stop()
		err := checks.Add(ctx, payments...) // a later run adds only duplicates
		for settled := false; err == nil && !settled; time.Sleep(100 * time.Millisecond) {
			settled, err = bank.has(ctx, payments[0], "approved") // the account's last
		}
		return err
	})
	return group.Wait()
}
