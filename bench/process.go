package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"
)

const childVariable = "RATCHET_BENCH_CHILD"

// children are the programs that run in a process of their own, so that its memory and CPU are theirs alone.
// Add to it in an init function. A child runs until it returns, or until its context ends.
var children = map[string]func(ctx context.Context, args []string){}

func runChild() bool {
	child := children[os.Getenv(childVariable)]
	if child != nil {
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		child(ctx, os.Args[1:])
	}
	return child != nil
}

// process is a program that the rig started. Its figures come from /proc, so they need Linux.
type process struct {
	cmd *exec.Cmd
	// wait returns when it has exited.
	wait func()
}

// child starts one of children.
func (r *rig) child(name string, args ...string) *process {
	return r.spawn(must(os.Executable()), []string{childVariable + "=" + name}, args...)
}

// spawn starts a program with only env for its environment. Its standard output goes to a file, as a pod's does.
func (r *rig) spawn(path string, env []string, args ...string) *process {
	output := must(os.CreateTemp("", "ratchet-bench"))
	check(os.Remove(output.Name()))
	cmd := exec.CommandContext(r.ctx, path, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, output, os.Stderr
	check(cmd.Start())
	check(output.Close())
	p := &process{cmd: cmd, wait: sync.OnceFunc(func() {
		const panicked = 2
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() == panicked {
			panic(path + " failed")
		}
	})}
	go p.wait()
	r.onClose(p.stop)
	return p
}

func (p *process) stop() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails once it has exited
	p.wait()
}

func (p *process) proc(file string) string {
	return string(must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, file))))
}

// peakMiB returns the running process's peak resident memory.
func (p *process) peakMiB() float64 {
	_, rest, _ := strings.Cut(p.proc("status"), "VmHWM:")
	var kib float64
	must(fmt.Sscan(rest, &kib))
	return kib / 1024
}

// cpu returns the processor time that the running process has used, to 10 ms.
func (p *process) cpu() time.Duration {
	_, rest, _ := strings.Cut(p.proc("stat"), ") ")
	var user, system int64
	must(fmt.Sscan(strings.Join(strings.Fields(rest)[11:13], " "), &user, &system))
	return time.Duration(user+system) * 10 * time.Millisecond
}
