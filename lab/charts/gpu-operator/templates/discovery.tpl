apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-node-feature-discovery-worker
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {app: node-feature-discovery-worker}
  template:
    metadata:
      labels: {app: node-feature-discovery-worker}
    spec:
      tolerations: {{ (index .Values "node-feature-discovery").worker.tolerations | toJson }}
      containers:
        - {name: worker, image: "lab.invalid/pause:1"}
