package configfile

import (
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/probe"
)

func TestHostAndLogProbes(t *testing.T) {
	kernel, journal := probe.Source{Kind: probe.KernelLog}, probe.Source{Kind: probe.Journal}
	for fields, want := range map[string]probe.Probe{
		"kernelLog: Oops": probe.Log{Source: kernel, Pattern: "Oops", Count: 1},
		"kernelLog: {pattern: 'a.*b', count: 3, within: 1m}": probe.Log{Source: kernel, Pattern: "a.*b", Count: 3, Within: time.Minute},
		"journal: {unit: kubelet, identifier: systemd, pattern: a}": probe.Log{
			Source: journal, Selection: probe.Selection{Unit: "kubelet.service", Identifier: "systemd"}, Pattern: "a", Count: 1,
		},
		"logFile: {path: /var//log/a, pattern: a}":      probe.Log{Source: probe.Source{Kind: probe.LogFile, Path: "/var/log/a"}, Pattern: "a", Count: 1},
		"systemd: [containerd, data.mount, getty@tty1]": probe.Systemd{Units: []string{"containerd.service", "data.mount", "getty@tty1.service"}},
		"mount: /data/": probe.Mount{Path: "/data"},
		"mount: {path: /a, writable: true, mountPoint: false}": probe.Mount{Path: "/a", Writable: true, AnyDirectory: true},
		"clock: {}":                 probe.Clock{MaxOffset: 500 * time.Millisecond},
		"clock: {maxOffset: 100us}": probe.Clock{MaxOffset: 100 * time.Microsecond},
		"certificate: {path: /a.crt, minRemaining: 168h}":           probe.Certificate{Path: "/a.crt", MinRemaining: 168 * time.Hour},
		"fileAbsent: /run/a":                                        probe.FileAbsent{Path: "/run/a"},
		"diskFree: {path: /, minInodes: 100k}":                      probe.DiskFree{Path: "/", Inodes: 100_000, OnHost: true},
		"diskFree: {path: /, min: 1%, minInodes: 5%}, onHost: true": probe.DiskFree{Path: "/", Percent: 1, InodePercent: 5, OnHost: true},
		"exec: [nvidia-smi], onHost: true":                          probe.Exec{Command: []string{"nvidia-smi"}, OnHost: true},
		"file: /a, onHost: true":                                    probe.File{Path: "/a", OnHost: true},
	} {
		equal(t, want, mustLoad(t, header+"checks: [{name: a, "+fields+"}]", config.Flags{}).Checks[0].Probe)
	}
}

func TestMistakesInProbes(t *testing.T) {
	t.Chdir(t.TempDir())
	for fields, want := range map[string]string{
		"kernelLog: {count: 2}":                                    "kernelLog needs a pattern",
		"kernelLog: 'a(b'":                                         "pattern: missing closing ) in `a(b`",
		"journal: 'a(?!b)'":                                        "no lookaround",
		"kernelLog: {pattern: a, count: 10001}":                    "10000 at most",
		"logFile: {pattern: a}":                                    "logFile needs the full path",
		"fileAbsent: run/a":                                        "fileAbsent needs the full path",
		"exec: [bin/a], onHost: true":                              "onHost needs the full path",
		"tcp: 'a:1', onHost: true":                                 "onHost has no effect",
		"file: /a, onHost: false":                                  "onHost has no effect",
		"exec: ['${host-name}']":                                   "cannot choose the program",
		"exec: [check, '${label-a}']":                              "whoever can label the Node",
		"exec: [check, '${inventory-gpus}']":                       "needs an inventory",
		"exec: [timeout, 1, /bin/bash, -ec, 'check ${host-name}']": "would run as code",
		"systemd: []":                                              "systemd needs a unit",
		"systemd: 'a.service b.service'":                           "not the name of one systemd unit",
		"journal: {unit: 'kube*', pattern: a}":                     "not the name of one systemd unit",
		"clock: {maxOffset: 500}":                                  "not a duration",
		"diskFree: {path: /, minInodes: 0.05}":                     "not a count",
		"mount: /a, clock: {}":                                     "exactly one of mount and clock",
	} {
		_, err := load(t, header+"checks: [{name: a, "+fields+"}]", config.Flags{Config: "m.yaml"})
		wantErrors(t, err, "m.yaml:2: …"+want)
	}
}

func TestAMistakeInAProbeQuotesNoSecret(t *testing.T) {
	for _, fields := range []string{
		"exec: 'curl -u SECRET localhost'", "exec: ['curl -u SECRET', localhost]", "exec: [TOKEN=SECRET, check]", "exec: [bin/SECRET], onHost: true",
		"http: 'htp://localhost/?SECRET'", "http: ['http://localhost/?SECRET']", "tcp: 'db://a:SECRET@localhost/'", "tcp: 'SECRET@localhost:1'",
	} {
		_, err := load(t, header+"checks: [{name: a, "+fields+"}]", config.Flags{})
		if err == nil || strings.Contains(strings.ReplaceAll(err.Error(), t.Name(), ""), "SECRET") {
			t.Errorf("%s gives %v", fields, err)
		}
	}
}
