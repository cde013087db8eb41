# Faults that NVIDIA's driver reports in the kernel log, each with a number
# called an Xid. These checks apply only to hosts with an NVIDIA GPU, need host
# access, and set no taint. To add one, include this file and name the check again:
#
#   include: [/usr/share/muster/checks/nvidia.yaml]
#   checks:
#     - name: nvidia-xid
#       taint: example.com/gpu:NoSchedule
apiVersion: muster.internal/v1
checks:
  # The GPU needs a reset, or the host a reboot. After a reset, run `muster clear`.
  #
  #   48, 64, 95, 140   memory errors that were not corrected, remapped or contained
  #   74, 136, 155      NVLink errors; 144 to 150 too, when the driver calls them fatal
  #   79                the GPU has fallen off the bus
  #   154               the driver asks for a recovery action other than None
  #   46, 62, 109, 110, 119, 120, 143, 156, 158
  #                     others for which NVIDIA's Xid catalog says to reset the GPU
  #
  # Those that an application causes, such as 13, 31 and 43, are left out.
  # A GPU that is lost or does not start may have no Xid. An NVSwitch has SXids.
  - name: nvidia-xid
    # A GPU is a 3D controller or a VGA one.
    when: {any: [pci-0302_10de.present, pci-0300_10de.present]}
    kernelLog:
      pattern: '^(NVRM: Xid \([^)]+\): ((46|48|62|64|74|79|95|109|110|119|120|136|140|143|155|156|158),|154, .* to 0x[1-9a-f]|(14[4-9]|150), (pid=.*, )?\w+ +Fatal\b)|NVRM: .*(fallen off the bus|RmInitAdapter failed|\[NV_ERR_RESET_REQUIRED\])|nvidia-nvswitch\d+: SXid \([^)]+\): \d+, Fatal)'
      kernelOnly: true
    condition: GPUHealthy
    reason: GPUNeedsReset

  # Memory that is wearing out, and still works: a row was remapped (63), many
  # errors were corrected (92), or one was confined to one application (94).
  - name: nvidia-memory
    when: {any: [pci-0302_10de.present, pci-0300_10de.present]}
    kernelLog:
      pattern: '^NVRM: Xid \([^)]+\): (63|92|94),'
      kernelOnly: true
    notifyOnly: true
    reason: GPUMemoryError

  # It has a condition of its own, since it is unknown where nvidia-smi is not on
  # the host's PATH. There, name it again and say where the tool is:
  #
  #   nvidiaSmi: {command: [chroot, /run/nvidia/driver, nvidia-smi]}   # GPU Operator
  - name: nvidia-smi
    when: kernel-loadedmodule.nvidia
    nvidiaSmi: {}
    condition: GPUStateHealthy
    reason: GPUFault
