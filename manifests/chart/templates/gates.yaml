{{- /*
This does for manifests/gates what its from-daemonset does, and also follows tolerations.

The policy is there even with no gate. Uninstalling removes only what the latest revision
has, though that be a refused upgrade, and a policy left behind would taint Nodes for ever.
*/ -}}
{{- if include "muster.gatesAPI" . }}
{{- $expressions := list }}
{{- $conditions := list }}
{{- range $i, $e := concat (include "muster.realNodes" $ | fromYamlArray) (default list $.Values.nodeExpressions) }}
{{- if has .operator (list "Gt" "Lt") }}
{{- /* A label selector cannot compare. A label that is absent or no number is an error, which skips the policy. */}}
{{- $cel := printf "int(object.metadata.labels[%s]) %s %d" (toJson .key) (ternary ">" "<" (eq .operator "Gt")) (first .values | atoi) }}
{{- $conditions = append $conditions (dict "name" (printf "compares-%d" $i) "expression" $cel) }}
{{- else }}
{{- $expressions = append $expressions . }}
{{- end }}
{{- end }}
{{- if not (include "muster.toleratesAll" $) }}
{{- $conditions = append $conditions (dict "name" "is-tolerated" "expression" (include "muster.isTolerated" $)) }}
{{- end }}

{{- range include "muster.objects" (list $ "files/gates.yaml") | fromJsonArray }}
{{- $_ := set . "apiVersion" (include "muster.gatesAPI" $) }}
{{- if eq .kind "MutatingAdmissionPolicy" }}
{{- $_ := set (first .spec.variables) "expression" (include "muster.gates" $ | quote) }}
{{- $_ := set .spec.matchConstraints "objectSelector" (dict "matchLabels" $.Values.nodeSelector "matchExpressions" $expressions) }}
{{- if $conditions }}
{{- $_ := set .spec "matchConditions" $conditions }}
{{- end }}
{{- end }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
