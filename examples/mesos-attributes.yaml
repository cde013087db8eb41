# yaml-language-server: $schema=muster.schema.json
#
# A former Mesos agent keeps its attributes and resources where they are:
#   muster run --config mesos-attributes.yaml \
#     --attributes file:///etc/mesos-slave/attributes \
#     --resources 'cpus:30;mem:122880;gpus:2'
# rack:r12 becomes the label attribute.muster.internal/rack=r12.
apiVersion: muster.internal/v1
# Defaults, for the machines whose own attributes do not say.
attributes:
  tier: batch
labels:
  topology.kubernetes.io/zone: ${attribute-zone}
rules:
  - when: attribute-dedicated
    taints: ["dedicated=${attribute-dedicated}:NoSchedule"]
