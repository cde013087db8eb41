//go:build bench

package bench_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/test/rig"
)

// faults are patterns that Go and grep -E read alike, each with a line that it matches.
var faults = []struct{ pattern, line string }{
	{`Remounting filesystem read-only`, "EXT4-fs (sda1): Remounting filesystem read-only"},
	{`EXT4-fs error .*`, "EXT4-fs error (device sda1): bad block bitmap"},
	{`EXT4-fs warning .*`, "EXT4-fs warning (device sda1): index full"},
	{`XFS \(.+\): .*Shutting down`, "XFS (dm-0): Log error. Shutting down filesystem"},
	{`BTRFS .*: forced readonly`, "BTRFS info (device sdb): forced readonly"},
	{`(I/O|critical medium) error, dev (sd|vd|nvme)[a-z0-9]+`, "I/O error, dev sdc, sector 8"},
	{`Buffer I/O error .*`, "Buffer I/O error on device sdc1"},
	{`nvme[0-9]+: Disabling device`, "nvme nvme0: Disabling device after reset failure"},
	{`nvme[0-9]+: I/O [0-9]+ QID [0-9]+ timeout`, "nvme nvme1: I/O 12 QID 3 timeout, aborting"},
	{`md/raid[0-9]+:.*Disk failure`, "md/raid1:md0: Disk failure on sdb1"},
	{`task .+:[0-9]+ blocked for more than [0-9]+ seconds`, "INFO: task sync:81 blocked for more than 120 seconds."},
	{`soft lockup - CPU#[0-9]+ stuck`, "watchdog: BUG: soft lockup - CPU#3 stuck for 22s!"},
	{`hard LOCKUP`, "Watchdog detected hard LOCKUP on cpu 2"},
	{`rcu_[a-z]+ (self-)?detected stall`, "rcu: INFO: rcu_sched self-detected stall on CPU"},
	{`: [0-9a-f]+ \[#[0-9]+\]`, "Oops: 0002 [#1] SMP"},
	{`NULL pointer dereference`, "BUG: kernel NULL pointer dereference, address: 0"},
	{`kernel BUG at .+:[0-9]+`, "kernel BUG at mm/slub.c:379!"},
	{`Killed process [0-9]+ \(.*\) total-vm:`, "Killed process 7 (java) total-vm:90kB"},
	{`page allocation failure: order:[0-9]+`, "java: page allocation failure: order:4"},
	{`EDAC MC[0-9]+: [0-9]+ UE`, "EDAC MC0: 1 UE on DIMM 2"},
	{`CE memory read error`, "EDAC MC1: 1 CE memory read error on DIMM 0"},
	{`\[Hardware Error\]: event severity: fatal`, "{1}[Hardware Error]: event severity: fatal"},
	{`temperature above threshold`, "CPU4: Core temperature above threshold"},
	{`AER: Uncorrected \((Fatal|Non-Fatal)\)`, "pcieport 0000:00:01.0: AER: Uncorrected (Fatal) error"},
	{`NVRM: Xid \([^)]+\): (48|79),`, "NVRM: Xid (PCI:0000:3b:00): 79, pid=1"},
	{`amdgpu.*GPU reset begin`, "amdgpu 0000:03:00.0: GPU reset begin!"},
	{`NETDEV WATCHDOG: .* timed out`, "NETDEV WATCHDOG: eth0: transmit queue 0 timed out"},
	{`unregister_netdevice: waiting for [a-z0-9]+`, "unregister_netdevice: waiting for lo to become free"},
	{`nf_conntrack: table full`, "nf_conntrack: table full, dropping packet"},
	{`nfs: server .+ not responding`, "nfs: server files not responding, still trying"},
}

const benchLog = "root/var/log/kern.log"

// watchingFaults returns a machine with a check, and a taint, for each of the faults.
func watchingFaults(r *rig.Rig, name string) *rig.Machine {
	config := "checks:\n"
	for i, fault := range faults {
		config += fmt.Sprintf("  - {name: f%d, logFile: {path: /var/log/kern.log, pattern: '%s'}, taint: 'f%[1]d:NoSchedule', maxNodes: 100%%}\n", i, fault.pattern)
	}
	m := r.Machine(name, config)
	m.Write(benchLog, "")
	return m
}

func taintOf(fault int) string { return fmt.Sprintf("taint f%d:NoSchedule", fault) }

func startReading(m *rig.Machine) *rig.Agent {
	a := m.Start(unpaced)
	a.AwaitMetric(float64(len(faults)), "muster_check_state", `state="passing"`)
	return a
}

func BenchmarkLogLine(b *testing.B) {
	r := rig.Private(b)
	bare := barePatch(r, usual)
	tick := time.Tick(100 * time.Millisecond)
	var taints, patches samples
	// A fault is raised once in a boot, so each round takes a new machine.
	for round := range 4 {
		m := watchingFaults(r, fmt.Sprint("logged-", round))
		a := startReading(m)
		log, err := os.OpenFile(m.Path(benchLog), os.O_WRONLY|os.O_APPEND, 0)
		rig.Must(b, err)
		next := watchNode(m.Node)
		for i, fault := range faults {
			<-tick
			began := time.Now()
			_, err := log.WriteString(fault.line + "\n")
			rig.Must(b, err)
			taints.add(next(taintOf(i)).Sub(began))
			<-tick
			patches.add(bare())
		}
		a.Stop()
		rig.Must(b, log.Close())
	}
	compare("log line to taint, median", taints, patches, 0.5, 3)
}

// chatter returns a busy node's kernel log, in which nothing is wrong.
func chatter(prefix string, lines int) []byte {
	formats := []string{
		"cni0: port %d(veth%x) entered forwarding state",
		"IPv6: ADDRCONF(NETDEV_CHANGE): cali%d%x: link becomes ready",
		"EXT4-fs (nvme%dn1): mounted filesystem %x with ordered data mode. Quota mode: none.",
		"XFS (dm-%d): Ending clean mount of %x",
		`audit: type=1400 audit(%d.120:77): apparmor="STATUS" operation="profile_load" name="cri-%x" comm="apparmor_parser"`,
		"IN=eth0 OUT= SRC=10.0.3.7 DST=10.0.9.2 LEN=60 TTL=63 PROTO=TCP SPT=%d DPT=443 SYN MARK=0x%x",
		"nvme nvme%d: rescanning namespaces, event %x",
		"worker[%d]: segfault at %x ip 00007f3a sp 00007ffd error 4 in libc.so.6",
	}
	random := rand.New(rand.NewPCG(1, 1))
	var text bytes.Buffer
	for i := range lines {
		fmt.Fprintf(&text, "%s[%d.%06d] ", prefix, i/100, random.IntN(1e6))
		fmt.Fprintf(&text, formats[random.IntN(len(formats))]+"\n", random.IntN(1000), random.Uint32())
	}
	return text.Bytes()
}

// monitoringFaults is watchingFaults, with the patterns in a monitor of node-problem-detector's.
func monitoringFaults(r *rig.Rig, name string) *rig.Machine {
	config := "npdPlugins: [monitor.json]\nchecks:\n"
	var conditions, rules []string
	for i, fault := range faults {
		config += fmt.Sprintf("  - {name: f%d, taint: 'f%[1]d:NoSchedule', maxNodes: 100%%}\n", i)
		conditions = append(conditions, fmt.Sprintf(`{"type": "F%d", "reason": "Fine"}`, i))
		rules = append(rules, fmt.Sprintf(`{"type": "permanent", "condition": "F%d", "reason": "F%[1]d", "pattern": %q}`, i, fault.pattern+".*"))
	}
	m := r.Machine(name, config)
	m.Write("monitor.json", fmt.Sprintf(`{"plugin": "filelog", "logPath": "/var/log/kern.log", "lookback": "1h",
		"pluginConfig": {"timestamp": "^.{15}", "timestampFormat": "Jan _2 15:04:05", "message": "kernel: \\[.*\\] (.*)"},
		"conditions": [%s], "rules": [%s]}`, strings.Join(conditions, ","), strings.Join(rules, ",")))
	m.Write(benchLog, "")
	return m
}

func BenchmarkLogStorm(b *testing.B) {
	r := rig.Private(b)
	checks, monitor := watchingFaults(r, "stormed"), monitoringFaults(r, "monitored")
	a := startReading(checks)
	startReading(monitor)
	next := map[*rig.Machine]func(...string) time.Time{checks: watchNode(checks.Node), monitor: watchNode(monitor.Node)}
	var patterns []string
	for _, fault := range faults {
		patterns = append(patterns, fault.pattern)
	}
	prefix := time.Now().Format(time.Stamp) + " node kernel: "
	storm := string(chatter(prefix, 1_000_000))
	var ours, imported, grep samples
	for i, fault := range faults[:5] {
		// The storm comes all at once, as a rotation, and its last line shows that it has been read.
		text := storm + prefix + "[1.0] " + fault.line + "\n"
		read := func(m *rig.Machine) time.Duration {
			m.Write("storm", text)
			m.Remove(benchLog)
			began := time.Now()
			rig.Must(b, os.Rename(m.Path("storm"), m.Path(benchLog)))
			return next[m](taintOf(i)).Sub(began)
		}
		ours.add(read(checks))
		imported.add(read(monitor))
		began := time.Now()
		count := rig.Run(b, "env", "LC_ALL=C", "grep", "-Ec", strings.Join(patterns, "|"), checks.Path(benchLog))
		grep.add(time.Since(began))
		if count != "1\n" {
			b.Fatalf("grep counts %q, want 1", count)
		}
	}
	compare("a million log lines, to grep -Ec", ours, grep, 0.5, 10)
	compare("those through npdPlugins, to logFile", imported, ours, 0.5, 3)
	report("peak resident in those storms", peakResident(a.Process), 32, "MiB", fmt.Sprint(len(faults), " patterns"))
}
