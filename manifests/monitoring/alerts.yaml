# Without the Prometheus Operator, what is under spec is a rule file as it stands.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: muster, namespace: muster}
spec:
  groups:
    - name: muster
      rules:
        # A Node that is out raises no alert. One that is switched off stays out, and
        # kube-state-metrics, if you run it, knows of one that was dead already.
        - record: muster:out
          expr: >-
            max by (node) (muster_out == 1 or kube_node_spec_taint{key="muster.internal/out"})
            or (muster:out and on (node) up{job="muster"} == 0)
        - alert: MusterDown
          expr: up{job="muster"} == 0 unless on (node) muster:out
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: muster does not answer on {{ $labels.node }}, so its labels and taints are frozen.
        - alert: MusterStuck
          expr: time() - muster_last_success_timestamp_seconds > 300 unless on (node) muster:out
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: muster cannot reconcile {{ $labels.node }}. Run `muster status` there.
        - alert: MusterConfigStale
          expr: muster_config_stale == 1 unless on (node) muster:out
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The config on {{ $labels.node }} is broken, and muster would not start with it.
        - alert: MusterKeysHeld
          expr: muster_keys_skipped{reason="held"} > 0 unless on (node) muster:out
          for: 1h
          labels: {severity: info}
          annotations:
            summary: Keys on {{ $labels.node }} wait for a source or a check. Run `muster status` there.
        - alert: MusterKeysNotWritten
          expr: muster_keys_skipped{reason=~"refused|conflict|contested"} > 0 unless on (node) muster:out
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Keys on {{ $labels.node }} are not written ({{ $labels.reason }}). See its Events.
        - alert: MusterRecordUnusable
          expr: muster_record_usable == 0 unless on (node) muster:out
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The ownership record on {{ $labels.node }} is too large, or from a newer muster.
        - alert: MusterBudgetFull
          expr: sum by (check) (muster_budget_waiting) > 0
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: The budget of check {{ $labels.check }} keeps its taint off {{ $value }} failing Nodes.
        - alert: MusterCheckFailing
          expr: >-
            muster_check_state{state="failing"} == 1 unless ignoring (state) muster_check_on_trial == 1
            unless ignoring (state) muster_check_silence_remaining_seconds unless on (node) muster:out
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Check {{ $labels.check }} fails on {{ $labels.node }}. Run `muster why {{ $labels.node }}`.
        # A lack of access blinds a check on every Node at once, so this is one alert for all.
        - alert: MusterCheckUnknown
          expr: >-
            sum by (check) (muster_check_state{state="unknown"} == 1
            unless ignoring (state) muster_check_silence_remaining_seconds unless on (node) muster:out)
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Check {{ $labels.check }} cannot look on {{ $value }} Nodes, so it would miss a fault. Run `muster nodes --problems`.
        - alert: MusterRepeatHeld
          expr: muster_check_held == 1 unless muster_check_silence_remaining_seconds unless on (node) muster:out
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Check {{ $labels.check }} keeps failing on {{ $labels.node }}, which waits for `muster return`. Run `muster history {{ $labels.node }}`.
        - alert: MusterGateStuck
          expr: muster_gate_closed == 1 unless on (node) muster:out
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Gate {{ $labels.check }} keeps pods off {{ $labels.node }}. Run `muster why {{ $labels.node }}`.
        # The Nodes that wait speak too, since the one that halts an edit may be down.
        - alert: MusterRolloutHalted
          expr: count(muster_rollout_halting == 1 or muster_rollout_waits_for{reason="halted"} == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: An edit has halted. Run `muster rollout status`.
        - alert: MusterRolloutNeedsAPerson
          expr: count by (reason) (muster_rollout_waits_for{reason=~"approval|access"} == 1 unless on (node) muster:out)
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: An edit waits for {{ $labels.reason }} on {{ $value }} Nodes. Run `muster rollout status`.
        - alert: MusterRolloutStalled
          expr: count(muster_rollout_waits_for == 1) >= count(muster_rollout_waits_for offset 20m == 1)
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: '{{ $value }} Nodes wait for a rollout that does not advance. Run `muster rollout status`.'
        - alert: MusterPauseEndless
          expr: muster_pause_remaining_seconds > 86400 unless on (node) muster:out
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: muster is paused on {{ $labels.node }} for over a day more, or with no end.
        - alert: MusterSilenceEndless
          expr: muster_check_silence_remaining_seconds > 7 * 86400 unless on (node) muster:out
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: Check {{ $labels.check }} is silenced on {{ $labels.node }} for over a week more.
        - alert: MusterCredentialExpiring
          expr: muster_credential_remaining_seconds < muster_credential_lifetime_seconds / 2 unless on (node) muster:out
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: muster on {{ $labels.node }} is not renewing its token. Enroll it again if it expires.
