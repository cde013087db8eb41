# yaml-language-server: $schema=muster.schema.json
apiVersion: muster.internal/v1
checks:
  # A filling disk keeps new pods away, on a tenth of the fleet at most.
  - name: disk
    diskFree: {path: /var/lib, min: 10%}
    condition: DiskHealthy
    taint: example.com/disk:NoSchedule
    maxNodes: 10%

  # After each boot, nothing is scheduled until the storage daemon answers.
  - name: storage
    http: http://127.0.0.1:9000/healthz
    interval: 2s
    taint: example.com/storage-starting:NoSchedule
    gate: boot

  # A broken GPU evicts its pods, on one Node in each zone at most.
  - name: gpu
    exec: [nvidia-smi, --list-gpus]
    interval: 1m
    timeout: 20s
    condition: GPUHealthy
    taint: example.com/gpu-broken:NoExecute
    maxNodes: 1
    per: topology.kubernetes.io/zone
