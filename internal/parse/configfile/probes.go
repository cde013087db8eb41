package configfile

import (
	"cmp"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/pkg/plan"
)

// probeDoc has the fields of a check that say what to probe.
type probeDoc struct {
	Exec          []scalar       `yaml:"exec" doc:"Passes if this command, run without a shell, exits 0. Arguments may have ${fact}."`
	HTTP          scalar         `yaml:"http" doc:"Passes if a GET of this URL answers 200 to 399."`
	Insecure      scalar         `yaml:"insecureSkipVerify" type:"boolean" doc:"With http: accept any TLS certificate."`
	TCP           scalar         `yaml:"tcp" doc:"Passes if this HOST:PORT accepts a connection."`
	File          scalar         `yaml:"file" doc:"Passes if the host has this path."`
	MaxAge        scalar         `yaml:"maxAge" doc:"With file: it must have been modified within this long."`
	DiskFree      diskFreeDoc    `yaml:"diskFree" doc:"Passes while a file system has room."`
	OnHost        scalar         `yaml:"onHost" type:"boolean" doc:"With exec: run the host's program, under --host-root, and not the container's."`
	FileAbsent    scalar         `yaml:"fileAbsent" doc:"Passes while the host has nothing at this path."`
	Mount         mountDoc       `yaml:"mount" doc:"Passes while the host has a file system mounted at a path."`
	Systemd       []scalar       `yaml:"systemd" doc:"Passes while all these units are active."`
	Clock         clockDoc       `yaml:"clock" doc:"Passes while the clock is synchronized."`
	Certificate   certificateDoc `yaml:"certificate" doc:"Passes while the certificates in one of the host's files are valid."`
	NodeCondition conditionDoc   `yaml:"nodeCondition" doc:"Passes while a condition that something else reports is healthy."`
	Sysfs         sysfsDoc       `yaml:"sysfs" doc:"Passes while the files that a glob under /sys matches hold the right values."`
	Devices       devicesDoc     `yaml:"devices" doc:"Passes while the machine has all the cards, drives, links and memory that it has had."`
	NvidiaSmi     nvidiaSmiDoc   `yaml:"nvidiaSmi" doc:"Passes while the host's nvidia-smi reports no fault."`
	NVMe          nvmeDoc        `yaml:"nvme" doc:"Passes while no NVMe drive's health log has a warning."`
	KernelLog     kernelLogDoc   `yaml:"kernelLog" doc:"Fails when this boot's kernel log has lines that match."`
	Journal       journalDoc     `yaml:"journal" doc:"Fails when this boot's systemd journal has messages that match."`
	LogFile       logFileDoc     `yaml:"logFile" doc:"Fails when lines that match are added to one of the host's files."`
}

type diskFreeDoc struct {
	Self      scalar `yaml:",line"`
	Path      scalar `yaml:"path" required:"true" doc:"Any path on the file system."`
	Min       scalar `yaml:"min" doc:"The least free space: a size such as 10Gi, or a percentage."`
	MinInodes scalar `yaml:"minInodes" doc:"The fewest free inodes: a count, or a percentage."`
}

type mountDoc struct {
	Self       scalar `yaml:",short"`
	Path       scalar `yaml:"path" required:"true" doc:"The mount point."`
	Writable   scalar `yaml:"writable" type:"boolean" doc:"true also fails a file system that is read-only."`
	MountPoint scalar `yaml:"mountPoint" type:"boolean" doc:"false accepts any path, and judges the file system that holds it."`
}

type clockDoc struct {
	Self      scalar `yaml:",line"`
	MaxOffset scalar `yaml:"maxOffset" doc:"How far off the time daemon may say that the clock is. The default is 500ms."`
}

type certificateDoc struct {
	Self         scalar `yaml:",short"`
	Path         scalar `yaml:"path" required:"true" doc:"A PEM or DER file."`
	MinRemaining scalar `yaml:"minRemaining" doc:"Fail this long before a certificate expires, as in 168h."`
}

type conditionDoc struct {
	Self    scalar `yaml:",short"`
	Type    scalar `yaml:"type" required:"true" doc:"The condition's type."`
	Healthy scalar `yaml:"healthy" doc:"The status that passes. The default is True for Ready and False for any other."`
}

// A probeBuilder makes one kind of probe of a check's fields.
type probeBuilder func(*loader, checkDoc) probe.Probe

// builders returns one for each probe that is named.
func (d probeDoc) builders() []probeBuilder {
	var named []probeBuilder
	for _, kind := range []struct {
		given bool
		build probeBuilder
	}{
		{d.Exec != nil, (*loader).exec},
		{d.HTTP.given(), (*loader).http},
		{d.TCP.given(), (*loader).tcp},
		{d.File.value != "", (*loader).fileProbe},
		{d.FileAbsent.given(), (*loader).fileAbsent},
		{d.DiskFree.Self.given(), (*loader).diskFree},
		{d.Mount.Self.given(), (*loader).mount},
		{d.Systemd != nil, (*loader).systemd},
		{d.Clock.Self.given(), (*loader).clock},
		{d.Certificate.Self.given(), (*loader).certificate},
		{d.NodeCondition.Self.given(), (*loader).nodeCondition},
		{d.Sysfs.Self.given(), (*loader).sysfs},
		{d.Devices.Self.given(), (*loader).devices},
		{d.NvidiaSmi.Self.given(), (*loader).nvidiaSmi},
		{d.NVMe.Self.given(), (*loader).nvme},
		{d.KernelLog.Self.given(), (*loader).kernelLog},
		{d.Journal.Self.given(), (*loader).journal},
		{d.LogFile.Self.given(), (*loader).logFile},
	} {
		if kind.given {
			named = append(named, kind.build)
		}
	}
	return named
}

// given reports whether any probe is named.
func (d probeDoc) given() bool { return len(d.builders()) > 0 }

func (l *loader) probe(d checkDoc) probe.Probe {
	l.needs("maxAge", d.MaxAge, "file", d.File)
	l.needs("insecureSkipVerify", d.Insecure, "http", d.HTTP)
	switch {
	case !d.OnHost.given() || d.Exec != nil:
	case l.boolean(d.OnHost) && filepath.IsAbs(cmp.Or(d.File.value, d.DiskFree.Path.value)):
		l.warnf(d.OnHost.line, "onHost is not needed here: an absolute path is always the host's")
	default:
		l.failf(d.OnHost.line, "onHost has no effect without exec: an absolute path is the host's, and a relative one starts at this file")
	}
	var probes []probe.Probe
	var kinds []string
	for _, build := range d.builders() {
		p := build(l, d)
		probes, kinds = append(probes, p), append(kinds, p.Kind())
	}
	switch len(probes) {
	case 1:
		return probes[0]
	case 0:
		l.failf(d.Self.line, "check %q needs exactly one of exec, http, tcp, file, fileAbsent, diskFree, mount, systemd, clock, "+
			"certificate, nodeCondition, sysfs, devices, nvidiaSmi, nvme, kernelLog, journal, logFile and expect", d.Name.value)
	default:
		l.failf(d.Self.line, "check %q needs exactly one of %s", d.Name.value, strings.Join(kinds, " and "))
	}
	return nil
}

// hostPath returns a path of the host's. A relative one could only start at
// the config file, which in a pod is not on the host.
func (l *loader) hostPath(field string, s scalar) string {
	if !filepath.IsAbs(s.value) {
		l.failf(s.line, "%s needs the full path on the host, starting with /; found %q", field, s.value)
	}
	return filepath.Clean(s.value)
}

func (l *loader) http(d checkDoc) probe.Probe {
	if u, err := url.Parse(d.HTTP.value); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		l.failf(d.HTTP.line, "http needs a URL that starts with http:// or https://")
	}
	return probe.HTTP{URL: d.HTTP.value, Insecure: l.boolean(d.Insecure)}
}

func (l *loader) tcp(d checkDoc) probe.Probe {
	host, port, _ := net.SplitHostPort(d.TCP.value)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || strings.ContainsAny(host, "@/") {
		l.failf(d.TCP.line, "tcp: that is not HOST:PORT, such as 127.0.0.1:5432")
	}
	return probe.TCP{Address: d.TCP.value}
}

func (l *loader) fileProbe(d checkDoc) probe.Probe {
	return probe.File{Path: l.pathOf(d.File), MaxAge: l.duration(d.MaxAge, 0), OnHost: filepath.IsAbs(d.File.value)}
}

func (l *loader) fileAbsent(d checkDoc) probe.Probe {
	return probe.FileAbsent{Path: l.hostPath("fileAbsent", d.FileAbsent)}
}

func (l *loader) diskFree(d checkDoc) probe.Probe {
	var p probe.DiskFree
	disk := d.DiskFree
	if disk.Path.value == "" || !disk.Min.given() && !disk.MinInodes.given() {
		l.failf(disk.Self.line, "diskFree needs path and min or minInodes, as in {path: /var, min: 10%%}")
		return p
	}
	p.Path, p.OnHost = l.pathOf(disk.Path), filepath.IsAbs(disk.Path.value)
	if percent, ok := l.percent(disk.Min); ok {
		p.Percent = percent
	} else if disk.Min.given() {
		size, err := resource.ParseQuantity(disk.Min.value)
		p.Bytes = size.Value()
		if err != nil || p.Bytes < 1024 {
			l.failf(disk.Min.line, "min: %q is not a size such as 10Gi or a percentage such as 10%%", disk.Min.value)
		}
	}
	if percent, ok := l.percent(disk.MinInodes); ok {
		p.InodePercent = percent
	} else if disk.MinInodes.given() {
		count, err := resource.ParseQuantity(disk.MinInodes.value)
		p.Inodes = count.Value()
		if err != nil || count.CmpInt64(1) < 0 {
			l.failf(disk.MinInodes.line, "minInodes: %q is not a count such as 100k or a percentage such as 5%%", disk.MinInodes.value)
		}
	}
	return p
}

func (l *loader) mount(d checkDoc) probe.Probe {
	m := d.Mount
	return probe.Mount{
		Path:         l.hostPath("mount", cmp.Or(m.Path, m.Self)),
		Writable:     l.boolean(m.Writable),
		AnyDirectory: m.MountPoint.given() && !l.boolean(m.MountPoint),
	}
}

func (l *loader) systemd(d checkDoc) probe.Probe {
	if len(d.Systemd) == 0 {
		l.failf(d.Self.line, "systemd needs a unit, as in [containerd.service]")
	}
	var p probe.Systemd
	for _, unit := range d.Systemd {
		p.Units = append(p.Units, l.unit(unit))
	}
	return p
}

// unit returns a unit's full name. As for systemctl, one with no type is a service.
func (l *loader) unit(s scalar) string {
	foreign := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && !strings.ContainsRune(`0123456789:_.@\-`, r)
	}
	if s.value == "" || strings.ContainsFunc(s.value, foreign) {
		l.failf(s.line, "%q is not the name of one systemd unit, such as containerd.service", s.value)
	}
	switch filepath.Ext(s.value) {
	case ".service", ".socket", ".device", ".mount", ".automount", ".swap", ".target", ".path", ".timer", ".slice", ".scope":
		return s.value
	}
	return s.value + ".service"
}

func (l *loader) clock(d checkDoc) probe.Probe {
	offset := cmp.Or(d.Clock.MaxOffset, scalar{value: "500ms"})
	// Unlike a schedule, it may well be a millisecond or less.
	maxOffset, err := time.ParseDuration(offset.value)
	if err != nil || maxOffset <= 0 {
		l.failf(offset.line, "maxOffset: %q is not a duration such as 500ms", offset.value)
	}
	return probe.Clock{MaxOffset: maxOffset}
}

func (l *loader) certificate(d checkDoc) probe.Probe {
	c := d.Certificate
	return probe.Certificate{Path: l.hostPath("certificate", cmp.Or(c.Path, c.Self)), MinRemaining: l.duration(c.MinRemaining, 0)}
}

func (l *loader) nodeCondition(doc checkDoc) probe.Probe {
	d := doc.NodeCondition
	p := check.NodeCondition{Type: corev1.NodeConditionType(cmp.Or(d.Type.value, d.Self.value)), Healthy: corev1.ConditionFalse}
	if err := (plan.Key{Kind: plan.Label, Name: string(p.Type)}).Validate(""); err != nil {
		l.failf(d.Self.line, "nodeCondition needs a condition's type, as in {type: KernelDeadlock, healthy: False}; found %q", p.Type)
	}
	if l.boolean(d.Healthy) || !d.Healthy.given() && p.Type == corev1.NodeReady {
		p.Healthy = corev1.ConditionTrue
	}
	return p
}
