{{- /*
No agent may have its rights without the policies that confine them, but Helm
installs RBAC before admission policies. A right needs both a role and a binding,
so the two are sent apart:

- The roles follow the policies in one List, whose order Helm keeps. On
  installing, they come last.
- The bindings keep their usual place. On uninstalling, they go first.

Helm carries on after an object is refused, so a hook first tries a copy of each
policy, which is bound to nothing. If that fails, nothing is installed.
*/ -}}
{{- $objects := include "muster.objects" (list . "files/access.yaml") | fromJsonArray }}
{{- if .Values.join.enabled }}
{{- $objects = concat $objects (include "muster.objects" (list . "files/join.yaml") | fromJsonArray) }}
{{- end }}
{{- $policies := list }}
{{- $roles := list }}

{{- range $objects }}
{{- if and (eq .kind "Namespace") (gt (len .metadata.name) 63) }}
{{- fail (printf "the namespace %s would be longer than 63 characters; set hostsNamespace" .metadata.name) }}
{{- end }}
{{- if eq .kind "ValidatingAdmissionPolicy" }}
{{- $hook := dict "helm.sh/hook" "pre-install" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
---
{{ set (deepCopy .) "metadata" (dict "name" (print .metadata.name "-trial") "annotations" $hook) | toYaml }}
{{- end }}
{{- if hasPrefix "ValidatingAdmissionPolicy" .kind }}
{{- /* Argo CD has an order of its own. */}}
{{- $_ := set .metadata "annotations" (dict "argocd.argoproj.io/sync-wave" "-1") }}
{{- $policies = append $policies . }}
{{- else if hasSuffix "Role" .kind }}
{{- $roles = append $roles . }}
{{- else }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
---
{{- /*
Helm 4 sorts after post-rendering, and kustomize, which Flux always runs, unpacks
every kind that ends in List. Helm takes any object with items for a list, so a
first install sends the list under another kind. lookup finds nothing in helm
template, whose readers get the plain one.
*/}}
{{- if and .Release.IsInstall (lookup "v1" "Namespace" "" "kube-system") }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{- else }}
apiVersion: v1
kind: List
{{- end }}
metadata: {name: {{ include "muster.name" . }}}
items:
{{ concat $policies $roles | toYaml }}
