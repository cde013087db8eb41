image:
  # Where make push put the image.
  repository: muster
  # The default is the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The agent's config. Text is used as it is: --set-file config=muster.yaml. Fields
# written here replace those of the same name in files/config.yaml; quote any
# text that looks like a number or a boolean.
config: null
# Files beside the config, by relative path. All are executable.
# For example: --set-file 'files.racks\.csv=racks.csv'.
files: {}

# Which Nodes it runs on. Two installs must not share a Node.
nodeSelector:
  kubernetes.io/os: linux
# More requirements, such as {key: pool, operator: NotIn, values: [gpu]}.
nodeExpressions: []
tolerations:
  - operator: Exists
priorityClassName: system-node-critical

# The limit leaves room for a 16 MiB inventory and for exec checks.
resources:
  requests: {cpu: 5m, memory: 24Mi}
  limits: {memory: 128Mi}
# How many pods an upgrade replaces at a time.
maxUnavailable: 10%
# The host's port for metrics and probes.
port: 9757

# What checks may see of the host:
#   none   only what facts need.
#   files  also what any user can read there. The pod stays unprivileged.
#   full   everything, the kernel's log included. The pod is root on the host, so
#          whoever can edit its config can run anything on every Node.
hostAccess: none

# A PodMonitor for the Prometheus Operator, alerts and a Grafana dashboard.
monitoring:
  enabled: false
  # One install's alerts and dashboard cover every install.
  alerts: true
  dashboard: true
  # The labels by which your Prometheus selects them.
  labels: {}

# The namespace of enrolled hosts' accounts, which the chart creates and deletes.
# The default is the release's namespace and "-hosts".
hostsNamespace: ""
# Lets hosts enroll themselves, with a credential from muster enroll --join.
join:
  enabled: false

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podLabels: {}
podAnnotations: {}
