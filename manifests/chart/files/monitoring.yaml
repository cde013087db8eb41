# Written by `make generate` from manifests/monitoring. Do not edit.
- apiVersion: v1
  data:
    dashboard.json: |
      {
        "uid": "muster",
        "title": "muster",
        "schemaVersion": 39,
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": [
          {"name": "datasource", "type": "datasource", "query": "prometheus"},
          {"name": "node", "type": "query", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "query": "label_values(up{job=\"muster\"}, node)", "refresh": 2, "multi": true, "includeAll": true, "allValue": ".*", "current": {"text": "All", "value": "$__all"}}
        ]},
        "panels": [
          {
            "id": 1,
            "type": "stat",
            "title": "Agents up",
            "gridPos": {"x": 0, "y": 0, "w": 2, "h": 4},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "options": {"colorMode": "none"},
            "targets": [{"refId": "A", "expr": "sum(up{job=\"muster\",node=~\"$node\"})", "instant": true}]
          },
          {
            "id": 2,
            "type": "stat",
            "title": "Agents down",
            "gridPos": {"x": 2, "y": 0, "w": 2, "h": 4},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "options": {"colorMode": "none"},
            "targets": [{"refId": "A", "expr": "sum(1 - up{job=\"muster\",node=~\"$node\"})", "instant": true}]
          },
          {
            "id": 3,
            "type": "stat",
            "title": "Broken configs",
            "gridPos": {"x": 4, "y": 0, "w": 2, "h": 4},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "options": {"colorMode": "none"},
            "targets": [{"refId": "A", "expr": "sum(muster_config_stale{job=\"muster\",node=~\"$node\"})", "instant": true}]
          },
          {
            "id": 4,
            "type": "stat",
            "title": "Failing checks",
            "gridPos": {"x": 6, "y": 0, "w": 3, "h": 4},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "options": {"colorMode": "none"},
            "targets": [{"refId": "A", "expr": "sum(muster_check_state{job=\"muster\",node=~\"$node\",state=\"failing\"})", "instant": true}]
          },
          {
            "id": 19,
            "type": "stat",
            "title": "Blind checks",
            "gridPos": {"x": 9, "y": 0, "w": 3, "h": 4},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "options": {"colorMode": "none"},
            "targets": [{"refId": "A", "expr": "sum(muster_check_state{job=\"muster\",node=~\"$node\",state=\"unknown\"})", "instant": true}]
          },
          {
            "id": 20,
            "type": "stat",
            "title": "Held repeats",
            "gridPos": {"x": 12, "y": 0, "w": 3, "h": 4},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "options": {"colorMode": "none"},
            "targets": [{"refId": "A", "expr": "sum(muster_check_held{job=\"muster\",node=~\"$node\"})", "instant": true}]
          },
          {
            "id": 21,
            "type": "stat",
            "title": "Nodes out",
            "gridPos": {"x": 15, "y": 0, "w": 3, "h": 4},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "options": {"colorMode": "none"},
            "targets": [{"refId": "A", "expr": "sum(muster_out{job=\"muster\",node=~\"$node\"})", "instant": true}]
          },
          {
            "id": 5,
            "type": "stat",
            "title": "Closed gates",
            "gridPos": {"x": 18, "y": 0, "w": 3, "h": 4},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "options": {"colorMode": "none"},
            "targets": [{"refId": "A", "expr": "sum(muster_gate_closed{job=\"muster\",node=~\"$node\"})", "instant": true}]
          },
          {
            "id": 6,
            "type": "stat",
            "title": "Waiting for a slot",
            "gridPos": {"x": 21, "y": 0, "w": 3, "h": 4},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "options": {"colorMode": "none"},
            "targets": [{"refId": "A", "expr": "sum(muster_budget_waiting{job=\"muster\",node=~\"$node\"})", "instant": true}]
          },
          {
            "id": 7,
            "type": "timeseries",
            "title": "Failing Nodes by check",
            "gridPos": {"x": 0, "y": 4, "w": 6, "h": 8},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []},
            "targets": [{"refId": "A", "expr": "sum by (check) (muster_check_state{job=\"muster\",node=~\"$node\",state=\"failing\"})", "legendFormat": "{{check}}"}]
          },
          {
            "id": 22,
            "type": "timeseries",
            "title": "Blind Nodes by check",
            "gridPos": {"x": 6, "y": 4, "w": 6, "h": 8},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []},
            "targets": [{"refId": "A", "expr": "sum by (check) (muster_check_state{job=\"muster\",node=~\"$node\",state=\"unknown\"})", "legendFormat": "{{check}}"}]
          },
          {
            "id": 8,
            "type": "timeseries",
            "title": "Budget slots held",
            "gridPos": {"x": 12, "y": 4, "w": 6, "h": 8},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []},
            "targets": [{"refId": "A", "expr": "sum by (check) (muster_budget_slot_held{job=\"muster\",node=~\"$node\"})", "legendFormat": "{{check}}"}]
          },
          {
            "id": 9,
            "type": "timeseries",
            "title": "Slowest run of each check",
            "gridPos": {"x": 18, "y": 4, "w": 6, "h": 8},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "fieldConfig": {"defaults": {"unit": "s", "min": 0}, "overrides": []},
            "targets": [{"refId": "A", "expr": "max by (check) (muster_check_duration_seconds{job=\"muster\",node=~\"$node\"})", "legendFormat": "{{check}}"}]
          },
          {
            "id": 10,
            "type": "timeseries",
            "title": "Changes",
            "gridPos": {"x": 0, "y": 12, "w": 8, "h": 8},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "fieldConfig": {"defaults": {"unit": "ops", "min": 0}, "overrides": []},
            "targets": [{"refId": "A", "expr": "sum by (kind) (rate(muster_changes_total{job=\"muster\",node=~\"$node\"}[5m]))", "legendFormat": "{{kind}}"}]
          },
          {
            "id": 11,
            "type": "timeseries",
            "title": "Repairs",
            "gridPos": {"x": 8, "y": 12, "w": 8, "h": 8},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "fieldConfig": {"defaults": {"unit": "ops", "min": 0}, "overrides": []},
            "targets": [{"refId": "A", "expr": "sum by (kind) (rate(muster_repairs_total{job=\"muster\",node=~\"$node\"}[5m]))", "legendFormat": "{{kind}}"}]
          },
          {
            "id": 12,
            "type": "timeseries",
            "title": "Keys not written",
            "gridPos": {"x": 16, "y": 12, "w": 8, "h": 8},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []},
            "targets": [{"refId": "A", "expr": "sum by (reason) (muster_keys_skipped{job=\"muster\",node=~\"$node\"})", "legendFormat": "{{reason}}"}]
          },
          {
            "id": 13,
            "type": "timeseries",
            "title": "Agents by config",
            "gridPos": {"x": 0, "y": 20, "w": 8, "h": 8},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []},
            "targets": [{"refId": "A", "expr": "sum by (hash) (muster_config_info{job=\"muster\",node=~\"$node\"})", "legendFormat": "{{hash}}"}]
          },
          {
            "id": 14,
            "type": "timeseries",
            "title": "Agents by version",
            "gridPos": {"x": 8, "y": 20, "w": 8, "h": 8},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []},
            "targets": [{"refId": "A", "expr": "sum by (version) (muster_build_info{job=\"muster\",node=~\"$node\"})", "legendFormat": "{{version}}"}]
          },
          {
            "id": 15,
            "type": "timeseries",
            "title": "Unreadable sources",
            "gridPos": {"x": 16, "y": 20, "w": 8, "h": 8},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []},
            "targets": [{"refId": "A", "expr": "sum by (source) (1 - muster_source_readable{job=\"muster\",node=~\"$node\"})", "legendFormat": "{{source}}"}]
          },
          {
            "id": 16,
            "type": "timeseries",
            "title": "API requests",
            "gridPos": {"x": 0, "y": 28, "w": 8, "h": 8},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "fieldConfig": {"defaults": {"unit": "reqps", "min": 0}, "overrides": []},
            "targets": [{"refId": "A", "expr": "sum by (verb, code) (rate(muster_api_requests_total{job=\"muster\",node=~\"$node\"}[5m]))", "legendFormat": "{{verb}} {{code}}"}]
          },
          {
            "id": 17,
            "type": "timeseries",
            "title": "Pass duration, p99",
            "gridPos": {"x": 8, "y": 28, "w": 8, "h": 8},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "fieldConfig": {"defaults": {"unit": "s", "min": 0}, "overrides": []},
            "targets": [{"refId": "A", "expr": "histogram_quantile(0.99, sum by (le) (rate(muster_pass_duration_seconds_bucket{job=\"muster\",node=~\"$node\"}[5m])))", "legendFormat": "p99"}]
          },
          {
            "id": 18,
            "type": "timeseries",
            "title": "Largest resident memory",
            "gridPos": {"x": 16, "y": 28, "w": 8, "h": 8},
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "fieldConfig": {"defaults": {"unit": "bytes", "min": 0}, "overrides": []},
            "targets": [{"refId": "A", "expr": "max(process_resident_memory_bytes{job=\"muster\",node=~\"$node\"})", "legendFormat": "max"}]
          }
        ]
      }
  kind: ConfigMap
  metadata:
    labels:
      grafana_dashboard: "1"
    name: $(NAME)-dashboard
    namespace: $(NAMESPACE)
- apiVersion: monitoring.coreos.com/v1
  kind: PodMonitor
  metadata:
    name: $(NAME)
    namespace: $(NAMESPACE)
  spec:
    podMetricsEndpoints:
    - interval: 60s
      port: metrics
      relabelings:
      - replacement: muster
        targetLabel: job
      - sourceLabels:
        - __meta_kubernetes_pod_node_name
        targetLabel: node
    selector:
      matchLabels:
        app.kubernetes.io/name: muster
- apiVersion: monitoring.coreos.com/v1
  kind: PrometheusRule
  metadata:
    name: $(NAME)
    namespace: $(NAMESPACE)
  spec:
    groups:
    - name: muster
      rules:
      - expr: max by (node) (muster_out == 1 or kube_node_spec_taint{key="muster.internal/out"})
          or (muster:out and on (node) up{job="muster"} == 0)
        record: muster:out
      - alert: MusterDown
        annotations:
          summary: muster does not answer on {{ $labels.node }}, so its labels and
            taints are frozen.
        expr: up{job="muster"} == 0 unless on (node) muster:out
        for: 10m
        labels:
          severity: warning
      - alert: MusterStuck
        annotations:
          summary: muster cannot reconcile {{ $labels.node }}. Run `muster status`
            there.
        expr: time() - muster_last_success_timestamp_seconds > 300 unless on (node)
          muster:out
        for: 10m
        labels:
          severity: warning
      - alert: MusterConfigStale
        annotations:
          summary: The config on {{ $labels.node }} is broken, and muster would not
            start with it.
        expr: muster_config_stale == 1 unless on (node) muster:out
        for: 5m
        labels:
          severity: warning
      - alert: MusterKeysHeld
        annotations:
          summary: Keys on {{ $labels.node }} wait for a source or a check. Run `muster
            status` there.
        expr: muster_keys_skipped{reason="held"} > 0 unless on (node) muster:out
        for: 1h
        labels:
          severity: info
      - alert: MusterKeysNotWritten
        annotations:
          summary: Keys on {{ $labels.node }} are not written ({{ $labels.reason }}).
            See its Events.
        expr: muster_keys_skipped{reason=~"refused|conflict|contested"} > 0 unless
          on (node) muster:out
        for: 30m
        labels:
          severity: warning
      - alert: MusterRecordUnusable
        annotations:
          summary: The ownership record on {{ $labels.node }} is too large, or from
            a newer muster.
        expr: muster_record_usable == 0 unless on (node) muster:out
        for: 10m
        labels:
          severity: warning
      - alert: MusterBudgetFull
        annotations:
          summary: The budget of check {{ $labels.check }} keeps its taint off {{
            $value }} failing Nodes.
        expr: sum by (check) (muster_budget_waiting) > 0
        for: 10m
        labels:
          severity: critical
      - alert: MusterCheckFailing
        annotations:
          summary: Check {{ $labels.check }} fails on {{ $labels.node }}. Run `muster
            why {{ $labels.node }}`.
        expr: muster_check_state{state="failing"} == 1 unless ignoring (state) muster_check_on_trial
          == 1 unless ignoring (state) muster_check_silence_remaining_seconds unless
          on (node) muster:out
        for: 15m
        labels:
          severity: warning
      - alert: MusterCheckUnknown
        annotations:
          summary: Check {{ $labels.check }} cannot look on {{ $value }} Nodes, so
            it would miss a fault. Run `muster nodes --problems`.
        expr: sum by (check) (muster_check_state{state="unknown"} == 1 unless ignoring
          (state) muster_check_silence_remaining_seconds unless on (node) muster:out)
        for: 15m
        labels:
          severity: warning
      - alert: MusterRepeatHeld
        annotations:
          summary: Check {{ $labels.check }} keeps failing on {{ $labels.node }},
            which waits for `muster return`. Run `muster history {{ $labels.node }}`.
        expr: muster_check_held == 1 unless muster_check_silence_remaining_seconds
          unless on (node) muster:out
        for: 5m
        labels:
          severity: warning
      - alert: MusterGateStuck
        annotations:
          summary: Gate {{ $labels.check }} keeps pods off {{ $labels.node }}. Run
            `muster why {{ $labels.node }}`.
        expr: muster_gate_closed == 1 unless on (node) muster:out
        for: 30m
        labels:
          severity: warning
      - alert: MusterRolloutHalted
        annotations:
          summary: An edit has halted. Run `muster rollout status`.
        expr: count(muster_rollout_halting == 1 or muster_rollout_waits_for{reason="halted"}
          == 1)
        for: 2m
        labels:
          severity: critical
      - alert: MusterRolloutNeedsAPerson
        annotations:
          summary: An edit waits for {{ $labels.reason }} on {{ $value }} Nodes. Run
            `muster rollout status`.
        expr: count by (reason) (muster_rollout_waits_for{reason=~"approval|access"}
          == 1 unless on (node) muster:out)
        for: 10m
        labels:
          severity: warning
      - alert: MusterRolloutStalled
        annotations:
          summary: '{{ $value }} Nodes wait for a rollout that does not advance. Run
            `muster rollout status`.'
        expr: count(muster_rollout_waits_for == 1) >= count(muster_rollout_waits_for
          offset 20m == 1)
        for: 10m
        labels:
          severity: warning
      - alert: MusterPauseEndless
        annotations:
          summary: muster is paused on {{ $labels.node }} for over a day more, or
            with no end.
        expr: muster_pause_remaining_seconds > 86400 unless on (node) muster:out
        for: 1h
        labels:
          severity: warning
      - alert: MusterSilenceEndless
        annotations:
          summary: Check {{ $labels.check }} is silenced on {{ $labels.node }} for
            over a week more.
        expr: muster_check_silence_remaining_seconds > 7 * 86400 unless on (node)
          muster:out
        for: 1h
        labels:
          severity: warning
      - alert: MusterCredentialExpiring
        annotations:
          summary: muster on {{ $labels.node }} is not renewing its token. Enroll
            it again if it expires.
        expr: muster_credential_remaining_seconds < muster_credential_lifetime_seconds
          / 2 unless on (node) muster:out
        for: 10m
        labels:
          severity: warning
