# Written by `make generate` from manifests/gates. Do not edit.
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingAdmissionPolicy
  metadata:
    name: $(NAME)-gates
  spec:
    failurePolicy: Ignore
    matchConstraints:
      objectSelector: {}
      resourceRules:
      - apiGroups:
        - ""
        apiVersions:
        - v1
        operations:
        - CREATE
        resources:
        - nodes
    mutations:
    - jsonPatch:
        expression: '(has(object.spec.taints) ? [] : [JSONPatch{op: ''add'', path:
          ''/spec/taints'', value: []}]) + variables.missing.map(t, JSONPatch{op:
          ''add'', path: ''/spec/taints/-'', value: t})'
      patchType: JSONPatch
    reinvocationPolicy: IfNeeded
    variables:
    - expression: '""'
      name: listed
    - expression: 'variables.listed.split('','').map(text, text.trim().split('':''))
        .filter(parts, size(parts) == 2 && parts[1] in [''NoSchedule'', ''PreferNoSchedule''])
        .map(parts, {''key'': parts[0].split(''='')[0], ''value'': (parts[0].split(''='',
        2) + [''''])[1], ''effect'': parts[1]}) .filter(t, !format.qualifiedName().validate(t.key).hasValue()
        && !format.labelValue().validate(t.value).hasValue())'
      name: valid
    - expression: object.spec.?taints.orValue([]).map(t, t.key + ':' + t.effect)
      name: taken
    - expression: variables.valid.transformList(i, t, !(t.key + ':' + t.effect in
        variables.taken) && !variables.valid.exists(j, other, j < i && other.key ==
        t.key && other.effect == t.effect), t)
      name: missing
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingAdmissionPolicyBinding
  metadata:
    name: $(NAME)-gates
  spec:
    policyName: $(NAME)-gates
