{{/*
The name of the release's objects, or how their names start. A long one is cut
to leave room for a suffix, and a hash keeps it apart from others.
*/}}
{{- define "muster.name" -}}
{{- $name := .Release.Name }}
{{- if not (contains "muster" $name) }}
{{- $name = print $name "-muster" }}
{{- end }}
{{- if or (gt (len $name) 48) (contains "." $name) }}
{{- $name = print ($name | replace "." "-" | trunc 39) "-" (sha256sum $name | trunc 8) }}
{{- end }}
{{- $name }}
{{- end }}

{{- define "muster.selector" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "muster.image" -}}
{{- with .Values.image }}
{{- .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}
{{- end }}
{{- end }}

{{/* Requirements that leave out the Nodes on which a pod would never run. */}}
{{- define "muster.realNodes" -}}
- {key: muster.internal/standalone, operator: DoesNotExist}
- {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
- {key: type, operator: NotIn, values: [virtual-kubelet]}
{{- end }}

{{- define "muster.hostsNamespace" -}}
{{- if eq .Values.hostsNamespace .Release.Namespace }}
{{- fail "hostsNamespace must be a namespace of its own, since every ServiceAccount in it may write a Node" }}
{{- end }}
{{- .Values.hostsNamespace | default (print .Release.Namespace "-hosts") }}
{{- end }}

{{/*
Takes the root context and a file that make generate wrote. Gives the file's
objects under this release's names, as a JSON array.
*/}}
{{- define "muster.objects" -}}
{{- $root := first . }}
{{- $root.Files.Get (last .) | fromYamlArray | toJson
  | replace "$(NAME)" (include "muster.name" $root)
  | replace "$(NAMESPACE)" $root.Release.Namespace
  | replace "$(HOSTS)" (include "muster.hostsNamespace" $root) }}
{{- end }}
