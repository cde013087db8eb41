{{- /* This is manifests/daemonset.yaml with values, and a test keeps the two alike. */ -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "muster.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "muster.selector" . | nindent 4 }}
  {{- with include "muster.admittedGates" . }}
  annotations: {muster.internal/gates: {{ quote . }}}
  {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "muster.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: {{ toJson .Values.maxUnavailable }}}
  template:
    metadata:
      labels:
        {{- merge (include "muster.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "muster.name" . }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      nodeSelector: {{ toJson .Values.nodeSelector }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  {{- include "muster.realNodes" . | nindent 18 }}
                  {{- range .Values.nodeExpressions }}
                  - {{ toJson . }}
                  {{- end }}
      tolerations: {{ include "muster.tolerations" . }}
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      {{- if eq .Values.hostAccess "none" }}
      initContainers:
        - name: hostfiles
          image: {{ include "muster.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/local/bin/muster-hostfiles, /host-root, /host]
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: host-root, mountPath: /host-root, readOnly: true}
            - {name: boot-copy, mountPath: /host/boot}
            - {name: etc-copy, mountPath: /host/etc}
      {{- end }}
      containers:
        - name: muster
          image: {{ include "muster.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/muster/config.yaml
            - --namespace=$(POD_NAMESPACE)
            - --register-node=false
            - --host-root=/host
            - --listen=:{{ .Values.port }}
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: MUSTER_ADDRESS
              value: 127.0.0.1:{{ .Values.port }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.port }}}
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /healthz}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /readyz}
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- if eq .Values.hostAccess "full" }}
            runAsNonRoot: false
            runAsUser: 0
            runAsGroup: 0
            privileged: true
            allowPrivilegeEscalation: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            {{- end }}
          volumeMounts:
            {{- if ne .Values.hostAccess "none" }}
            - {name: host-root, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            - {name: config, mountPath: /etc/muster, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if eq .Values.hostAccess "none" }}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: boot-copy, mountPath: /host/boot, readOnly: true}
            - {name: etc-copy, mountPath: /host/etc, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {{ include "muster.configVolume" (list . (include "muster.name" .)) }}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        - {name: host-root, hostPath: {path: /, type: Directory}}
        {{- if eq .Values.hostAccess "none" }}
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        - {name: boot-copy, emptyDir: {medium: Memory, sizeLimit: 4Mi}}
        - {name: etc-copy, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
