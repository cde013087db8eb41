package check

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
)

// Exec passes if a command exits 0. It runs without a shell.
type Exec struct{ Command []string }

func (p Exec) probe(ctx context.Context, _ *corev1.Node) run {
	output, err := execute(ctx, p.Command, true)
	if err != nil {
		return run{Failing, cmp.Or(output, err.Error())}
	}
	return run{Passing, output}
}

// Plugin is a node-problem-detector script: exit 0 is healthy, exit 1 is a
// problem, and anything else is unknown.
type Plugin struct {
	Command   []string
	MaxOutput int
}

func (p Plugin) probe(ctx context.Context, _ *corev1.Node) run {
	output, err := execute(ctx, p.Command, false)
	output = clip(output, p.MaxOutput)
	if err == nil {
		return run{Passing, output}
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return run{Failing, output}
	}
	return run{Unknown, cmp.Or(output, err.Error())}
}

func execute(ctx context.Context, command []string, withStderr bool) (string, error) {
	var output head
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdout = &output
	if withStderr {
		cmd.Stderr = &output
	}
	// A script has no business speaking to systemd in our name.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "NOTIFY_SOCKET=") || strings.HasPrefix(v, "WATCHDOG_")
	})
	cmd.SysProcAttr = ownSession()
	cmd.Cancel = func() error {
		killSession(cmd.Process.Pid)
		return nil
	}
	cmd.WaitDelay = 100 * time.Millisecond // for a child that keeps the output open
	if err := cmd.Start(); err != nil {
		return "", err
	}
	err := cmd.Wait()
	killLeftovers(cmd.Process.Pid)
	if errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return strings.TrimSpace(string(output)), err
}

// head keeps the start of what is written, with room to cut between characters.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	kept := p
	if len(*h) == 0 { // trimmed later, it would bring the raw cut inside the limit
		kept = bytes.TrimLeftFunc(p, unicode.IsSpace)
	}
	*h = append(*h, kept[:min(len(kept), maxOutput+utf8.UTFMax-len(*h))]...)
	return len(p), nil
}
