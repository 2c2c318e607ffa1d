---
# The demo's GPU jobs: two trainers on whole H100s, and three model servers on slices of an A100.
apiVersion: v1
kind: Namespace
metadata: {name: gpu-training}
---
apiVersion: v1
kind: Namespace
metadata: {name: gpu-inference}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: trainer, namespace: gpu-training}
spec:
  replicas: 2
  selector: {matchLabels: {app: trainer}}
  template:
    metadata: {labels: {app: trainer}}
    spec:
      nodeSelector: {gpufleet/pool: training}
      runtimeClassName: nvidia
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: trainer
          image: lab.invalid/cuda-job:1
          command: [cuda-job, "864000"]
          resources: {limits: {nvidia.com/gpu: 4}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: server, namespace: gpu-inference}
spec:
  replicas: 3
  selector: {matchLabels: {app: server}}
  template:
    metadata: {labels: {app: server}}
    spec:
      nodeSelector: {gpufleet/pool: inference}
      runtimeClassName: nvidia
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: server
          image: lab.invalid/cuda-job:1
          command: [cuda-job, --percent=50, "864000"]
          resources: {limits: {nvidia.com/gpu: 1}}
