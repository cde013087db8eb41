# The agent reloads its config, so the pods have no checksum of this.
apiVersion: v1
kind: ConfigMap
data:
  {{- include "muster.configData" . | nindent 2 }}
metadata:
  name: {{ include "muster.name" . }}
  namespace: {{ quote .Release.Namespace }}
