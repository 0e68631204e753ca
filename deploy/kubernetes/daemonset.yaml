apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: picket
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: picket}
  # The default update stops a node's old pod first, as it must: a state folder has one collector.
  template:
    metadata:
      labels: {app.kubernetes.io/name: picket}
    spec:
      automountServiceAccountToken: false
      # It reads other pods' /proc entries, and signals them.
      hostPID: true
      # Events then have the node's name, and it can start before the network plug-in.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      containers:
        - name: picket
          image: picket
          command: [/usr/bin/picket, daemon, --config, /etc/picket/picket.yaml]
          # This also keeps it in the node's cgroup namespace.
          securityContext: {privileged: true}
          readinessProbe:
            exec:
              command: [/usr/bin/picket, status]
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          volumeMounts:
            - {name: config, mountPath: /etc/picket, readOnly: true}
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: machine-id, mountPath: /etc/machine-id, readOnly: true}
            - {name: pins, mountPath: /sys/fs/bpf, mountPropagation: HostToContainer}
            - {name: state, mountPath: /var/lib/picket}
            - {name: logs, mountPath: /var/log/picket}
      volumes:
        - {name: config, configMap: {name: picket}}
        - {name: host, hostPath: {path: /, type: Directory}}
        - {name: machine-id, hostPath: {path: /etc/machine-id, type: File}}
        # The node must have bpffs mounted here, as systemd does, for denials to outlive the pod.
        - {name: pins, hostPath: {path: /sys/fs/bpf, type: Directory}}
        - {name: state, hostPath: {path: /var/lib/picket, type: DirectoryOrCreate}}
        - {name: logs, hostPath: {path: /var/log/picket, type: DirectoryOrCreate}}
