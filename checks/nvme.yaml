# The health logs of NVMe drives, which only root may read. In a pod that takes
# full host access, and under systemd the nvme lines in host-access.conf. The
# check sets no taint, and on a host with no such drive no condition.
apiVersion: muster.internal/v1
checks:
  - name: nvme-health
    nvme: {optional: true}
    interval: 1m
    condition: NVMeHealthy
    reason: DriveFailing
