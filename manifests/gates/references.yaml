# Where an overlay's names must reach, beyond the places that kustomize knows.
nameReference:
  - group: admissionregistration.k8s.io
    kind: MutatingAdmissionPolicy
    fieldSpecs:
      - {group: admissionregistration.k8s.io, kind: MutatingAdmissionPolicyBinding, path: spec/policyName}
