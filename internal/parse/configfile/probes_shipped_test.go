package configfile

import (
	"errors"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/probe"
)

// shippedLines has, for each log check in checks/, lines that must match and lines that must not.
var shippedLines = map[string]struct{ faults, harmless []string }{
	"filesystem": {
		[]string{
			"EXT4-fs (sdc1): shut down requested (2)",
			"XFS (sdc): Block device removal (0x20) detected at fs_bdev_mark_dead+0x3d/0x90 (fs/xfs/xfs_super.c:1180).  Shutting down filesystem.",
			"EXT4-fs (sda1): Remounting filesystem read-only",
			"XFS (dm-0): Metadata I/O Error (0x1) detected at xfs_trans_read_buf_map+0x27c/0x2e0 [xfs] (fs/xfs/xfs_trans_buf.c:296).  Shutting down filesystem.",
			"XFS (sdb): Filesystem has been shut down due to log error (0x2).",
			"BTRFS info (device sda2: state EA): forced readonly",
		},
		[]string{
			"EXT4-fs (sda1): re-mounted. Opts: errors=remount-ro", "XFS (sdb): Unmounting Filesystem",
			"ext4: Unknown parameter 'Remounting filesystem read-only'",
		},
	},
	"disk-errors": {
		[]string{
			"I/O error, dev nvme0n1, sector 2048 op 0x1:(WRITE) flags 0x0", "blk_update_request: critical medium error, dev sdb, sector 99 op 0x0:(READ)",
			"timeout error, dev sda, sector 8 op 0x1:(WRITE)",
		},
		[]string{
			"I/O error, dev loop3, sector 0 op 0x0:(READ)", "I/O error, dev fd0, sector 0 op 0x0:(READ)", "operation not supported error, dev sda, sector 8 op 0x9:(WRITE_ZEROES)",
			"overlayfs: failed to resolve 'I/O error, dev sda, sector 1': -2",
		},
	},
	"disk-lost": {
		[]string{
			"nvme nvme1: Disabling device after reset failure: -19", "nvme nvme0: Removing after probe failure status: -19",
			"sd 3:0:1:0: Device offlined - not ready after error recovery",
			"device offline error, dev sdc, sector 64 op 0x1:(WRITE)",
			"md/raid0md3: Disk failure on sdc1 detected, failing array.",
			"md/raid0:md3: Disk failure on sdc1 detected, failing array.",
			"md/raid1:md0: Disk failure on sdb1, disabling device.",
		},
		[]string{
			"nvme nvme0: I/O 11 QID 3 timeout, reset controller",
			"sr 2:0:0:0: Device offlined - not ready after error recovery",
			"md/raid1:md0: active with 2 out of 2 mirrors",
		},
	},
	"hung-task": {
		[]string{"INFO: task jbd2/sda1-8:311 blocked for more than 120 seconds.", "INFO: task kworker/u8:2:77 blocked in I/O wait for more than 245 seconds."},
		[]string{`"echo 0 > /proc/sys/kernel/hung_task_timeout_secs" disables this message.`},
	},
	"cpu-lockup": {
		[]string{
			"watchdog: BUG: soft lockup - CPU#3 stuck for 22s! [java:4410]", "NMI watchdog: Watchdog detected hard LOCKUP on cpu 7",
			"watchdog: CPU3: Watchdog detected hard LOCKUP on cpu 3",
			"watchdog: CPU 8 self-detected hard LOCKUP @ queued_spin_lock",
			"rcu: INFO: rcu_sched self-detected stall on CPU",
			"rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:",
			"INFO: rcu_sched detected stalls on CPUs/tasks: { 2}",
		},
		[]string{
			"NMI watchdog: Enabled. Permanently consumes one hw-PMU counter.",
			"rcu: INFO: rcu_sched detected expedited stalls on CPUs/tasks: { 3-... } 21 jiffies",
			"INFO: rcu_tasks detected stalls on tasks:",
		},
	},
	"kernel-oops": {
		[]string{
			"Oops: Oops: 0000 [#1] SMP NOPTI",
			"Oops: invalid opcode: 0000 [#1] PREEMPT_RT SMP",
			"divide error: 0000 [#1] SMP",
			"Internal error: Oops - BUG: 00000000f2000800 [#1]  SMP",
			"Oops: Kernel access of bad area, sig: 11 [#1]",
			"Oops [#1]",
			"Oops: 0002 [#1] PREEMPT SMP NOPTI", "Internal error: Oops: 0000000096000004 [#1] SMP",
			"general protection fault, probably for non-canonical address 0xdead000000000100: 0000 [#2] SMP",
		},
		[]string{
			"traps: app[812] general protection fault ip:7f3a sp:7ffc error:0 in libc.so.6", "app[812]: segfault at 0 ip 55d1 sp 7ffc error 4",
			"job: 1 [#2] invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0",
			"Oops: 0002 [#1][812]: segfault at 0 ip 55d1 sp 7ffc error 4",
			"[    812]  1000   812    90210      500    61440        0           999 Oops: 0002 [#1]",
			"NVRM: Xid (PCI:0000:3b:00): 13, pid=48, name=a: 0000 [#1]",
			"CPU: 1 PID: 812 Comm: Oops: 0002 [#1] Not tainted 6.1.0 #1",
		},
	},
	"hardware": {
		[]string{
			"Memory failure: 0x4d2a1: recovery action for dirty LRU page: Recovered",
			"amdgpu 0000:2a:00.0: amdgpu: 3 uncorrectable hardware errors detected in umc block",
			"amdgpu 0000:2a:00.0: amdgpu: {7}socket: 0, die: 1, 3 new uncorrectable hardware errors detected in umc block",
			"EDAC MC0: 1 UE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0 (channel:1 slot:0 page:0x1 offset:0x0 grain:32)",
			"mce: Uncorrected hardware memory error in user-access at 3710b3400", "{1}[Hardware Error]: event severity: fatal",
		},
		[]string{
			"EDAC MC0: 1 CE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0", "{1}[Hardware Error]: event severity: corrected",
			"[Hardware Error]: event severity: fatal",
			"{2}[Hardware Error]: event severity: recoverable",
			"amdgpu 0000:2a:00.0: amdgpu: 3 correctable hardware errors detected in umc block",
			"amdgpu 0000:2a:00.0: amdgpu: socket: 1, die: 1, 0 uncorrectable hardware errors detected in total in umc block",
		},
	},
	"oom-kill": {
		[]string{
			"Memory cgroup out of memory: Killed process 4410 (java) total-vm:90210kB, anon-rss:500kB", "Out of memory: Killed process 9 (a b) total-vm:1kB",
			"Out of memory (oom_kill_allocating_task): Killed process 9 (a) total-vm:1kB",
			"Killed process 9 (a) total-vm:1kB",
		},
		// The other lines of the same kill, which must not be Events of their own.
		[]string{"java invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0", "oom_reaper: reaped process 4410 (java), now anon-rss:0kB"},
	},
	"kubelet-restarts": {
		[]string{"kubelet.service: Scheduled restart job, restart counter is at 4."},
		[]string{"Started kubelet.service - Kubernetes Kubelet.", "virtual-kubelet.service: Scheduled restart job, restart counter is at 4."},
	},
	"container-runtime-restarts": {
		[]string{"containerd.service: Scheduled restart job, restart counter is at 1.", "crio.service: Scheduled restart job, restart counter is at 9."},
		[]string{"Stopping containerd.service - containerd container runtime..."},
	},
	"container-runtime-stuck": {
		[]string{
			`"Skipping pod synchronization" err="container runtime is down"`,
			`"Skipping pod synchronization" err="PLEG is not healthy: pleg was last seen active 3m5s ago; threshold is 3m0s"`,
		},
		[]string{`"Skipping pod synchronization" err="[container runtime status check may not have completed yet, PLEG is not healthy: pleg has yet to be successful]"`},
	},
	"nvidia-xid": {
		[]string{
			"NVRM: GPU 0000:2a:00.0: GPU has fallen off the bus.",
			`NVRM: The NVIDIA GPU 0000:2a:00.0\x0aNVRM: (PCI ID: 10de:2330) installed in this system has\x0aNVRM: fallen off the bus and is not responding`,
			"NVRM: GPU 0000:2a:00.0: RmInitAdapter failed! (0x23:0x65:1400)",
			"NVRM: nvCheckOkFailedNoLog: Check failed: Reset required [NV_ERR_RESET_REQUIRED] (0x00000062)",
			"NVRM: Xid (PCI:0000:2a:00): 149, NETIR_LINK_EVT  Fatal   XC0 i0 Link 03",
			"NVRM: Xid (PCI:0000:2a:00): 145, pid=7, name=train, RLW_REMAP Fatal XC1 i0 Link 00",
			"NVRM: Xid (PCI:0000:2a:00): 155, NVLINK: SW Defined Error",
			"nvidia-nvswitch1: SXid (PCI:0000:c4:00.0): 20034, Fatal, Link 12",
			"NVRM: Xid (PCI:0000:3b:00): 79, pid=1204, name=python, GPU has fallen off the bus.",
			"NVRM: Xid (PCI:0000:3b:00): 48, pid='<unknown>', name=<unknown>, An uncorrectable double bit error",
			"NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)",
		},
		[]string{
			"NVRM: Xid (PCI:0000:2a:00): 149, NETIR_LINK_DOWN Nonfatal XC0 i0 Link 03",
			"NVRM: Xid (PCI:0000:2a:00): 145, pid=7, name=a Fatal b, RLW_REMAP Nonfatal XC1 i0 Link 00",
			"nvidia-nvswitch1: SXid (PCI:0000:c4:00.0): 12028, Non-fatal, Link 32",
			"NVRM: Xid (PCI:0000:79:00): 13, pid=48, name=a): 79, Graphics Exception", "NVRM: Xid (PCI:0000:3b:00): 31, pid=1204, MMU Fault",
			"NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)",
		},
	},
	"nvidia-memory": {
		[]string{"NVRM: Xid (PCI:0000:3b:00): 63, pid=1896, Row Remapper: New row marked for remapping"},
		[]string{"NVRM: Xid (PCI:0000:3b:00): 43, pid=63, Ch 00000008"},
	},
}

func TestShippedChecks(t *testing.T) {
	tested := 0
	for _, path := range glob(t, "../../../checks/*.yaml") {
		config, err := Load(hostfs.OS, config.Flags{Config: path, AttributePrefix: config.DefaultAttributePrefix})
		must(t, err)
		equal(t, nil, config.Warnings)
		for _, c := range config.Checks {
			if c.Taint != nil || c.Required || c.Condition == "" && !c.Event {
				t.Errorf("%s must report, and do nothing else", c.Name)
			}
			if log, ok := c.Probe.(probe.Log); ok {
				testShippedPattern(t, c.Name, log)
				tested++
			}
		}
	}
	equal(t, len(shippedLines), tested)
}

func testShippedPattern(t *testing.T, name string, log probe.Log) {
	pattern, err := log.Compile()
	must(t, err)
	if log.Source.Kind == probe.KernelLog && !log.Selection.KernelOnly || log.Source.Kind == probe.Journal && log.Selection.Unit == "" {
		t.Errorf("%s believes what any program logs", name)
	}
	lines := shippedLines[name]
	if len(lines.faults) == 0 || len(lines.harmless) == 0 {
		t.Errorf("%s needs a line that matches and one that does not", name)
	}
	for _, line := range lines.faults {
		if !pattern.MatchString(line) {
			t.Errorf("%s misses %q", name, line)
		}
	}
	for _, line := range lines.harmless {
		if pattern.MatchString(line) {
			t.Errorf("%s matches %q", name, line)
		}
	}
}

func TestShippedChecksLoadWhereTheyAreNotInstalled(t *testing.T) {
	clone, err := filepath.Abs("../../../checks")
	must(t, err)
	for _, name := range []string{"kernel.yaml", "*.yaml"} {
		got := mustLoad(t, header+"include: "+shippedDir+"/"+name, config.Flags{})
		want := mustLoad(t, header+"include: "+clone+"/"+name, config.Flags{})
		equal(t, len(want.Checks), len(got.Checks))
		equal(t, want.Checks[0].ProbeID, got.Checks[0].ProbeID)
	}
	if _, err := load(t, header+"include: "+shippedDir+"/kernl.yaml", config.Flags{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a misspelt name gives %v", err)
	}
}

func TestAnyShippedCheckTakesATaintHoweverManyFilesAreIncluded(t *testing.T) {
	include := header + "include: " + shippedDir + "/*.yaml\n"
	shipped := mustLoad(t, include, config.Flags{}).Checks
	for i, c := range shipped {
		if c.Event {
			continue
		}
		got := mustLoad(t, include+"checks: [{name: "+c.Name+", taint: 'a:NoSchedule'}, {name: mine, file: /}]", config.Flags{}).Checks
		equal(t, len(shipped)+1, len(got))
		equal(t, "a", got[i].Taint.Key)
		equal(t, "mine", got[len(shipped)].Name)
	}
}
