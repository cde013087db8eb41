apiVersion: builtin
kind: ReplacementTransformer
metadata: {name: gates-from-daemonset}
replacements:
  - source: {kind: DaemonSet, name: muster, fieldPath: "metadata.annotations.[muster.internal/gates]"}
    targets:
      - select: &policy {kind: MutatingAdmissionPolicy, name: muster-gates}
        fieldPaths: ["spec.variables.[name=listed].expression"]
        options: {delimiter: '"', index: 1}
  - source: {kind: DaemonSet, name: muster, fieldPath: spec.template.spec.nodeSelector}
    targets:
      - select: *policy
        fieldPaths: [spec.matchConstraints.objectSelector.matchLabels]
        options: {create: true}
  - source:
      kind: DaemonSet
      name: muster
      fieldPath: spec.template.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms.0.matchExpressions
    targets:
      - select: *policy
        fieldPaths: [spec.matchConstraints.objectSelector.matchExpressions]
        options: {create: true}
