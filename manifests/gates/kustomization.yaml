# Gives each new Node the taints of the config's gates, with no kubelet flag. It needs
# Kubernetes 1.36; v1beta1/ is for an earlier cluster that has the feature on.
#
# It does nothing without from-daemonset/. docs/autoscalers.md has an overlay.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - policy.yaml
configurations:
  - references.yaml
