# A host joins in three requests. It creates its ServiceAccount with a secret claim,
# shows that claim to get a token, and then marks the claim as spent.
# After `muster enroll --rejoin` the account is there, and open to the first claim.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-join}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [serviceaccounts, serviceaccounts/token]}
  matchConditions:
    # Nobody grants the second verb, so only an admin's "*" has it.
    - name: is-a-join-credential
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.requestResource.check('muster-joining').allowed() &&
        !authorizer.requestResource.check('muster-never-granted').allowed()
  variables:
    # A join credential's ServiceAccount is named after its prefix, and "join".
    - name: account
      expression: request.userInfo.username.split(':')[3]
    - name: new
      expression: dyn(object)
    - name: annotations
      expression: variables.new.metadata.?annotations.orValue({})
    - name: claims
      expression: >-
        request.operation == 'CREATE' || oldObject.metadata.?annotations[?'muster.internal/rejoin'].hasValue()
  validations:
    - expression: >-
        variables.account.matches('.join$') && !has(variables.new.metadata.generateName) &&
        request.name.startsWith(variables.account.substring(0, size(variables.account) - 4))
      message: a join credential may enroll only names that start with its prefix
      reason: Forbidden
    # The label brings in the two policies below.
    - expression: "variables.new.metadata.?labels.orValue({}) == {'muster.internal/joined': 'true'}"
      message: a join credential must label its requests muster.internal/joined=true, and nothing else
      reason: Forbidden
    - expression: >-
        !variables.claims ||
        size(variables.annotations) == 1 && size(variables.annotations[?'muster.internal/claim'].orValue('')) >= 26
      message: a join credential must show a claim, and no other annotation
      reason: Forbidden
    - expression: >-
        variables.claims || oldObject.metadata.?annotations[?'muster.internal/claim'].hasValue() &&
        variables.annotations == {'muster.internal/spent-claim': oldObject.metadata.annotations['muster.internal/claim']}
      message: a join credential may change an account only to spend the claim that it was made with
      reason: Forbidden
    - expression: >-
        !has(variables.new.metadata.finalizers) && !has(variables.new.metadata.ownerReferences) &&
        !has(variables.new.secrets) && !has(variables.new.imagePullSecrets) &&
        variables.new.?spec.?boundObjectRef.orValue(null) == null
      message: a join credential may make only plain accounts and tokens
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-join}
spec:
  policyName: muster-join
  validationActions: [Deny]
---
# A policy cannot look an object up, so this one runs once for each host's account.
# The label keeps that cost away from every request but a join's.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-join-claims}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: ServiceAccount}
  matchConstraints:
    objectSelector:
      matchLabels: {muster.internal/joined: "true"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts/token]}
  # Passing over the other accounts here is cheaper than doing so in a validation.
  matchConditions:
    - name: is-this-account
      expression: params.metadata.name == request.name
  validations:
    - expression: >-
        params.metadata.?annotations[?'muster.internal/claim'].orValue('') == object.metadata.annotations['muster.internal/claim']
      message: another host has joined or was enrolled under this name
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-join-claims}
spec:
  policyName: muster-join-claims
  # Every account in the request's namespace.
  paramRef: {selector: {}, parameterNotFoundAction: Deny}
  validationActions: [Deny]
---
# This one runs once for each Node, so that no host takes the name of a kubelet's.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-join-nodes}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Node}
  matchConstraints:
    objectSelector:
      matchLabels: {muster.internal/joined: "true"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts]}
  matchConditions:
    - name: has-this-nodes-name
      expression: params.metadata.name == request.name
    # An account that is restored from a backup has the label too, and has spent its claim.
    - name: makes-a-claim
      expression: object.metadata.?annotations[?'muster.internal/claim'].hasValue()
  validations:
    - expression: "false"
      message: a Node of this name exists
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-join-nodes}
spec:
  policyName: muster-join-nodes
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
