package prober

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/muster/muster/internal/model/probe"
)

type execProber probe.Exec

func (p execProber) Run(ctx context.Context, host Host) probe.Outcome {
	output := head{limit: probe.MaxMessage}
	c := command{args: p.Command, stdout: &output, stderr: &output}
	if p.OnHost {
		c.host = host
	}
	err := c.run(ctx)
	if err == nil {
		return probe.Outcome{State: probe.Passing, Message: output.String()}
	}
	message := cmp.Or(output.String(), err.Error())
	// These are how a shell, env and timeout say that they could not run a command.
	const notExecutable, notFound = 126, 127
	exit, ran := errors.AsType[*exec.ExitError](err)
	if !ran || exit.ExitCode() == notExecutable || exit.ExitCode() == notFound {
		return probe.Outcome{State: probe.Unknown, Message: message}
	}
	return probe.Outcome{State: probe.Failing, Message: message}
}

type pluginProber probe.Plugin

func (p pluginProber) Run(ctx context.Context, _ Host) probe.Outcome {
	output := head{limit: min(p.MaxOutput, probe.MaxPluginOutput)}
	err := command{args: p.Command, stdout: &output}.run(ctx)
	if err == nil {
		return probe.Outcome{State: probe.Passing, Message: output.String()}
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return probe.Outcome{State: probe.Failing, Message: output.String()}
	}
	return probe.Outcome{State: probe.Unknown, Message: cmp.Or(output.String(), err.Error())}
}

// A command is a program to run in host's tree.
type command struct {
	args           []string
	host           Host
	stdout, stderr io.Writer
	// lasting is set for a program that runs indefinitely and starts no others.
	lasting bool
}

// run returns when the program has ended, and leaves nothing of it running.
func (c command) run(ctx context.Context) error {
	cmd, err := c.prepare(ctx)
	if err != nil {
		return withAdvice(err)
	}
	job := newJob()
	defer job.end()
	defer context.AfterFunc(ctx, job.disownOrphans)() // it may be past killing, and never end
	if err := cmd.Start(); err != nil {
		if c.host.separate() {
			return withAdvice(fmt.Errorf("in %s: %w", c.host.Root, err))
		}
		return err
	}
	job.started(cmd.Process.Pid)
	if c.lasting {
		job.disownOrphans()
	}
	if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}

func (c command) prepare(ctx context.Context) (*exec.Cmd, error) {
	program, attributes := c.args[0], ownSession()
	// A script has no business speaking to systemd in our name.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "NOTIFY_SOCKET=") || strings.HasPrefix(v, "WATCHDOG_")
	})
	var dir string
	if c.host.separate() {
		var err error
		if program, err = c.host.findProgram(program); err != nil {
			return nil, err
		}
		attributes.Chroot, dir = c.host.Root, "/"
		// In a chroot systemctl does nothing unless told to, and from another
		// PID namespace it can reach systemd only over D-Bus.
		env = append(env, "PATH="+hostPath, "SYSTEMD_IGNORE_CHROOT=1", "SYSTEMCTL_FORCE_BUS=1")
	}
	cmd := exec.CommandContext(ctx, program, c.args[1:]...)
	cmd.Env, cmd.Dir, cmd.SysProcAttr = env, dir, attributes
	cmd.Stdout, cmd.Stderr = c.stdout, c.stderr
	cmd.Cancel = func() error {
		killTree(cmd.Process.Pid)
		return nil
	}
	cmd.WaitDelay = 100 * time.Millisecond // for a child that keeps the output open
	return cmd, nil
}

// A head keeps the start of what is written to it.
type head struct {
	limit int
	text  []byte
}

func (h *head) Write(p []byte) (int, error) {
	kept := p
	if len(h.text) == 0 { // trimmed later, it would bring the raw cut inside the limit
		kept = bytes.TrimLeftFunc(p, unicode.IsSpace)
	}
	room := h.limit + utf8.UTFMax - len(h.text) // enough to cut between characters
	h.text = append(h.text, kept[:min(len(kept), room)]...)
	return len(p), nil
}

func (h *head) String() string { return probe.Clean(string(h.text), h.limit) }
