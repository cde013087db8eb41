apiVersion: muster.internal/v1
labels: {example.com/cpus: "${cpu-count}", example.com/rack: r1}
annotations: {example.com/note: 'say "hi"'}
taints: ["dedicated=db:NoSchedule"]
resources: {example.com/dongles: 2}
checks:
  - {name: up, exec: ["true"], interval: 200ms, condition: Up, gate: boot, taint: "starting:NoSchedule"}
  - {name: closed, exec: ["false"], interval: 200ms, gate: boot, taint: "closed:NoSchedule"}
  - {name: disk, exec: ["false"], interval: 200ms, condition: DiskHealthy, taint: "sick:NoSchedule", maxNodes: 2, per: example.com/rack}
  - {name: xid, logFile: {path: /var/log/app.log, pattern: Xid}, condition: GPUHealthy, taint: "gpu:NoSchedule", budget: health}
  - {name: array, logFile: {path: /var/log/app.log, pattern: rebuild}, until: cleared, condition: ArrayHealthy, taint: "array:NoSchedule", budget: health}
  - {name: heat, logFile: {path: /var/log/app.log, pattern: hot}, until: 24h, taint: "hot:NoSchedule", budget: health}
  - {name: mended, logFile: {path: /var/log/app.log, pattern: cable}, condition: CableHealthy, taint: "cable:NoSchedule", budget: health}
  - {name: quiet, logFile: {path: /var/log/app.log, pattern: fan}, condition: FanHealthy, taint: "fan:NoSchedule", budget: health}
  - {name: oom, logFile: {path: /var/log/app.log, pattern: Killed}, notifyOnly: true}
budgets:
  health: {maxNodes: 50%}
rollout: {maxNodes: 1, soak: 24h}
