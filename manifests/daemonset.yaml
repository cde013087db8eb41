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
      tolerations:
        - operator: Exists
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: muster
          image: muster:dev
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/muster/config.yaml
            - --register-node=false
            - --host-root=/host
            # The default port is left to a systemd unit on the same host.
            - --listen=:9757
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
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
            - {name: boot, mountPath: /host/boot, readOnly: true}
            - {name: os-release, mountPath: /host/etc/os-release, readOnly: true}
            - {name: machine-id, mountPath: /host/etc/machine-id, readOnly: true}
      volumes:
        - {name: config, configMap: {name: muster}}
        # Scratch space for exec checks, which must work when the disk does not.
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        - {name: boot, hostPath: {path: /boot}}
        - {name: os-release, hostPath: {path: /etc/os-release, type: File}}
        - {name: machine-id, hostPath: {path: /etc/machine-id, type: File}}
