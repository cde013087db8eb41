{{- /*
Before anything is installed or upgraded, the new image validates a copy of the
new config. If that fails, Helm prints the pod's log and stops.
*/ -}}
{{- if .Values.config }}
{{- $name := print (include "muster.name" .) "-validate" -}}
apiVersion: v1
kind: ConfigMap
data:
  {{- include "muster.configData" . | nindent 2 }}
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-failed
    # A failed one stays for an hour, for the tools that print no log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 600
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        {{- merge (dict "app.kubernetes.io/name" "muster-validate") .Values.podLabels | toYaml | nindent 8 }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      # Like the agent, it cannot wait for a CNI.
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  {{- include "muster.realNodes" . | nindent 18 }}
          # The install's own pool has the files that the config names, but may have no Node yet.
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  {{- range $key, $value := .Values.nodeSelector }}
                  - {key: {{ toJson $key }}, operator: In, values: [{{ toJson $value }}]}
                  {{- end }}
                  {{- range .Values.nodeExpressions }}
                  - {{ toJson . }}
                  {{- end }}
      tolerations:
        - {operator: Exists, effect: NoSchedule}
        # This matches no taint. It takes the place of the default one, which would let the pod onto a dead Node.
        - {key: node.kubernetes.io/unreachable, value: never, effect: NoExecute}
      securityContext:
        {{- $user := ternary 0 65532 (eq .Values.hostAccess "full") }}
        runAsNonRoot: {{ ne $user 0 }}
        runAsUser: {{ $user }}
        runAsGroup: {{ $user }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: validate
          image: {{ include "muster.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [validate, /etc/muster/config.yaml]
          resources: {{ toJson .Values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/muster, readOnly: true}
            {{- if ne .Values.hostAccess "none" }}
            - {name: host-root, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {{ include "muster.configVolume" (list . $name) }}
        - {name: host-root, hostPath: {path: /, type: Directory}}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
