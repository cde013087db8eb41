# List this after its parent on Kubernetes 1.34 and 1.35, where the API server needs
# --feature-gates=MutatingAdmissionPolicy=true and
# --runtime-config=admissionregistration.k8s.io/v1beta1=true.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: MutatingAdmissionPolicy.*, name: muster-gates}
    patch: '- {op: replace, path: /apiVersion, value: admissionregistration.k8s.io/v1beta1}'
