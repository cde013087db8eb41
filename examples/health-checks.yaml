# yaml-language-server: $schema=muster.schema.json
apiVersion: muster.internal/v1
checks:
  # A filling disk keeps new pods away, by default on a tenth of the fleet at most.
  # In a pod, all here but storage and clock need host access, and are unknown without it.
  - name: disk
    diskFree: {path: /var/lib, min: 10%, minInodes: 5%}
    condition: DiskHealthy
    taint: example.com/disk:NoSchedule

  # After each boot, nothing is scheduled until the storage daemon answers.
  - name: storage
    http: http://127.0.0.1:9000/healthz
    interval: 2s
    taint: example.com/storage-starting:NoSchedule
    gate: boot

  # A broken GPU evicts its pods, on one Node in each zone at most. On a host
  # with no nvidia-smi the check is unknown.
  - name: gpu
    exec: [nvidia-smi, --list-gpus]
    onHost: true
    interval: 1m
    timeout: 20s
    condition: GPUHealthy
    taint: example.com/gpu-broken:NoExecute
    maxNodes: 1
    per: topology.kubernetes.io/zone

  # A file system that the kernel has made read-only keeps pods away until a reboot,
  # and the third time in a week until `muster return`.
  - name: read-only
    kernelLog: {pattern: Remounting filesystem read-only}
    condition: FilesystemsWritable
    taint: example.com/read-only:NoSchedule

  # These only report.
  - {name: data, mount: {path: /data, writable: true}, condition: DataMounted}
  - {name: clock, clock: {maxOffset: 500ms}, condition: ClockSynchronized}
  - {name: reboot, fileAbsent: /run/reboot-required, condition: KernelCurrent}
