---
apiVersion: v2
name: gpu-operator
description: Configures the lab's stand-in for NVIDIA's GPU Operator
version: 1.0.0
appVersion: v26.7.0
