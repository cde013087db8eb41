# Faults that the kernel reports in its log. These checks need host access, and
# set no taint. To add one, include this file and name the check again:
#
#   include: [/usr/share/muster/checks/kernel.yaml]
#   checks:
#     - name: filesystem
#       taint: example.com/filesystem:NoSchedule
#
# A check with no `within` fails until the next reboot, or `muster clear`.
#
# The kernel repeats the names of processes and files, which a pod can choose. So
# the patterns are tied to the start of a line.
apiVersion: muster.internal/v1
checks:
  # ext4, XFS or btrfs has stopped writing, after an error or the loss of its disk.
  - name: filesystem
    kernelLog:
      pattern: '^(\S+ \(\S+\): (Remounting filesystem read-only|shut down requested)|XFS \(\S+\): .*(Shutting down filesystem|shut down due to log error)|BTRFS \w+ \([^)]+\): forced readonly)'
      kernelOnly: true
      hostDisks: true
    condition: FilesystemsHealthy
    reason: FilesystemStopped

  # Loop, floppy and optical devices are left out, since they fail harmlessly.
  - name: disk-errors
    kernelLog:
      pattern: '^(\w+: )?(I/O|critical medium|timeout) error, dev (sd|vd|xvd|nvme|mmcblk)\w+, sector'
      kernelOnly: true
      hostDisks: true
      count: 5
      within: 10m
    condition: DisksHealthy
    reason: DiskErrors

  # The NVMe driver, the SCSI layer or a RAID array has given a disk up.
  - name: disk-lost
    kernelLog:
      pattern: '^(nvme nvme\d+: (Disabling device after reset failure|Removing after probe failure)|sd \S+ .*Device offlined - |device offline error, dev |md/\S+ Disk failure on )'
      kernelOnly: true
      hostDisks: true
    condition: DisksHealthy
    reason: DiskLost

  # The kernel reports only ten of these in a boot, unless kernel.hung_task_warnings is -1.
  - name: hung-task
    kernelLog:
      pattern: '^INFO: task .+:\d+ blocked( in I/O wait)? for more than \d+ seconds'
      kernelOnly: true
      within: 15m
    condition: KernelResponsive
    reason: TaskHung

  # RCU's "expedited stalls" last milliseconds, and are left out.
  - name: cpu-lockup
    kernelLog:
      pattern: '^((NMI )?watchdog: |rcu: )?(BUG: soft lockup - CPU#\d+ stuck|(CPU ?\d+:? )?(Watchdog |self-)?detected hard LOCKUP|INFO: rcu_\w+ (self-detected stall|detected stalls) on CPU)'
      kernelOnly: true
      within: 15m
    condition: KernelResponsive
    reason: CPULockup

  # The first line of any oops ends with a count and the kernel's options, as in "Oops: 0002 [#1] SMP".
  - name: kernel-oops
    kernelLog:
      pattern: '^(Oops(: .+)?|Internal error: .+|Kernel BUG|[A-Za-z][\w ,()-]*: [0-9a-f]{4}( ilc:\d)?) \[#\d+\]( +[A-Z][A-Z0-9_]*)*$'
      kernelOnly: true
    condition: KernelStable
    reason: KernelOops

  # Errors that the memory, the firmware or an AMD GPU could not correct. The
  # firmware's records from the last boot have no {number}, and are left out.
  - name: hardware
    kernelLog:
      pattern: '^(EDAC MC\d+: \d+ UE |(mce: )?Uncorrected hardware memory error|Memory failure: 0x\w+: recovery action for |\{\d+\}\[Hardware Error\]: event severity: fatal|amdgpu .*\b[1-9]\d* (new )?uncorrectable hardware errors)'
      kernelOnly: true
    condition: HardwareHealthy
    reason: UncorrectedError

  # Usually a container at its own limit, which is no fault of the machine's.
  - name: oom-kill
    kernelLog:
      pattern: '^([\w ()]+: )?Killed process \d+ \(.*\) total-vm:'
      kernelOnly: true
    notifyOnly: true
    reason: OOMKill
