# The DaemonSet's agent starts after its Node exists, too late to close a gate.
#
# What the policy needs of the DaemonSet is copied in, and is no param: once nothing
# uses a kind of param, an API server stops watching that kind until it restarts.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: muster-gates}
spec:
  # A broken policy must keep no Node out.
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    # The DaemonSet's Nodes. On any other, nothing would lift the taint.
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [nodes]}
  variables:
    # Each is key[=value]:Effect, with commas between them.
    - name: listed
      expression: '""'
    # A taint that is invalid, or there twice, would have the Node refused.
    - name: valid
      expression: >-
        variables.listed.split(',').map(text, text.trim().split(':'))
        .filter(parts, size(parts) == 2 && parts[1] in ['NoSchedule', 'PreferNoSchedule'])
        .map(parts, {'key': parts[0].split('=')[0], 'value': (parts[0].split('=', 2) + [''])[1], 'effect': parts[1]})
        .filter(t, !format.qualifiedName().validate(t.key).hasValue() && !format.labelValue().validate(t.value).hasValue())
    - name: taken
      expression: >-
        object.spec.?taints.orValue([]).map(t, t.key + ':' + t.effect)
    - name: missing
      expression: >-
        variables.valid.transformList(i, t, !(t.key + ':' + t.effect in variables.taken) &&
        !variables.valid.exists(j, other, j < i && other.key == t.key && other.effect == t.effect), t)
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.spec.taints) ? [] : [JSONPatch{op: 'add', path: '/spec/taints', value: []}]) +
          variables.missing.map(t, JSONPatch{op: 'add', path: '/spec/taints/-', value: t})
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: muster-gates}
spec:
  policyName: muster-gates
