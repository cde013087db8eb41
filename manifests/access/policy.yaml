# RBAC cannot say "your own Node". This does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [nodes, nodes/status, events, serviceaccounts/token]}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [leases]}
  matchConditions:
    - name: is-an-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:muster:muster' ||
        request.userInfo.username.startsWith('system:serviceaccount:muster-hosts:')
  variables:
    # A host's ServiceAccount is named after its Node, and a pod's token names the pod's.
    - name: node
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:muster-hosts:')
        ? request.userInfo.username.split(':')[3]
        : request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
    - name: resource
      expression: request.resource.resource
    - name: new
      expression: "dyn(request.operation == 'DELETE' ? oldObject : object)"
    - name: old
      expression: "request.operation == 'CREATE' ? dyn({'metadata': {}, 'spec': {}}) : dyn(oldObject)"
    - name: newLabels
      expression: variables.new.metadata.?labels.orValue({})
    - name: oldLabels
      expression: variables.old.metadata.?labels.orValue({})
  validations:
    - expression: variables.node != ''
      message: this token names no Node; an agent needs its pod's own token, or one from `muster enroll`
      reason: Forbidden
    - expression: variables.resource != 'nodes' || variables.new.metadata.name == variables.node
      message: an agent may write only its own Node
      reason: Forbidden
    - expression: >-
        variables.resource != 'nodes' ||
        variables.old.spec.all(k, k == 'taints' || k in variables.new.spec) &&
        variables.new.spec.all(k, k == 'taints' || k in variables.old.spec && variables.new.spec[k] == variables.old.spec[k])
      message: an agent may change nothing in spec but taints
      reason: Forbidden
    - expression: >-
        variables.resource != 'nodes' ||
        variables.oldLabels.all(k, k in variables.newLabels || !('.' + k).contains('.node-restriction.kubernetes.io/')) &&
        variables.newLabels.all(k, k in variables.oldLabels && variables.newLabels[k] == variables.oldLabels[k] ||
        !('.' + k).contains('.node-restriction.kubernetes.io/'))
      message: an agent may not change node-restriction.kubernetes.io labels
      reason: Forbidden
    - expression: variables.new.metadata.?finalizers.orValue([]) == variables.old.metadata.?finalizers.orValue([])
      message: an agent may not change finalizers
      reason: Forbidden
    - expression: >-
        variables.resource != 'nodes' ||
        variables.new.metadata.?ownerReferences.orValue([]) == variables.old.metadata.?ownerReferences.orValue([])
      message: an agent may not change its Node's owner references
      reason: Forbidden
    - expression: >-
        variables.resource != 'leases' || (request.namespace == 'kube-node-lease'
        ? variables.new.metadata.name : variables.new.spec.?holderIdentity.orValue('')) == variables.node
      message: an agent may write only its own Lease and its own budget slots
      reason: Forbidden
    - expression: >-
        variables.resource != 'leases' ||
        variables.new.metadata.?ownerReferences.orValue([]).map(o, o.kind + '/' + o.name) == ['Node/' + variables.node]
      message: an agent's Leases must be owned by its Node, so that they go when it does
      reason: Forbidden
    - expression: >-
        variables.resource != 'events' ||
        variables.new.involvedObject.?kind.orValue('') == 'Node' && variables.new.involvedObject.?name.orValue('') == variables.node
      message: an agent may post Events only about its own Node
      reason: Forbidden
    - expression: variables.resource != 'serviceaccounts' || request.name == variables.node
      message: a host may renew only its own token
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster}
spec:
  policyName: muster
  validationActions: [Deny]
