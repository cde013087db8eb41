package facts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/internal/stall"
)

// ReadTimeout is how long a source may take before it counts as unreadable.
const ReadTimeout = 3 * time.Second

// ErrStuck is the error of a source that took longer than [ReadTimeout].
var ErrStuck = fmt.Errorf("no answer within %v", ReadTimeout)

var hostSources = map[string]func(*Host) (found, error){
	"cpu":                 collect((*Host).cpu),
	"dmi":                 collect((*Host).dmi),
	"host":                collect((*Host).identity),
	"host-boot_id":        collect((*Host).bootID),
	"host-machine_id":     collect((*Host).machineID),
	"kernel-config":       (*Host).kernelConfig,
	"kernel-loadedmodule": collect((*Host).modules),
	"kernel-selinux":      collect((*Host).selinux),
	"kernel-version":      collect((*Host).kernelVersion),
	"memory":              collect((*Host).memory),
	"memory-numa":         collect((*Host).numa),
	"network":             collect((*Host).network),
	"pci":                 collect((*Host).pci),
	"storage":             collect((*Host).storage),
	"system":              collect((*Host).osRelease),
	"usb":                 collect((*Host).usb),
}

// A Host reads a machine's /proc, /sys, /boot and /etc under a root.
type Host struct {
	root, name string
	guards     map[string]stall.Guard
	config     cachedConfig
}

// NewHost returns a Host for the machine whose Node is called name.
func NewHost(root, name string) *Host {
	h := &Host{root: root, name: name, guards: map[string]stall.Guard{}}
	for source := range hostSources {
		h.guards[source] = stall.NewGuard()
	}
	return h
}

// Read reads every host source, and returns within [ReadTimeout].
func (h *Host) Read(ctx context.Context) Set {
	ctx, cancel := context.WithTimeout(ctx, ReadTimeout)
	defer cancel()
	var (
		set  = Set{}
		mu   sync.Mutex
		wait sync.WaitGroup
	)
	for name, read := range hostSources {
		wait.Go(func() {
			source, ok := stall.Do(ctx, h.guards[name], func() Source {
				f, err := read(h)
				if err != nil {
					return Source{Name: name, Err: err}
				}
				return Source{Name: name, Facts: f}
			})
			if !ok {
				source = Source{Name: name, Err: fmt.Errorf("read %s: %w", name, ErrStuck)}
			}
			mu.Lock()
			defer mu.Unlock()
			set[name] = source
		})
	}
	wait.Wait()
	return set
}

// found collects one source's facts.
type found map[string]Fact

func (f found) set(name, value string) { f[name] = Fact{Value: value} }

// flag records a fact that is "true" or does not exist.
func (f found) flag(name string, published bool) { f[name] = Fact{Value: "true", Hidden: !published} }

func collect(read func(*Host, found) error) func(*Host) (found, error) {
	return func(h *Host) (found, error) {
		f := found{}
		return f, read(h, f)
	}
}

func (h *Host) path(parts ...string) string { return filepath.Join(h.root, filepath.Join(parts...)) }

func (h *Host) text(parts ...string) (string, error) {
	data, err := os.ReadFile(h.path(parts...))
	return strings.TrimSpace(string(data)), err
}

// follow resolves the links in path as the host would. Left to the kernel, an
// absolute one would lead out of the root, to the container's own files.
func (h *Host) follow(path string) string {
	const maxLinks = 40
	resolved, rest := "/", path
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		target, err := os.Readlink(h.path(next))
		if err != nil || links == maxLinks { // whatever is wrong, the read will say
			resolved = next
			continue
		}
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		links, rest = links+1, target+"/"+rest
	}
	return resolved
}

// optional is text, for a file that a machine may well not have.
func (h *Host) optional(parts ...string) (string, error) {
	text, err := h.text(parts...)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return text, err
}

// list returns the names in a directory of sysfs. A kernel without the
// subsystem has no such directory, and that is an answer. An unmounted or
// empty /sys is not.
func (h *Host) list(dir string) ([]string, error) {
	entries, err := os.ReadDir(h.path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		subsystem := strings.TrimSuffix(dir, "/devices")
		siblings, _ := os.ReadDir(h.path(filepath.Dir(subsystem)))
		if _, statErr := os.Lstat(h.path(subsystem)); len(siblings) > 0 && errors.Is(statErr, fs.ErrNotExist) {
			return nil, nil
		}
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// fields calls visit with each "name<separator>value" line of text.
func fields(text, separator string, visit func(name, value string)) {
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(line, separator); ok {
			visit(strings.TrimSpace(name), strings.TrimSpace(value))
		}
	}
}
