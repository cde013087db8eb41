# For the Prometheus Operator. Add it under `components:`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - podmonitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: muster-dashboard
    namespace: muster
    files: [dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
