---
# What GKE runs on a node that has an accelerator, for lab/shapes/platforms.yml.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nvidia-gpu-device-plugin, namespace: kube-system}
spec:
  selector:
    matchLabels: {k8s-app: nvidia-gpu-device-plugin}
  template:
    metadata:
      labels: {k8s-app: nvidia-gpu-device-plugin}
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: cloud.google.com/gke-accelerator, operator: Exists}
      tolerations:
        - operator: Exists
      containers:
        - name: nvidia-gpu-device-plugin
          image: lab.invalid/nvidia-gpu-device-plugin:1
          env:
            - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: sockets, mountPath: /var/lib/kubelet/device-plugins}
            - {name: driver, mountPath: /usr/local/nvidia}
      volumes:
        - name: sockets
          hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
        - name: driver
          hostPath: {path: /home/kubernetes/bin/nvidia, type: Directory}
