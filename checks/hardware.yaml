# Faults that show in /sys. These checks need no host access, and set no taint.
# One whose hardware the host lacks sets no condition either. To add a taint, or
# to change a field, include this file and name the check again:
#
#   include: [/usr/share/muster/checks/hardware.yaml]
#   checks:
#     - name: devices
#       taint: example.com/hardware:NoSchedule
apiVersion: muster.internal/v1
checks:
  # After hardware is taken out on purpose, run `muster clear NODE --check devices`.
  - name: devices
    devices: {}
    interval: 1m
    failureThreshold: 2
    condition: DevicesHealthy
    reason: DeviceLostOrDegraded

  # Healthy links have correctable errors, and drivers cause non-fatal ones.
  - name: pcie-errors
    sysfs: {path: bus/pci/devices/*/aer_dev_fatal, field: TOTAL_ERR_FATAL, max: 0, optional: true}
    # A counter misses nothing between two runs.
    <<: &counter {interval: 2m, timeout: 10s, failureThreshold: 1, successThreshold: 1}
    condition: PCIeHealthy
    reason: PCIeFatalError

  - name: infiniband-flaps
    sysfs: {path: class/infiniband/*/ports/*/counters/link_downed, maxRise: 4, within: 24h, optional: true}
    <<: *counter
    condition: InfiniBandHealthy
    reason: LinkFlapping

  # A new MTU or ring size drops the link too, so a few drops mean nothing.
  - name: ethernet-flaps
    sysfs: {path: class/net/*/carrier_down_count, maxRise: 9, within: 1h, optional: true}
    <<: *counter
    condition: EthernetHealthy
    reason: LinkFlapping

  - name: bonds
    sysfs: {path: class/net/*/bonding_slave/mii_status, equals: [up, going back], optional: true}
    <<: &state {interval: 1m, timeout: 10s, failureThreshold: 2, successThreshold: 1}
    condition: BondsHealthy
    reason: BondMemberDown

  - name: raid
    sysfs: {path: block/md*/md/degraded, max: 0, optional: true}
    <<: *state
    failureThreshold: 1
    condition: RAIDHealthy
    reason: ArrayDegraded

  # Every state but "broken", which is all that RAID 0 shows of a lost member.
  - name: raid-state
    sysfs:
      path: block/md*/md/array_state
      equals: [clean, active, active-idle, write-pending, read-auto, readonly, suspended, inactive, clear]
      optional: true
    <<: *state
    failureThreshold: 1
    condition: RAIDHealthy
    reason: ArrayBroken

  - name: memory-uncorrected
    sysfs: {path: devices/system/edac/mc/mc*/ue_count, max: 0, optional: true}
    <<: *counter
    condition: MemoryHealthy
    reason: UncorrectedMemoryError

  - name: memory-corrected
    sysfs: {path: devices/system/edac/mc/mc*/ce_count, maxRise: 9, within: 24h, optional: true}
    <<: *counter
    condition: MemoryHealthy
    reason: ManyCorrectedMemoryErrors

  # Only drives in the machine: class/nvme also has pods' volumes.
  - name: nvme-state
    sysfs: {path: bus/pci/devices/*/nvme/*/state, equals: [live, new, resetting, connecting], optional: true}
    <<: *state
    condition: NVMeHealthy
    reason: DriveDead

  # The driver asks the GPU for each of these counts.
  - name: amd-gpu
    sysfs: {path: class/drm/card*/device/ras/*_err_count, field: ue, max: 0, optional: true}
    <<: *state
    interval: 2m
    condition: GPUHealthy
    reason: GPUUncorrectedError
