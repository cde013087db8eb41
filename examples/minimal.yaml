# yaml-language-server: $schema=muster.schema.json
#
# The same keys on every machine. To see what a file here would do:
#   muster plan --offline --config minimal.yaml
apiVersion: muster.internal/v1
labels:
  example.com/team: storage
annotations:
  example.com/kernel: ${kernel-version.full}
taints:
  - dedicated=storage:NoSchedule
