//go:build unix

package faults

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/worldstore/worldstore/ecs"
)

// progress is the highest tick that an operation has reported for each world.
type progress struct {
	mu    sync.Mutex
	ticks map[string]ecs.Tick
}

func newProgress(op operation) *progress {
	p := &progress{ticks: map[string]ecs.Tick{}}
	for _, world := range op.worlds {
		p.ticks[world] = -1
	}
	return p
}

func (p *progress) raise(world string, tick ecs.Tick) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ticks[world] = max(p.ticks[world], tick)
}

func (p *progress) read() map[string]ecs.Tick {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.ticks)
}

// process runs one operation.
type process struct {
	op    operation
	cmd   *exec.Cmd
	ended chan struct{}
}

// start makes a new process the one that runs an operation.
func (r *run) start(op operation, takeover bool) {
	reports := r.progress[op.name]
	text, err := json.Marshal(orders{Operation: op.name, URL: r.proxy.URL(), Takeover: takeover, Seed: *seed, Reported: reports.read()})
	r.must(err)
	self, err := os.Executable()
	r.must(err)
	log, err := os.OpenFile(filepath.Join(r.logs, op.name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	r.must(err)
	defer log.Close()

	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), ordersEnv+"="+string(text), "GORACE=halt_on_error=1")
	cmd.Stderr = log
	// If the test dies, its end of stdin closes, and the system hangs up on a paused group of its own.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err = cmd.StdinPipe()
	r.must(err)
	stdout, err := cmd.StdoutPipe()
	r.must(err)
	r.must(cmd.Start())

	p := &process{op: op, cmd: cmd, ended: make(chan struct{})}
	r.processes[op.name] = p
	r.t.Cleanup(p.kill)
	go func() {
		defer close(p.ended)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			var world string
			var tick ecs.Tick
			if _, err := fmt.Sscan(lines.Text(), &world, &tick); err == nil {
				reports.raise(world, tick)
			}
		}
		_ = cmd.Wait() // the status is read from ProcessState
	}()
}

// signal does nothing to a process that has ended, which the next wait reports.
func (p *process) signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.ended
}

func (p *process) hasEnded() bool { return isClosed(p.ended) }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// kill fails the test if the process got in first, with a failure of its own.
func (r *run) kill(p *process) {
	if p.kill(); p.cmd.ProcessState.Exited() {
		r.failed(p)
	}
	delete(r.processes, p.op.name)
}

func (r *run) failed(p *process) {
	r.t.Fatalf("%s: %s ended with %v:\n%s", r.doing, p.op.name, p.cmd.ProcessState, r.lastWords(p.op.name, 40))
}

func (r *run) lastWords(name string, count int) string {
	text, err := os.ReadFile(filepath.Join(r.logs, name))
	r.must(err)
	lines := strings.SplitAfter(string(text), "\n")
	return strings.Join(lines[max(0, len(lines)-count-1):], "")
}
