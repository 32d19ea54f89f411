package openfga_test

import (
	"context"
	"log"
	"time"

	"github.com/openfga/go-sdk/client"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/sink/openfga"
)

// What the examples take from the rest of a program.
var (
	engine       *ratchet.Engine
	url, storeID string
	access       *openfga.Store
	b            *ratchet.Builder
)

func ExampleNew() {
	type Document struct {
		Folder  string   `json:"folder"`
		Owner   string   `json:"owner"`
		Viewers []string `json:"viewers"`
		Teams   []string `json:"teams"`
	}
	fga, err := client.NewSdkClient(&client.ClientConfiguration{ApiUrl: url, StoreId: storeID})
	if err != nil {
		log.Fatal(err)
	}
	access := openfga.New(engine, fga, openfga.Config{
		Types: []openfga.Type{{Name: "document", Relations: []string{"parent", "owner", "viewer"}}},
	})
	ratchet.Sync(engine, ratchet.Entity[Document]{
		Name: "document", Prefix: "document.",
		Build: func(_ context.Context, b *ratchet.Builder, d Document) error {
			return access.Put(b,
				openfga.Grant("parent", "folder", d.Folder),
				openfga.Grant("owner", "user", d.Owner),
				openfga.Grant("viewer", "user", d.Viewers...),
				openfga.Grant("viewer", "team#member", d.Teams...))
		},
	})
}

func ExampleTuples_If() {
	type expiry struct {
		End time.Time `json:"end"`
	}
	guests := openfga.Grant("viewer", "user", "ada", "grace").If("not_expired", expiry{time.Date(2031, 3, 1, 0, 0, 0, 0, time.UTC)})
	if err := access.Put(b, guests); err != nil {
		log.Fatal(err)
	}
}
