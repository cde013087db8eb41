package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"
)

// Command returns a command that does not outlive this process.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.SysProcAttr = dieWithParent()
	return cmd
}

// A Process is a running program whose output goes to a file.
type Process struct {
	Cmd *exec.Cmd
	// Done is closed when it has exited.
	Done chan struct{}

	log string
}

// Spawn starts cmd, and appends its output to the file at log.
func Spawn(cmd *exec.Cmd, log string) (*Process, error) {
	file, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, file
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd, make(chan struct{}), log}
	go func() {
		_ = cmd.Wait() // it is in cmd.ProcessState
		close(p.Done)
	}()
	return p, nil
}

// Stop sends a signal, and waits for the process to exit.
func (p *Process) Stop(signal os.Signal) {
	_ = p.Cmd.Process.Signal(signal) // it may have exited
	<-p.Done
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.Done:
		return true
	default:
		return false
	}
}

// Log returns the output so far.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// Tail returns the end of the output.
func (p *Process) Tail() string {
	lines := strings.Split(p.Log(), "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}

// Poll calls check until it returns nil, and otherwise returns its last error.
func Poll(ctx context.Context, timeout time.Duration, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for delay := 5 * time.Millisecond; ; delay = min(2*delay, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(fmt.Errorf("gave up after %v", timeout), err)
		case <-time.After(delay):
		}
	}
}

// FreeAddress returns a loopback address that nothing listens on. Its port is
// below those that the kernel hands out, so that no other test is given it
// before its server has started, or while that server is stopped.
func FreeAddress() (address string, err error) {
	for range 100 {
		address = fmt.Sprint("127.0.0.1:", 12000+rand.N(20000))
		var listener net.Listener
		if listener, err = net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", err
}
