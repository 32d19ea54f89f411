package queue

import (
	"context"
	"time"

	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const maxTasks = 64

// Task is durable work that is not about one key. It runs on one instance at a time, as far as
// NATS can tell, and again after a crash or an error. To run again later it returns a delay above zero.
// Stored is when the run was scheduled.
type Task func(ctx context.Context, data []byte, stored time.Time) (again time.Duration, err error)

// Run is one run of a task.
type Run struct {
	Task string
	// Name makes the run replace any other of this task that has the same name.
	Name  string
	Data  []byte
	Delay time.Duration
}

// Schedule stores runs. It works on a queue that is not running.
func (q *Queue) Schedule(ctx context.Context, runs ...Run) error {
	writes := make([]store.Write, len(runs))
	for i, run := range runs {
		writes[i] = store.Write{
			Key:  q.Name + ".task." + run.Task + "." + store.Token(run.Name),
			Data: store.Encode(job{Due: due(run.Delay), Task: run.Task, Data: run.Data}),
		}
	}
	_, err := q.env.Jobs.Put(ctx, writes...)
	return err
}

func (q *Queue) runTask(ctx context.Context, j job, r *receipt) {
	defer func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		r.feed.drop(r)
	}()
	select {
	case q.taskSlots <- struct{}{}:
		defer func() { <-q.taskSlots }()
	case <-q.stopping:
		r.message.Nak(0)
		return
	}
	switch again, err := q.Tasks[j.Task](ctx, j.Data, r.message.Time); {
	case err != nil:
		q.env.Log.Warn("task failed and will run again", "task", j.Task, "error", err.Error())
		r.message.Nak(retry.Quick.Max)
	case again > 0:
		r.message.Nak(again)
	default:
		r.message.Ack()
	}
}
