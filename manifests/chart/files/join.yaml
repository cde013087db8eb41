# Written by `make generate` from manifests/join. Do not edit.
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: $(NAME)-join
  rules:
  - apiGroups:
    - ""
    resources:
    - serviceaccounts
    verbs:
    - create
    - update
    - muster-joining
  - apiGroups:
    - ""
    resources:
    - serviceaccounts/token
    verbs:
    - create
    - muster-joining
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: $(NAME)-join
  spec:
    failurePolicy: Fail
    matchConditions:
    - expression: request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.requestResource.check('muster-joining').allowed() && !authorizer.requestResource.check('muster-never-granted').allowed()
      name: is-a-join-credential
    matchConstraints:
      resourceRules:
      - apiGroups:
        - ""
        apiVersions:
        - v1
        operations:
        - CREATE
        - UPDATE
        resources:
        - serviceaccounts
        - serviceaccounts/token
    validations:
    - expression: variables.account.matches('.join$') && !has(variables.new.metadata.generateName)
        && request.name.startsWith(variables.account.substring(0, size(variables.account)
        - 4))
      message: a join credential may enroll only names that start with its prefix
      reason: Forbidden
    - expression: 'variables.new.metadata.?labels.orValue({}) == {''muster.internal/joined'':
        ''true''}'
      message: a join credential must label its requests muster.internal/joined=true,
        and nothing else
      reason: Forbidden
    - expression: '!variables.claims || size(variables.annotations) == 1 && size(variables.annotations[?''muster.internal/claim''].orValue(''''))
        >= 26'
      message: a join credential must show a claim, and no other annotation
      reason: Forbidden
    - expression: 'variables.claims || oldObject.metadata.?annotations[?''muster.internal/claim''].hasValue()
        && variables.annotations == {''muster.internal/spent-claim'': oldObject.metadata.annotations[''muster.internal/claim'']}'
      message: a join credential may change an account only to spend the claim that
        it was made with
      reason: Forbidden
    - expression: '!has(variables.new.metadata.finalizers) && !has(variables.new.metadata.ownerReferences)
        && !has(variables.new.secrets) && !has(variables.new.imagePullSecrets) &&
        variables.new.?spec.?boundObjectRef.orValue(null) == null'
      message: a join credential may make only plain accounts and tokens
      reason: Forbidden
    variables:
    - expression: request.userInfo.username.split(':')[3]
      name: account
    - expression: dyn(object)
      name: new
    - expression: variables.new.metadata.?annotations.orValue({})
      name: annotations
    - expression: request.operation == 'CREATE' || oldObject.metadata.?annotations[?'muster.internal/rejoin'].hasValue()
      name: claims
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: $(NAME)-join-claims
  spec:
    failurePolicy: Fail
    matchConditions:
    - expression: params.metadata.name == request.name
      name: is-this-account
    matchConstraints:
      objectSelector:
        matchLabels:
          muster.internal/joined: "true"
      resourceRules:
      - apiGroups:
        - ""
        apiVersions:
        - v1
        operations:
        - CREATE
        resources:
        - serviceaccounts/token
    paramKind:
      apiVersion: v1
      kind: ServiceAccount
    validations:
    - expression: params.metadata.?annotations[?'muster.internal/claim'].orValue('')
        == object.metadata.annotations['muster.internal/claim']
      message: another host has joined or was enrolled under this name
      reason: Forbidden
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: $(NAME)-join-nodes
  spec:
    failurePolicy: Fail
    matchConditions:
    - expression: params.metadata.name == request.name
      name: has-this-nodes-name
    - expression: object.metadata.?annotations[?'muster.internal/claim'].hasValue()
      name: makes-a-claim
    matchConstraints:
      objectSelector:
        matchLabels:
          muster.internal/joined: "true"
      resourceRules:
      - apiGroups:
        - ""
        apiVersions:
        - v1
        operations:
        - CREATE
        resources:
        - serviceaccounts
    paramKind:
      apiVersion: v1
      kind: Node
    validations:
    - expression: "false"
      message: a Node of this name exists
      reason: Forbidden
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: $(NAME)-join
  spec:
    policyName: $(NAME)-join
    validationActions:
    - Deny
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: $(NAME)-join-claims
  spec:
    paramRef:
      parameterNotFoundAction: Deny
      selector: {}
    policyName: $(NAME)-join-claims
    validationActions:
    - Deny
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: $(NAME)-join-nodes
  spec:
    paramRef:
      parameterNotFoundAction: Allow
      selector: {}
    policyName: $(NAME)-join-nodes
    validationActions:
    - Deny
- apiVersion: v1
  kind: Namespace
  metadata:
    name: $(HOSTS)-join
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: $(NAME)-join
    namespace: $(HOSTS)
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: $(NAME)-join
  subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:serviceaccounts:$(HOSTS)-join
