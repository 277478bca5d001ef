package harness

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Command describes a child. It inherits only PATH and TMPDIR, so that the
// caller's CONSUL_HTTP_ADDR, KUBECONFIG or proxy never leads it to real servers.
type Command struct {
	Path  string
	Args  []string
	Env   []string
	Stdin string
}

// Process is a running child. On Linux it dies with its parent, however that ends.
type Process struct {
	name           string
	cmd            *exec.Cmd
	stdout, output buffer
	done           chan struct{}
}

// Result is how a child ended. ExitCode is -1 after a signal.
type Result struct {
	ExitCode int
	Stdout   string
	// Output holds both standard output and standard error.
	Output string
}

// Err is nil for a success, and otherwise holds the end of the output.
func (r Result) Err() error {
	if r.ExitCode == 0 {
		return nil
	}
	return fmt.Errorf("exit code %d:\n%s", r.ExitCode, tail(r.Output))
}

// Start runs the command in the background.
func (c Command) Start() (*Process, error) {
	cmd := exec.CommandContext(context.Background(), c.Path, c.Args...)
	p := &Process{name: filepath.Base(c.Path), cmd: cmd, done: make(chan struct{})}
	p.stdout.also = &p.output
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + os.TempDir()}, c.Env...)
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.output
	if c.Stdin != "" {
		cmd.Stdin = strings.NewReader(c.Stdin)
	}
	cmd.SysProcAttr = dieWithParent()
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", p.name, err)
	}
	go func() {
		_ = cmd.Wait() // Wait reports it, as the exit code.
		close(p.done)
	}()
	return p, nil
}

// Run runs the command to its end. A non-zero exit code is not an error.
func (c Command) Run(ctx context.Context) (Result, error) {
	p, err := c.Start()
	if err != nil {
		return Result{}, err
	}
	defer p.Kill()
	return p.Wait(ctx)
}

// Legate returns the command for one of legate's binaries.
func Legate(binary string, args ...string) (Command, error) {
	path, err := Binary(binary)
	return Command{Path: path, Args: args}, err
}

func startProgram(name string, args ...string) (*Process, error) {
	path, err := Program(name)
	if err != nil {
		return nil, err
	}
	return Command{Path: path, Args: args}.Start()
}

// Wait waits for the child to end.
func (p *Process) Wait(ctx context.Context) (Result, error) {
	select {
	case <-p.done:
		return Result{ExitCode: p.cmd.ProcessState.ExitCode(), Stdout: p.stdout.String(), Output: p.Output()}, nil
	case <-ctx.Done():
		return Result{}, fmt.Errorf("waiting for %s to end: %w\n%s", p.name, ctx.Err(), tail(p.Output()))
	}
}

// Exited reports whether the child has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Output returns what the child has printed so far.
func (p *Process) Output() string { return p.output.String() }

// PID returns the child's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Kill ends the child at once. It does nothing to one that is nil or has ended.
func (p *Process) Kill() {
	if p != nil {
		_ = p.cmd.Process.Kill()
		<-p.done
	}
}

// Stop sends SIGTERM, as a kubelet does, and kills the child if it lingers.
func (p *Process) Stop() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(30 * time.Second):
		p.Kill()
	}
}

// Pause freezes the child. Its sockets stay open, so its callers hang.
func (p *Process) Pause() error { return p.cmd.Process.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() error { return p.cmd.Process.Signal(syscall.SIGCONT) }

// Await is the package's Await, but gives up when the child ends, and shows its output.
func (p *Process) Await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.done:
			cancel(fmt.Errorf("%s ended: %s", p.name, p.cmd.ProcessState))
		case <-ctx.Done():
		}
	}()
	if err := Await(ctx, what, check); err != nil {
		return fmt.Errorf("%w\n%s", err, tail(p.Output()))
	}
	return nil
}

type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
	also *buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	if b.also != nil {
		_, _ = b.also.Write(p)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

func tail(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	return strings.Join(lines[max(0, len(lines)-25):], "\n")
}
