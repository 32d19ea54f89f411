package forum

import (
	"slices"
	"testing"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestPostsFollowTheirThread(t *testing.T) {
	server := ratchettest.NewServer(t)
	js, bucket := server.Connect(), server.Bucket("forum", 5)
	index := ratchettest.NewSink(t, js.Conn(), "index.>")
	must := func(_ any, err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	await := func(subject, data string) {
		ratchettest.Until(t, subject+" "+data, func() bool {
			return slices.ContainsFunc(index.Applied(), func(m ratchettest.Message) bool {
				return m.Subject == subject && string(m.Data) == data
			})
		})
	}

	engine, err := ratchet.New(js, ratchet.Config{Name: "forum", Bucket: "forum"})
	must(engine, err)
	Sync(engine, ratchet.NewRequestSink(engine, "index", ratchettest.Confirm))
	ratchettest.Run(t, engine.Run)

	must(bucket.PutString(t.Context(), "post.p1", `{"thread_id": "t1", "text": "Try turning it off."}`))
	must(bucket.PutString(t.Context(), "thread.t1", `{"title": "Help"}`))
	await("index.put.post", `{"id":"p1","text":"Help: Try turning it off."}`)
	must(bucket.PutString(t.Context(), "thread.t1", `{"title": "Solved"}`))
	await("index.put.post", `{"id":"p1","text":"Solved: Try turning it off."}`)
	must(nil, bucket.Delete(t.Context(), "thread.t1"))
	await("index.delete.post", "p1")
}
