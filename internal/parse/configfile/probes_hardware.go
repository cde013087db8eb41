package configfile

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/model/probe"
)

type sysfsDoc struct {
	Self     scalar   `yaml:",line"`
	Path     scalar   `yaml:"path" required:"true" doc:"A glob under /sys, such as block/md*/md/degraded."`
	Field    scalar   `yaml:"field" doc:"Judge the rest of the line that starts with this word, and not the whole file."`
	Equals   []scalar `yaml:"equals" doc:"The values that pass."`
	Min      scalar   `yaml:"min" doc:"The least that the value's leading number may be."`
	Max      scalar   `yaml:"max" doc:"The most that it may be."`
	MaxRise  scalar   `yaml:"maxRise" doc:"With within: how far a counter may rise in that time."`
	Within   scalar   `yaml:"within" doc:"The time that maxRise is for, as in 24h."`
	Optional scalar   `yaml:"optional" type:"boolean" doc:"true: the check does not apply where nothing matches."`
}

type devicesDoc struct {
	Self       scalar `yaml:",line"`
	LearnAfter scalar `yaml:"learnAfter" doc:"How long a device or a port must be steady before it is expected. The default is 10m."`
}

type nvidiaSmiDoc struct {
	Self    scalar   `yaml:",line"`
	Command []scalar `yaml:"command" doc:"The host's program and its first arguments. The default is nvidia-smi."`
}

type nvmeDoc struct {
	Self     scalar `yaml:",line"`
	MaxWear  scalar `yaml:"maxWear" doc:"How much of its rated life a drive may have used. The default is 99%."`
	Optional scalar `yaml:"optional" type:"boolean" doc:"true: the check does not apply where there is no NVMe drive."`
}

func (l *loader) sysfs(doc checkDoc) probe.Probe {
	d := doc.Sysfs
	p := probe.Sysfs{
		Path: l.sysfsPath(d), Field: d.Field.value, Min: l.bound("min", d.Min), Max: l.bound("max", d.Max),
		Equals: valuesOf(d.Equals), Within: l.duration(d.Within, 0), Optional: l.boolean(d.Optional),
	}
	if d.MaxRise.given() {
		var err error
		if p.MaxRise, err = strconv.ParseUint(d.MaxRise.value, 10, 63); err != nil {
			l.failf(d.MaxRise.line, "maxRise: %q is not a whole number of 0 or more", d.MaxRise.value)
		}
	}
	switch {
	case d.MaxRise.given() != d.Within.given():
		l.failf(d.Self.line, "maxRise and within go together, as in {maxRise: 9, within: 24h}")
	case len(p.Equals) == 0 && p.Min == nil && p.Max == nil && !d.MaxRise.given():
		l.failf(d.Self.line, "sysfs needs equals, min, max or maxRise")
	case p.Min != nil && p.Max != nil && *p.Min > *p.Max:
		l.failf(d.Min.line, "min is above max, so nothing can pass")
	case d.Field.given() && len(strings.Fields(strings.TrimSuffix(p.Field, ":"))) != 1:
		l.failf(d.Field.line, "field: %q is not one word", p.Field)
	}
	return p
}

// sysfsPath takes a path with or without /sys.
func (l *loader) sysfsPath(d sysfsDoc) string {
	glob := strings.TrimPrefix(d.Path.value, "/sys/")
	parts := strings.Split(glob, "/")
	malformed := slices.ContainsFunc(parts, func(part string) bool {
		_, err := path.Match(part, "")
		return err != nil
	})
	switch {
	case glob == "" || path.IsAbs(glob) || slices.Contains(parts, "..") || parts[0] == "sys":
		l.failf(cmp.Or(d.Path, d.Self).line, "sysfs needs a path under /sys, such as block/md*/md/degraded; found %q", d.Path.value)
	case malformed || strings.Contains(glob, "**") || strings.Contains(glob, "{"):
		l.failf(d.Path.line, "path: %q is not a glob; each part may have *, ? or [a-z], and none crosses a /", d.Path.value)
	}
	return path.Clean(glob)
}

func (l *loader) bound(name string, s scalar) *float64 {
	if !s.given() {
		return nil
	}
	n, err := strconv.ParseFloat(s.value, 64)
	if err != nil || math.IsNaN(n) {
		l.failf(s.line, "%s: %q is not a number", name, s.value)
	}
	return &n
}

func (l *loader) devices(d checkDoc) probe.Probe {
	return probe.Devices{LearnAfter: l.duration(d.Devices.LearnAfter, 10*time.Minute)}
}

func (l *loader) nvidiaSmi(doc checkDoc) probe.Probe {
	d := doc.NvidiaSmi
	if d.Command == nil {
		return probe.NvidiaSmi{Command: []string{"nvidia-smi"}}
	}
	command := valuesOf(d.Command)
	switch {
	case len(command) == 0 || command[0] == "" || len(command) == 1 && commandLine.MatchString(command[0]):
		l.failf(d.Self.line, "command needs a program and its arguments as a list, as in [chroot, /run/nvidia/driver, nvidia-smi]")
	case strings.Contains(command[0], "/"):
		command[0] = l.hostPath("command", d.Command[0])
	}
	return probe.NvidiaSmi{Command: command}
}

func (l *loader) nvme(doc checkDoc) probe.Probe {
	d := doc.NVMe
	p := probe.NVMe{MaxWear: 99, Optional: l.boolean(d.Optional)}
	if d.MaxWear.given() {
		// A drive goes on counting past its rated life, up to 255.
		wear, err := strconv.ParseUint(strings.TrimSuffix(d.MaxWear.value, "%"), 10, 8)
		if err != nil {
			l.failf(d.MaxWear.line, "maxWear: %q is not a whole percentage from 0%% to 255%%", d.MaxWear.value)
		}
		p.MaxWear = int(wear)
	}
	return p
}
