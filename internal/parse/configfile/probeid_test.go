package configfile

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/model/config"
)

// Agents store these, so each stays what the release that first had the probe gave.
func TestAProbeKeepsItsIdentity(t *testing.T) {
	for fields, want := range map[string]string{
		"exec: [/bin/check, --all], onHost: true":                     "30732845",
		"http: 'https://localhost/healthz', insecureSkipVerify: true": "a0a329ca",
		"tcp: 'localhost:22'":                                         "fafba1c3",
		"file: /run/ready, maxAge: 1m":                                "66026b6b",
		"fileAbsent: /run/reboot-required":                            "75ca2721",
		"diskFree: {path: /var, min: 10%, minInodes: 5%}":             "84f13976",
		"mount: /data": "2009707c",
		"mount: {path: /data, writable: true, mountPoint: false}":                   "435150fb",
		"systemd: [containerd, kubelet]":                                            "e8ba0a9f",
		"clock: {}":                                                                 "d8607212",
		"clock: {maxOffset: 1s}":                                                    "857f8a89",
		"certificate: {path: /a.crt, minRemaining: 168h}":                           "3eab87ce",
		"nodeCondition: {type: KernelDeadlock, healthy: false}":                     "472cba9e",
		"kernelLog: Oops":                                                           "6494c72f",
		"kernelLog: {pattern: Oops, count: 2, within: 1h}":                          "da6c79b0",
		"journal: {unit: kubelet, identifier: a, pattern: b, count: 2, within: 1h}": "a793e3ff",
		"logFile: {path: /var/log/a, pattern: b, count: 2, within: 1h}":             "686bd5fa",
		"sysfs: {path: a/*, field: b, equals: [c, d], min: 1, max: 2}":              "757eb92d",
		"sysfs: {path: a, maxRise: 9, within: 1h, optional: true}":                  "4c181131",
		"devices: {}":                          "344d5f8e",
		"devices: {learnAfter: 1h}":            "8bb56120",
		"nvidiaSmi: {command: [/bin/smi, -a]}": "f1941ce2",
		"nvme: {maxWear: 90%, optional: true}": "3477bbed",
	} {
		got := mustLoad(t, header+"checks: [{name: a, "+fields+"}]", config.Flags{}).Checks[0].ProbeID
		if got != want {
			t.Errorf("%s has the identity %q, want %q", fields, got, want)
		}
	}
}

func TestAnImportedProbeKeepsItsIdentity(t *testing.T) {
	for monitor, want := range map[string]string{
		`{"plugin": "custom", "source": "a", "rules": [{"type": "temporary", "reason": "A", "path": "/bin/check", "args": ["-v"]}]}`: "d0214e6e",
		`{"plugin": "kmsg", "source": "a", "lookback": "5m", "rules": [{"type": "temporary", "reason": "A", "pattern": "Oops"}]}`:    "f90749d8",
		`{"plugin": "filelog", "source": "a", "logPath": "/var/log/a", "skipList": ["audit"],
		  "pluginConfig": {"timestamp": "^.{15}", "message": ": (.*)", "timestampFormat": "Jan _2 15:04:05"},
		  "rules": [{"type": "temporary", "reason": "A", "pattern": "Oops"}]}`: "4e6de7f5",
	} {
		path := filepath.Join(t.TempDir(), "monitor.json")
		write(t, path, monitor)
		got := mustLoad(t, header+"npdPlugins: ["+path+"]", config.Flags{}).Checks[0].ProbeID
		if got != want {
			t.Errorf("%s has the identity %q, want %q", strings.Fields(monitor)[1], got, want)
		}
	}
}
