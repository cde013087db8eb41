package probe

import "time"

// Exec passes if a command exits 0. It runs without a shell.
type Exec struct {
	Command []string
	// OnHost runs the host's program, with the host's files as its root.
	OnHost bool
}

// Kind implements [Probe].
func (Exec) Kind() string { return "exec" }

// MaxPluginOutput is the most that node-problem-detector reads of a plugin's output.
const MaxPluginOutput = 4096

// Plugin is a node-problem-detector script: exit 0 is healthy, exit 1 is a
// problem, and anything else is unknown.
type Plugin struct {
	Command   []string `json:"Command"`
	MaxOutput int      `json:"MaxOutput"`
	// Temporary makes a [Match] of each run that does not pass.
	Temporary bool `json:"Temporary"`
}

// Kind implements [Probe].
func (Plugin) Kind() string { return "npdPlugins" }

// HTTP passes on a status from 200 to 399. It follows no redirect and uses no proxy.
type HTTP struct {
	URL      string
	Insecure bool
}

// Kind implements [Probe].
func (HTTP) Kind() string { return "http" }

// TCP passes if a connection opens.
type TCP struct{ Address string }

// Kind implements [Probe].
func (TCP) Kind() string { return "tcp" }

// File passes if a path exists and, unless MaxAge is zero, was modified lately.
type File struct {
	Path   string
	MaxAge time.Duration
	// OnHost is set unless the config gave the path relative to itself.
	OnHost bool
}

// Kind implements [Probe].
func (File) Kind() string { return "file" }

// FileAbsent passes while the host has nothing at Path.
type FileAbsent struct{ Path string }

// Kind implements [Probe].
func (FileAbsent) Kind() string { return "fileAbsent" }

// DiskFree passes if a file system has at least this much room for ordinary users.
type DiskFree struct {
	Path         string
	Bytes        int64
	Percent      float64
	Inodes       int64
	InodePercent float64
	OnHost       bool
}

// Kind implements [Probe].
func (DiskFree) Kind() string { return "diskFree" }

// Mount passes while a file system is mounted at the host's Path, and answers.
type Mount struct {
	Path     string
	Writable bool
	// AnyDirectory accepts a Path that is not a mount point, and judges the file system that holds it.
	AnyDirectory bool
}

// Kind implements [Probe].
func (Mount) Kind() string { return "mount" }

// Systemd passes while all these units of the host's are active.
type Systemd struct{ Units []string }

// Kind implements [Probe].
func (Systemd) Kind() string { return "systemd" }

// Clock passes while a time daemon keeps the clock within MaxOffset. It asks
// the kernel, which every such daemon keeps informed, and uses no network.
type Clock struct{ MaxOffset time.Duration }

// Kind implements [Probe].
func (Clock) Kind() string { return "clock" }

// Certificate passes while every certificate in one of the host's files is
// valid, and will be for MinRemaining.
type Certificate struct {
	Path         string
	MinRemaining time.Duration
}

// Kind implements [Probe].
func (Certificate) Kind() string { return "certificate" }
