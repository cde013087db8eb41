# An enrolled host may also create its Node, heartbeat, and renew its token.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-hosts}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-hosts}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-hosts}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:muster-hosts"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: muster-heartbeat, namespace: kube-node-lease}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: muster-heartbeat, namespace: kube-node-lease}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-heartbeat}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:muster-hosts"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: muster-renewal, namespace: muster-hosts}
rules:
  - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: muster-renewal, namespace: muster-hosts}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-renewal}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:muster-hosts"}
