package opensearch_test

import (
	"context"
	"log"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/sink/opensearch"
	"github.com/ratchet/ratchet/view"
)

// What the examples take from the rest of a program.
var (
	engine *ratchet.Engine
	client *opensearchapi.Client
	bucket jetstream.KeyValue
	index  *opensearch.Index
)

func ExampleNew() {
	type Post struct {
		Title string `json:"title"`
	}
	index := opensearch.New(engine, client, opensearch.Config{
		Alias:    "posts",
		Mappings: `{"properties": {"title": {"type": "text"}}}`,
	})
	ratchet.Sync(engine, ratchet.Entity[Post]{
		Name: "post", Prefix: "post.",
		Build: func(_ context.Context, b *ratchet.Builder, post Post) error { return index.Put(b, post) },
	})
}

func ExampleIndex_Sink() {
	ctx := context.Background()
	revision, err := bucket.PutString(ctx, "post.1", `{"title": "Hello"}`)
	if err == nil {
		err = engine.Await(ctx, "post.1", revision, index.Sink())
	}
	if err != nil {
		log.Fatal(err)
	}
	// A search now finds it.
}

func ExampleHook() {
	type User struct {
		Name view.Field[string] `json:"name"`
	}
	type document struct {
		Name string `json:"name"`
	}
	users := view.New[User](engine, view.Config{Name: "user", Stream: "USERS"})
	users.OnChange(opensearch.Hook(index, users, func(user view.Model[User]) document {
		return document{user.Data.Name.Value()}
	}))
}
