# Gives the policy the taints in the DaemonSet's annotation muster.internal/gates, and
# the DaemonSet's Nodes. List this directory under `transformers:`, which unlike a
# component see an overlay's patches.
#
# Tolerations cannot be copied. If you narrow them, select the Nodes by label too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - replacements.yaml
