package lane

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

// Schedule stores runs. It works on a lane that is not running.
func (l *Lane) Schedule(ctx context.Context, runs ...Run) error {
	writes := make([]store.Write, len(runs))
	for i, run := range runs {
		writes[i] = store.Write{
			Key:  l.Name + ".task." + run.Task + "." + store.Token(run.Name),
			Data: store.Encode(job{Due: due(run.Delay), Task: run.Task, Data: run.Data}),
		}
	}
	_, err := l.env.Jobs.Put(ctx, writes...)
	return err
}

func (l *Lane) runTask(ctx context.Context, j job, r *receipt) {
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		r.feed.drop(r)
	}()
	select {
	case l.taskSlots <- struct{}{}:
		defer func() { <-l.taskSlots }()
	case <-l.stopping:
		r.message.Nak(0)
		return
	}
	switch again, err := l.Tasks[j.Task](ctx, j.Data, r.message.Time); {
	case err != nil:
		l.env.Log.Warn("task failed and will run again", "task", j.Task, "error", err.Error())
		r.message.Nak(retry.Quick.Max)
	case again > 0:
		r.message.Nak(again)
	default:
		r.message.Ack()
	}
}
