# yaml-language-server: $schema=muster.schema.json
#
# Keep ordinary pods off the GPU machines. 0302 is the PCI class of 3D
# controllers, and 10de is NVIDIA. `muster facts` lists a machine's devices.
apiVersion: muster.internal/v1
labels:
  example.com/class: general
rules:
  - when: pci-0302_10de.present
    labels: {example.com/class: gpu}
    taints: ["nvidia.com/gpu:NoSchedule"]
  # The later rule wins.
  - when: pci-0302_10de.present, memory-gib > 255
    labels: {example.com/class: gpu-large}
