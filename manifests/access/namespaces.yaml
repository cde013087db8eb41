apiVersion: v1
kind: Namespace
metadata:
  name: muster
  labels:
    # For the host network and the read-only host mounts.
    pod-security.kubernetes.io/enforce: privileged
---
# Each ServiceAccount here is a host. Run nothing in this namespace.
apiVersion: v1
kind: Namespace
metadata:
  name: muster-hosts
