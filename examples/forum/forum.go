// Package forum is the code of docs/tutorial.md: posts that follow their thread into a search index.
package forum

import (
	"context"
	"encoding/json"

	"github.com/ratchet/ratchet"
)

// Thread is the value of a key thread.{id}.
type Thread struct {
	Title string `json:"title" ratchet:"required"`
}

// Post is the value of a key post.{id}.
type Post struct {
	ThreadID string `json:"thread_id" ratchet:"required"`
	Text     string `json:"text"`
}

// Sync declares both types.
func Sync(engine *ratchet.Engine, index *ratchet.Sink) {
	threads := ratchet.SyncParent(engine, ratchet.Entity[Thread]{
		Name: "thread", Prefix: "thread.",
		Build: func(_ context.Context, b *ratchet.Builder, t Thread) error {
			return put(b, index, "thread", t.Title)
		},
		Remove: remove(index, "thread"),
	}, ratchet.Share[Thread, string]{From: func(t Thread) string { return t.Title }})

	ratchet.Sync(engine, ratchet.Entity[Post]{
		Name: "post", Prefix: "post.",
		Build: func(_ context.Context, b *ratchet.Builder, p Post) error {
			title, err := threads.Get(b, p.ThreadID) // waits for the thread, and follows its title
			if err != nil {
				return err
			}
			return put(b, index, "post", title+": "+p.Text)
		},
		Remove: remove(index, "post"),
	})
}

func put(b *ratchet.Builder, index *ratchet.Sink, kind, text string) error {
	data, err := json.Marshal(map[string]string{"id": b.ID(), "text": text})
	b.Send(index, ratchet.Message{Subject: "index.put." + kind, Data: data})
	return err
}

func remove(index *ratchet.Sink, kind string) func(*ratchet.Builder) error {
	return func(b *ratchet.Builder) error {
		b.Send(index, ratchet.Message{Subject: "index.delete." + kind, Data: []byte(b.ID())})
		return nil
	}
}
