apiVersion: muster.internal/v1
labels: {example.com/cpus: "${cpu-count}", example.com/rack: r1}
annotations: {example.com/note: 'say "hi"'}
taints: ["dedicated=db:NoSchedule"]
resources: {example.com/dongles: 4}
checks:
  - {name: up, exec: ["true"], interval: 200ms, condition: Up, gate: boot, taint: "starting:NoSchedule"}
  - {name: closed, exec: ["false"], interval: 200ms, gate: boot, taint: "closed:NoSchedule"}
  - {name: disk, exec: ["false"], interval: 200ms, condition: DiskHealthy, taint: "sick:NoSchedule", maxNodes: 2, per: example.com/rack}
