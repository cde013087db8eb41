apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: muster
  namespace: muster
  labels: {app.kubernetes.io/name: muster}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: muster}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster}
    spec:
      serviceAccountName: muster
      priorityClassName: system-node-critical
      # The agent lifts the taints that wait for a CNI, so it cannot wait for one.
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              # On these Nodes a pod would stay Pending, and stall a rollout.
              - matchExpressions:
                  - {key: muster.internal/standalone, operator: DoesNotExist}
                  - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
      tolerations:
        - operator: Exists
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # Copies the machine ID, os-release and the kernel's config. Mounting them
        # would keep the pod off a host that lacks one. The agent never sees the root.
        - name: hostfiles
          image: muster:dev
          imagePullPolicy: IfNotPresent
          command: [/usr/local/bin/muster-hostfiles, /host-root, /host]
          resources:
            requests: {cpu: 5m, memory: 24Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: host-root, mountPath: /host-root, readOnly: true}
            - {name: boot-copy, mountPath: /host/boot}
            - {name: etc-copy, mountPath: /host/etc}
      containers:
        - name: muster
          image: muster:dev
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/muster/config.yaml
            - --namespace=$(POD_NAMESPACE)
            - --register-node=false
            - --host-root=/host
            # The default port is left to a systemd unit on the same host.
            - --listen=:9757
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: MUSTER_ADDRESS
              value: 127.0.0.1:9757
          ports:
            - {name: metrics, containerPort: 9757}
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /healthz}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /readyz}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            # docs/performance.md has the idle figures. The limit leaves room for
            # a 16 MiB inventory and for exec checks.
            requests: {cpu: 5m, memory: 24Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/muster, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: boot-copy, mountPath: /host/boot, readOnly: true}
            - {name: etc-copy, mountPath: /host/etc, readOnly: true}
      volumes:
        # The mode is 0555, since a file beside the config may be a script.
        - {name: config, configMap: {name: muster, defaultMode: 365}}
        # Scratch space for exec checks, which must work when the disk does not.
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        - {name: host-root, hostPath: {path: /, type: Directory}}
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        - {name: boot-copy, emptyDir: {medium: Memory, sizeLimit: 4Mi}}
        - {name: etc-copy, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
