// Command shop keeps a marketplace's products searchable in OpenSearch, and who may edit them in OpenFGA,
// from its tables in PostgreSQL. docs/shop.md sets it up.
package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/openfga/go-sdk/client"
	osclient "github.com/opensearch-project/opensearch-go/v4"
	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/service"
	"github.com/ratchet/ratchet/sink/openfga"
	"github.com/ratchet/ratchet/sink/opensearch"
	"github.com/ratchet/ratchet/source/postgres"
)

var settings struct {
	Database string `env:"DATABASE_URL" envDefault:"postgres://localhost/shop" help:"The shop's database."`
	Search   string `env:"OPENSEARCH_URL" envDefault:"http://localhost:9200" help:"OpenSearch's address."`
	Alias    string `env:"OPENSEARCH_ALIAS" envDefault:"products" help:"What readers search."`
	FGA      string `env:"FGA_API_URL" envDefault:"http://localhost:8080" help:"OpenFGA's address."`
	FGAStore string `env:"FGA_STORE_ID" help:"A store that has model.json."`
}

var program = service.Program{
	Config: ratchet.Config{Name: "shop", Bucket: "shop"}, Settings: &settings, Declare: declare,
	Defaults: map[string]string{"PORT": "8090"}, // OpenFGA has 8080
}

func main() { service.Main(program) }

// The rows, with the columns that matter here.
type (
	seller   struct{ Name, Owner string }
	category struct{ Name, Parent string }
	product  struct {
		Name, Price, Category string
		SellerID              *int64
		Editors               []string
	}
	review struct {
		ID        int64     `json:"id"`
		ProductID int64     `json:"product_id"`
		Stars     int       `json:"stars"`
		Text      string    `json:"text"`
		Written   time.Time `json:"written"`
	}
)

type document struct {
	Name     string   `json:"name"`
	Price    string   `json:"price"`
	Seller   string   `json:"seller,omitempty"`
	Category []string `json:"category,omitempty"`
	Reviews  int      `json:"reviews"`
	Average  float64  `json:"average,omitempty"`
	Latest   []review `json:"latest,omitempty"`
}

const mappings = `{"dynamic": false, "properties": {
	"name": {"type": "text"}, "price": {"type": "scaled_float", "scaling_factor": 100}, "seller": {"type": "text"},
	"category": {"type": "keyword"}, "reviews": {"type": "integer"}, "average": {"type": "float"}}}`

func declare(_ context.Context, app *service.App) error {
	search, searchErr := opensearchapi.NewClient(opensearchapi.Config{Client: osclient.Config{Addresses: []string{settings.Search}}})
	fga, fgaErr := client.NewSdkClient(&client.ClientConfiguration{ApiUrl: settings.FGA, StoreId: settings.FGAStore})
	if err := errors.Join(searchErr, fgaErr); err != nil {
		return err
	}
	e := app.Engine
	db := postgres.New(e, settings.Database)
	index := opensearch.New(e, search, opensearch.Config{Alias: settings.Alias, Mappings: mappings})
	access := openfga.New(e, fga, openfga.Config{Types: []openfga.Type{{Name: "product", Relations: []string{"editor"}}}})

	sellers := ratchet.SyncParent(e,
		ratchet.Entity[seller]{Name: "seller", Prefix: db.Table("sellers", postgres.Without("password_hash"))},
		ratchet.ShareAll[seller]())
	categories := ratchet.SyncParent(e,
		ratchet.Entity[category]{Name: "category", Prefix: db.Table("categories")},
		ratchet.ShareAll[category]())
	reviews := ratchet.SyncChildren(e,
		ratchet.Entity[review]{Name: "review", Prefix: db.Table("reviews")},
		ratchet.Child[review, review]{Parent: func(r review) string { return postgres.ID(r.ProductID) }})

	ratchet.Sync(e, ratchet.Entity[product]{
		Name: "product", Prefix: db.Table("products"),
		Build: func(_ context.Context, b *ratchet.Builder, p product) error {
			sold, _, sellerErr := sellers.Optional(b, postgres.ID(p.SellerID))
			path, pathErr := pathOf(b, categories, p.Category)
			all, reviewsErr := reviews.Get(b)
			if err := cmp.Or(sellerErr, pathErr, reviewsErr); err != nil {
				return err
			}
			slices.SortFunc(all, newestFirst)
			return cmp.Or(
				index.Put(b, document{p.Name, p.Price, sold.Name, path, len(all), average(all), all[:min(3, len(all))]}),
				access.Put(b, openfga.Grant("editor", "user", sold.Owner), openfga.Grant("editor", "user", p.Editors...)))
		},
	})
	return nil
}

// pathOf returns the names from the top category down. It stops at a cycle, which the table does not rule out.
func pathOf(b *ratchet.Builder, categories *ratchet.Parent[category], slug string) (path []string, _ error) {
	for seen := map[string]bool{}; !seen[slug]; {
		c, found, err := categories.Optional(b, postgres.ID(slug))
		if !found {
			return path, err
		}
		seen[slug] = true
		path, slug = slices.Insert(path, 0, c.Name), c.Parent
	}
	return path, nil
}

func newestFirst(a, b review) int {
	return cmp.Or(b.Written.Compare(a.Written), cmp.Compare(b.ID, a.ID))
}

func average(reviews []review) float64 {
	stars := 0
	for _, r := range reviews {
		stars += r.Stars
	}
	return float64(stars) / float64(max(len(reviews), 1))
}
