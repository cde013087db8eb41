{{/* The text of the agent's config. */}}
{{- define "muster.config" -}}
{{- $config := .Files.Get "files/config.yaml" }}
{{- if kindIs "string" .Values.config }}
{{- $config = .Values.config }}
{{- else if .Values.config }}
{{- include "muster.refuseRespelt" (list "config" .Values.config false) }}
{{- $fields := fromYaml $config }}
{{- range $name, $value := .Values.config }}
{{- $_ := set $fields $name $value }}
{{- end }}
{{- $config = print (toYaml $fields) "\n" }}
{{- end }}
{{- $config }}
{{- end }}

{{/*
Helm has read 1.10 as 1.1, 010 as 8 and yes as true before a chart sees them. So
where the agent wants text, anything else is refused. Takes a path, its value,
and whether that is a place for text.
*/}}
{{- define "muster.refuseRespelt" -}}
{{- $path := index . 0 }}
{{- $value := index . 1 }}
{{- $isText := index . 2 }}
{{- if kindIs "map" $value }}
{{- $ofUsersKeys := regexMatch `\.(labels|annotations|resources|attributes)$` $path }}
{{- range $name, $field := $value }}
{{- if regexMatch `^(true|false|-?[0-9][.0-9]*(e[-+][0-9]+)?)$` $name }}
{{- fail (printf "%s: Helm may have respelt the key %s; give the config as text, with --set-file or config: |" $path $name) }}
{{- end }}
{{- $isTextField := has $name (list "name" "key" "value" "equals" "exec" "hosts" "pattern" "condition" "reason" "healthy" "budget" "per" "hostColumn") }}
{{- include "muster.refuseRespelt" (list (print $path "." $name) $field (or $ofUsersKeys $isTextField)) }}
{{- end }}
{{- else if kindIs "slice" $value }}
{{- range $i, $item := $value }}
{{- include "muster.refuseRespelt" (list (printf "%s[%d]" $path $i) $item true) }}
{{- end }}
{{- else if and $isText (not (kindIs "string" $value)) (not (kindIs "invalid" $value)) }}
{{- fail (printf "%s: Helm read this as %v, which may not be what you typed; put it in quotes" $path $value) }}
{{- end }}
{{- end }}

{{/* A file's key in the ConfigMap, which cannot have a slash. */}}
{{- define "muster.fileKey" -}}
{{- if contains "/" . }}{{ sha256sum . | trunc 8 }}.{{ base . }}{{ else }}{{ . }}{{ end }}
{{- end }}

{{/* The data of the config's ConfigMap. */}}
{{- define "muster.configData" -}}
{{- $data := dict "config.yaml" (include "muster.config" .) }}
{{- range $name, $text := .Values.files }}
{{- $_ := set $data (include "muster.fileKey" $name) $text }}
{{- end }}
{{- toYaml $data }}
{{- end }}

{{/*
Takes the root context and a ConfigMap's name, and gives its volume. Files are
listed only if one is in a folder, since a change to the list replaces the pods.
*/}}
{{- define "muster.configVolume" -}}
{{- $source := dict "name" (last .) "defaultMode" 0555 }}
{{- $names := keys (default dict (first .).Values.files) | sortAlpha }}
{{- if contains "/" (join "" $names) }}
{{- $items := list }}
{{- range prepend $names "config.yaml" }}
{{- $items = append $items (dict "key" (include "muster.fileKey" .) "path" .) }}
{{- end }}
{{- $_ := set $source "items" $items }}
{{- end }}
{{- dict "name" "config" "configMap" $source | toJson }}
{{- end }}
