package forum

import (
	"testing"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestAPostIsBuiltWithItsTitle(t *testing.T) {
	forum := ratchettest.NewOffline(t)
	Sync(forum.Engine, ratchet.NewPublishSink(forum.Engine, "index"))

	if post := forum.Put("post.p1", `{"thread_id": "t1", "text": "Hello"}`); post.Waits != "needs thread:t1" {
		t.Errorf("without its thread: %+v", post)
	}
	forum.Put("thread.t1", `{"title": "Help"}`)
	if post := forum.Build("post.p1"); string(post.Messages["index"][0].Data) != `{"id":"p1","text":"Help: Hello"}` {
		t.Errorf("with its thread: %+v", post)
	}
}
