# yaml-language-server: $schema=muster.schema.json
#
# node-feature-discovery's common labels, under the same names, and its
# feature files where they already are.
apiVersion: muster.internal/v1
publish:
  - cpu-cpuid.*
  - cpu-model.*
  - cpu-hardware_multithreading
  - kernel-*
  - memory-numa
  - memory-swap
  - network-*
  - pci-*
  - storage-*
  - system-*
  - usb-*
featureFiles: /etc/kubernetes/node-feature-discovery/features.d
# Claim the labels that it leaves behind. Stop it first, or the two will fight.
takeOver: ["feature.node.kubernetes.io/*"]
