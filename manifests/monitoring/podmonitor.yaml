apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: muster, namespace: muster}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: muster}
  podMetricsEndpoints:
    - port: metrics
      interval: 60s
      # The alerts and the dashboard go by these two labels.
      relabelings:
        - {targetLabel: job, replacement: muster}
        - {targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
