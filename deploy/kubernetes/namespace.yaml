apiVersion: v1
kind: Namespace
metadata:
  name: picket
  labels:
    pod-security.kubernetes.io/enforce: privileged
