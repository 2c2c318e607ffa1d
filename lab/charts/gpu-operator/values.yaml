---
# The keys are those of NVIDIA's chart.
operator:
  runtimeClass: nvidia
daemonsets:
  priorityClassName: system-node-critical
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
driver:
  enabled: true
  repository: lab.invalid
  image: driver
  version: 580.105.08
  upgradePolicy:
    autoUpgrade: true
    maxParallelUpgrades: 1
    maxUnavailable: 25%
    waitForCompletion: {timeoutSeconds: 0, podSelector: ""}
    gpuPodDeletion: {force: false, timeoutSeconds: 300, deleteEmptyDir: false}
    drain: {enable: false, force: false, podSelector: "", timeoutSeconds: 300, deleteEmptyDir: false}
mig:
  strategy: single
migManager:
  enabled: true
  repository: lab.invalid
  image: pause
  version: "1"
  config: {name: default-mig-parted-config, default: all-disabled}
devicePlugin:
  enabled: true
  repository: lab.invalid
  image: device-plugin
  version: "1"
dcgmExporter:
  enabled: true
  repository: lab.invalid
  image: dcgm-exporter
  version: "1"
  hostPID: false
  env:
    # The default of 30 s would make tests slow.
    - {name: DCGM_EXPORTER_INTERVAL, value: "2000"}
node-feature-discovery:
  worker:
    tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Equal, value: "", effect: NoSchedule}
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
# These reach the ClusterPolicy, and the stand-in runs nothing for them.
toolkit: {enabled: true}
gfd: {enabled: true}
dcgm: {enabled: false}
nodeStatusExporter: {enabled: false}
