{{/* The taints of the config's gates, as key[=value]:Effect with commas between them. */}}
{{- define "muster.gates" -}}
{{- $unread := merge (dict "config.yaml" (include "muster.config" .)) (default dict .Values.files) }}
{{- $checks := dict }}
{{- include "muster.readChecks" (list "config.yaml" $unread $checks) }}
{{- $taints := list }}
{{- range $name, $check := $checks }}
{{- if and $check.gate $check.taint }}
{{- $taint := $check.taint }}
{{- if kindIs "map" $taint }}
{{- include "muster.refuseRespelt" (list (printf "gate %s: taint" $name) $taint false) }}
{{- $taint = printf "%v=%v:%v" $taint.key (default "" $taint.value) $taint.effect }}
{{- end }}
{{- /* Anything else is for the agent to refuse, and must not get into CEL. */}}
{{- if regexMatch `^[\w./-]+(=[\w.-]*)?:(Prefer)?NoSchedule$` (toString $taint | trim) }}
{{- $taints = append $taints (trim $taint | replace "=:" ":") }}
{{- end }}
{{- end }}
{{- end }}
{{- uniq $taints | join "," }}
{{- end }}

{{/*
Takes a file's name, the files not yet read, and the checks by name, to which it
adds as the agent would: includes first, and later fields win.
*/}}
{{- define "muster.readChecks" -}}
{{- $name := index . 0 }}
{{- $unread := index . 1 }}
{{- $checks := index . 2 }}
{{- $file := get $unread $name | fromYaml }}
{{- $_ := unset $unread $name }}
{{- range ternary $file.include (list $file.include) (kindIs "slice" $file.include) | compact }}
{{- $glob := ternary (toString .) (printf "/etc/muster/%s/%v" (dir $name) .) (isAbs (toString .)) | clean }}
{{- $pattern := regexQuoteMeta $glob | replace `\*` `[^/]*` | replace `\?` `[^/]` | replace `\[\^` `[^` | replace `\[` `[` | replace `\]` `]` }}
{{- range keys $unread | sortAlpha }}
{{- if regexMatch (print "^" $pattern "$") (print "/etc/muster/" .) }}
{{- include "muster.readChecks" (list . $unread $checks) }}
{{- end }}
{{- end }}
{{- end }}
{{- range ternary $file.checks (list $file.checks) (kindIs "slice" $file.checks) }}
{{- if kindIs "map" . }}
{{- $earlier := get $checks (toString .name) | default dict }}
{{- $_ := set $checks (toString .name) (dict "gate" (.gate | default $earlier.gate) "taint" (.taint | default $earlier.taint)) }}
{{- end }}
{{- end }}
{{- end }}

{{/* The version in which the cluster serves MutatingAdmissionPolicy, if it does. */}}
{{- define "muster.gatesAPI" -}}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" -}}
admissionregistration.k8s.io/v1
{{- else if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy" -}}
admissionregistration.k8s.io/v1beta1
{{- end }}
{{- end }}

{{/* The taints that the chart gives new Nodes. */}}
{{- define "muster.admittedGates" -}}
{{- if include "muster.gatesAPI" . }}{{ include "muster.gates" . }}{{ end }}
{{- end }}

{{/* Not empty if the values tolerate every taint. */}}
{{- define "muster.toleratesAll" -}}
{{- range .Values.tolerations }}
{{- if not (or .key .effect) }}true{{ end }}
{{- end }}
{{- end }}

{{/* The agent's tolerations, as JSON. It must get past its own gates to open them. */}}
{{- define "muster.tolerations" -}}
{{- $tolerations := default list .Values.tolerations }}
{{- if not (include "muster.toleratesAll" .) }}
{{- range include "muster.admittedGates" . | splitList "," | compact }}
{{- $tolerations = append $tolerations (dict "key" (regexFind "^[^=:]+" .) "operator" "Exists" "effect" (regexFind "[^:]+$" .)) }}
{{- end }}
{{- end }}
{{- toJson $tolerations }}
{{- end }}

{{/* CEL that is true of a Node with no lasting taint that would keep the agent off. */}}
{{- define "muster.isTolerated" -}}
object.spec.?taints.orValue([]).all(t, t.effect == 'PreferNoSchedule' || t.key.matches('^node[.](cloudprovider[.])?kubernetes[.]io/')
{{- range include "muster.tolerations" . | fromJsonArray }} || true
{{- with .key }} && t.key == {{ toJson . }}{{ end }}
{{- with .effect }} && t.effect == {{ toJson . }}{{ end }}
{{- if ne (toString .operator) "Exists" }} && t.?value.orValue('') == {{ default "" .value | toJson }}{{ end }}
{{- end -}}
)
{{- end }}
