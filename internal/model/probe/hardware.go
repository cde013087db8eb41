package probe

import "time"

// Sysfs passes while every file that Path matches holds a value that is allowed.
type Sysfs struct {
	// Path is a glob, relative to /sys.
	Path string
	// Field picks a line by its first word. The value is then the rest of that line.
	Field string
	// Equals lists the values that are allowed, if it lists any.
	Equals   []string
	Min, Max *float64
	// If Within is set, each file is a counter that may rise by MaxRise in that time.
	MaxRise uint64
	Within  time.Duration
	// Optional makes the probe not apply where nothing matches.
	Optional bool
}

// Kind implements [Probe].
func (Sysfs) Kind() string { return "sysfs" }

// Devices passes while the machine has all that it once had for LearnAfter on end.
type Devices struct{ LearnAfter time.Duration }

// Kind implements [Probe].
func (Devices) Kind() string { return "devices" }

// NvidiaSmi passes while NVIDIA's tool reports no fault. Command is the host's.
type NvidiaSmi struct{ Command []string }

// Kind implements [Probe].
func (NvidiaSmi) Kind() string { return "nvidiaSmi" }

// NVMe passes while no local drive's health log has a warning, or more wear than MaxWear percent.
type NVMe struct {
	MaxWear int
	// Optional makes the probe not apply where there is no drive.
	Optional bool
}

// Kind implements [Probe].
func (NVMe) Kind() string { return "nvme" }
