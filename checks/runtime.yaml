# The kubelet and the container runtime, on hosts that run them under systemd.
# All but the first of these checks need host access. They set no taint. To add
# one, or to change a field, include this file and name the check again:
#
#   include: [/usr/share/muster/checks/runtime.yaml]
#   checks:
#     - name: container-runtime
#       systemd: [crio.service]
apiVersion: muster.internal/v1
checks:
  - name: kubelet
    http: http://127.0.0.1:10248/healthz
    condition: KubeletHealthy
    reason: KubeletUnhealthy

  # systemd says this only when it restarts a unit that has died, and not for `systemctl restart`.
  # Until kubeadm has joined the host and written its config, the kubelet dies by design.
  - name: kubelet-restarts
    journal:
      unit: kubelet.service
      pattern: '^kubelet\.service: Scheduled restart job'
      unlessAfter: 'open /var/lib/kubelet/config\.yaml: no such file'
      count: 5
      within: 20m
    condition: KubeletHealthy
    reason: KubeletRestarting

  - name: container-runtime
    systemd: [containerd.service]
    interval: 30s
    failureThreshold: 2
    condition: ContainerRuntimeHealthy
    reason: ContainerRuntimeDown

  - name: container-runtime-restarts
    journal:
      unit: init.scope # the system's own systemd, and no user's
      pattern: '^(containerd|crio|docker)\.service: Scheduled restart job'
      count: 5
      within: 20m
    condition: ContainerRuntimeHealthy
    reason: ContainerRuntimeRestarting

  # The runtime may be running and not answer. The kubelet then says so every few seconds.
  - name: container-runtime-stuck
    journal:
      unit: kubelet.service
      pattern: 'container runtime is down|PLEG is not healthy: pleg was last seen active'
      count: 3
      within: 2m
    condition: ContainerRuntimeHealthy
    reason: ContainerRuntimeStuck
