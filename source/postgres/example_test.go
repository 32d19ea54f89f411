package postgres_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/source/postgres"
)

// What the examples take from the rest of a program.
var (
	engine *ratchet.Engine
	mailer *ratchet.Sink
	db     *postgres.Source
	pool   *pgxpool.Pool
)

func ExampleNew() {
	type User struct {
		ID          int64
		DisplayName string
	}
	db := postgres.New(engine, "postgres://mirror@localhost/app")
	ratchet.Sync(engine, ratchet.Entity[User]{
		Name: "user", Prefix: db.Table("users", postgres.Without("password_hash")),
		Build: func(_ context.Context, b *ratchet.Builder, u User) error {
			b.Send(mailer, ratchet.Message{Subject: "contact.put." + b.ID(), Data: []byte(u.DisplayName)})
			return nil
		},
		Remove: func(b *ratchet.Builder) error {
			b.Send(mailer, ratchet.Message{Subject: "contact.delete." + b.ID()})
			return nil
		},
	})
}

func ExampleID() {
	var noSeller *int64
	fmt.Printf("%q %q %q %q\n", postgres.ID(42), postgres.ID("ann@example.com"), postgres.ID("eu", 7), postgres.ID(noSeller))
	// Output: "42" "ann=40example=2ecom" "eu.7" ""
}

func ExampleSource_Mark() {
	ctx := context.Background()
	mark := db.Mark()
	err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "UPDATE users SET display_name = $1 WHERE id = $2", "Ada", 42); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, mark.SQL())
		return err
	})
	if err == nil {
		err = mark.Await(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
}
