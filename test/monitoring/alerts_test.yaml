# Each alert is quiet at first, then fires for n1 and not for the healthy n2.
rule_files: [rules.yaml]
tests:
  - name: MusterDown
    interval: 1m
    input_series:
      - {series: 'up{job="muster",node="n1"}', values: 0x20}
      - {series: 'up{job="muster",node="n2"}', values: 1x20}
      - {series: 'up{job="other",node="n2"}', values: 0x20}
    alert_rule_test:
      - {alertname: MusterDown, eval_time: 9m}
      - alertname: MusterDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: muster, node: n1}
            exp_annotations:
              summary: muster does not answer on n1, so its labels and taints are frozen.
  - name: MusterStuck
    interval: 1m
    input_series:
      - {series: 'muster_last_success_timestamp_seconds{node="n1"}', values: 0x20}
      - {series: 'muster_last_success_timestamp_seconds{node="n2"}', values: 0+60x20}
    alert_rule_test:
      - {alertname: MusterStuck, eval_time: 14m}
      - alertname: MusterStuck
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: muster cannot reconcile n1. Run `muster status` there.
  - name: MusterConfigStale
    interval: 1m
    input_series:
      - {series: 'muster_config_stale{node="n1"}', values: 1x20}
      - {series: 'muster_config_stale{node="n2"}', values: 1 1 0x18}
    alert_rule_test:
      - {alertname: MusterConfigStale, eval_time: 4m}
      - alertname: MusterConfigStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: The config on n1 is broken, and muster would not start with it.
  - name: MusterKeysHeld
    interval: 1m
    input_series:
      - {series: 'muster_keys_skipped{node="n1",reason="held"}', values: 2x70}
      - {series: 'muster_keys_skipped{node="n2",reason="foreign"}', values: 2x70}
    alert_rule_test:
      - {alertname: MusterKeysHeld, eval_time: 59m}
      - alertname: MusterKeysHeld
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: info, node: n1, reason: held}
            exp_annotations:
              summary: Keys on n1 wait for a source or a check. Run `muster status` there.
  - name: MusterKeysNotWritten
    interval: 1m
    input_series:
      - {series: 'muster_keys_skipped{node="n1",reason="refused"}', values: 1x40}
      - {series: 'muster_keys_skipped{node="n2",reason="foreign"}', values: 1x40}
    alert_rule_test:
      - {alertname: MusterKeysNotWritten, eval_time: 29m}
      - alertname: MusterKeysNotWritten
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, reason: refused}
            exp_annotations:
              summary: Keys on n1 are not written (refused). See its Events.
  - name: MusterRecordUnusable
    interval: 1m
    input_series:
      - {series: 'muster_record_usable{node="n1"}', values: 0x20}
      - {series: 'muster_record_usable{node="n2"}', values: 1x20}
    alert_rule_test:
      - {alertname: MusterRecordUnusable, eval_time: 9m}
      - alertname: MusterRecordUnusable
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: The ownership record on n1 is too large, or from a newer muster.
  - name: MusterBudgetFull
    interval: 1m
    input_series:
      - {series: 'muster_budget_waiting{node="n1",check="disk"}', values: 1x20}
      - {series: 'muster_budget_waiting{node="n3",check="disk"}', values: 1x20}
      - {series: 'muster_budget_waiting{node="n2",check="dns"}', values: 0x20}
    alert_rule_test:
      - {alertname: MusterBudgetFull, eval_time: 9m}
      - alertname: MusterBudgetFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, check: disk}
            exp_annotations:
              summary: The budget of check disk keeps its taint off 2 failing Nodes.
  - name: MusterCredentialExpiring
    interval: 1m
    input_series:
      - {series: 'muster_credential_remaining_seconds{node="n1"}', values: 1800-60x20}
      - {series: 'muster_credential_lifetime_seconds{node="n1"}', values: 3600x20}
      - {series: 'muster_credential_remaining_seconds{node="n2"}', values: 2400x20}
      - {series: 'muster_credential_lifetime_seconds{node="n2"}', values: 3600x20}
    alert_rule_test:
      - {alertname: MusterCredentialExpiring, eval_time: 9m}
      - alertname: MusterCredentialExpiring
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: muster on n1 is not renewing its token. Enroll it again if it expires.
  - name: MusterCheckFailing
    interval: 1m
    input_series:
      - {series: 'muster_check_state{node="n1",check="disk",state="failing"}', values: 1x20}
      - {series: 'muster_check_state{node="n2",check="disk",state="failing"}', values: 1x20}
      - {series: 'muster_check_silence_remaining_seconds{node="n2",check="disk"}', values: 3600-60x20}
    alert_rule_test:
      - {alertname: MusterCheckFailing, eval_time: 14m}
      - alertname: MusterCheckFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, check: disk, state: failing}
            exp_annotations:
              summary: Check disk fails on n1. Run `muster why n1`.
  - name: MusterCheckUnknown
    interval: 1m
    input_series:
      - {series: 'muster_check_state{node="n1",check="oops",state="unknown"}', values: 1x20}
      - {series: 'muster_check_state{node="n3",check="oops",state="unknown"}', values: 1x20}
      - {series: 'muster_check_state{node="n2",check="disk",state="unknown"}', values: 0x20}
    alert_rule_test:
      - {alertname: MusterCheckUnknown, eval_time: 14m}
      - alertname: MusterCheckUnknown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, check: oops}
            exp_annotations:
              summary: Check oops cannot look on 2 Nodes, so it would miss a fault. Run `muster nodes --problems`.
  - name: MusterRepeatHeld
    interval: 1m
    input_series:
      - {series: 'muster_check_held{node="n1",check="xid"}', values: 1x10}
      - {series: 'muster_check_held{node="n2",check="xid"}', values: 0x10}
    alert_rule_test:
      - {alertname: MusterRepeatHeld, eval_time: 4m}
      - alertname: MusterRepeatHeld
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, check: xid}
            exp_annotations:
              summary: Check xid keeps failing on n1, which waits for `muster return`. Run `muster history n1`.
  - name: A Node that is out is quiet, also once it is off, and not once it is back
    interval: 1m
    input_series:
      - {series: 'muster_out{node="n1"}', values: 1x20 stale _x39 0x20}
      - {series: 'up{job="muster",node="n1"}', values: 1x20 0x39 1x20}
      - {series: 'muster_check_state{node="n1",check="disk",state="failing"}', values: 1x20}
      - {series: 'muster_check_state{node="n1",check="oops",state="unknown"}', values: 1x20}
      - {series: 'muster_check_held{node="n1",check="xid"}', values: 1x20 stale _x39 1x20}
      - {series: 'up{job="muster",node="dead"}', values: 0x80}
      - {series: 'kube_node_spec_taint{node="dead",key="muster.internal/out"}', values: 1x80}
    alert_rule_test:
      - {alertname: MusterCheckFailing, eval_time: 19m}
      - {alertname: MusterCheckUnknown, eval_time: 19m}
      - {alertname: MusterRepeatHeld, eval_time: 19m}
      - {alertname: MusterDown, eval_time: 55m}
      - alertname: MusterRepeatHeld
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, check: xid}
            exp_annotations:
              summary: Check xid keeps failing on n1, which waits for `muster return`. Run `muster history n1`.
  - name: MusterGateStuck
    interval: 1m
    input_series:
      - {series: 'muster_gate_closed{node="n1",check="cni"}', values: 1x40}
      - {series: 'muster_gate_closed{node="n2",check="cni"}', values: 1x5 0x35}
    alert_rule_test:
      - {alertname: MusterGateStuck, eval_time: 29m}
      - alertname: MusterGateStuck
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, check: cni}
            exp_annotations:
              summary: Gate cni keeps pods off n1. Run `muster why n1`.
  - name: MusterRolloutStalled
    interval: 1m
    input_series:
      - {series: 'muster_rollout_waits_for{node="n1",reason="turn"}', values: 1x60}
      - {series: 'muster_rollout_waits_for{node="n2",reason="turn"}', values: 1x15 0x45}
    alert_rule_test:
      - {alertname: MusterRolloutStalled, eval_time: 40m}
      - alertname: MusterRolloutStalled
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 1 Nodes wait for a rollout that does not advance. Run `muster rollout status`.
  - name: MusterRolloutHalted
    interval: 1m
    input_series:
      - {series: 'muster_rollout_halting{node="n1"}', values: 1x4 0x20}
      - {series: 'muster_rollout_waits_for{node="n2",reason="halted"}', values: 0x9 1x15}
    alert_rule_test:
      - alertname: MusterRolloutHalted
        eval_time: 3m
        exp_alerts: &halted
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: An edit has halted. Run `muster rollout status`.
      - {alertname: MusterRolloutHalted, eval_time: 8m}
      - {alertname: MusterRolloutHalted, eval_time: 13m, exp_alerts: *halted}
  - name: MusterRolloutNeedsAPerson
    interval: 1m
    input_series:
      - {series: 'muster_rollout_waits_for{node="n1",reason="approval"}', values: 1x20}
      - {series: 'muster_rollout_waits_for{node="n2",reason="turn"}', values: 1x20}
    alert_rule_test:
      - {alertname: MusterRolloutNeedsAPerson, eval_time: 9m}
      - alertname: MusterRolloutNeedsAPerson
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, reason: approval}
            exp_annotations:
              summary: An edit waits for approval on 1 Nodes. Run `muster rollout status`.
  - name: MusterPauseEndless
    interval: 1m
    input_series:
      - {series: 'muster_pause_remaining_seconds{node="n1"}', values: 999999x70}
      - {series: 'muster_pause_remaining_seconds{node="n2"}', values: 7200-60x70}
    alert_rule_test:
      - {alertname: MusterPauseEndless, eval_time: 59m}
      - alertname: MusterPauseEndless
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: muster is paused on n1 for over a day more, or with no end.
  - name: MusterSilenceEndless
    interval: 1m
    input_series:
      - {series: 'muster_check_silence_remaining_seconds{node="n1",check="disk"}', values: 9999999-60x70}
      - {series: 'muster_check_silence_remaining_seconds{node="n2",check="disk"}', values: 86400-60x70}
    alert_rule_test:
      - {alertname: MusterSilenceEndless, eval_time: 59m}
      - alertname: MusterSilenceEndless
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, check: disk}
            exp_annotations:
              summary: Check disk is silenced on n1 for over a week more.
