---
# A Grafana dashboard. Under MIG and sharing a GPU's values repeat, so every query first reduces to one series a device.
uid: gpufleet-gpus-by-pod
title: GPUs by pod
tags: [gpufleet]
schemaVersion: 39
refresh: 30s
time: {from: now-1h, to: now}
templating:
  list:
    - name: node
      type: query
      datasource: &source {type: prometheus, uid: gpufleet-prometheus}
      query: label_values(DCGM_FI_DEV_GPU_TEMP, node)
      refresh: 2
      multi: true
      includeAll: true
      allValue: .*
      current: {text: All, value: $__all}
    - name: namespace
      type: query
      datasource: *source
      query: label_values(DCGM_FI_DEV_GPU_TEMP, namespace)
      refresh: 2
      multi: true
      includeAll: true
      allValue: .*
      current: {text: All, value: $__all}
panels:
  - id: 1
    title: Devices
    description: Whole GPUs and MIG instances.
    type: stat
    datasource: *source
    gridPos: {x: 0, "y": 0, w: 8, h: 4}
    targets:
      - refId: A
        expr: count(group by (UUID, GPU_I_ID) (DCGM_FI_DEV_GPU_TEMP{node=~"$node"}))
  - id: 2
    title: Devices that a pod holds
    type: stat
    datasource: *source
    gridPos: {x: 8, "y": 0, w: 8, h: 4}
    targets:
      - refId: A
        expr: count(group by (UUID, GPU_I_ID) (DCGM_FI_DEV_GPU_TEMP{node=~"$node", namespace=~"$namespace", pod!=""}))
  - id: 3
    title: Power of all boards
    type: stat
    datasource: *source
    gridPos: {x: 16, "y": 0, w: 8, h: 4}
    fieldConfig: {defaults: {unit: watt}}
    targets:
      - refId: A
        expr: sum(max by (UUID) (DCGM_FI_DEV_POWER_USAGE{node=~"$node"}))
  - id: 4
    title: Utilisation by pod
    description: The mean over the pod's devices. A MIG instance has no GPU_UTIL, and shows its engine's activity.
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 4, w: 12, h: 9}
    fieldConfig: {defaults: {unit: percent, min: 0}}
    targets:
      - refId: A
        legendFormat: &pod "{{namespace}}/{{pod}}"
        expr: >-
          avg by (namespace, pod) (
          DCGM_FI_DEV_GPU_UTIL{node=~"$node", namespace=~"$namespace", pod!=""}
          or on (UUID, GPU_I_ID, namespace, pod)
          100 * DCGM_FI_PROF_GR_ENGINE_ACTIVE{node=~"$node", namespace=~"$namespace", pod!=""})
  - id: 5
    title: Memory by pod
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 4, w: 12, h: 9}
    fieldConfig: {defaults: {unit: mbytes, min: 0}}
    targets:
      - refId: A
        legendFormat: *pod
        expr: sum by (namespace, pod) (max by (UUID, GPU_I_ID, namespace, pod) (DCGM_FI_DEV_FB_USED{node=~"$node", namespace=~"$namespace", pod!=""}))
  - id: 6
    title: Tensor core activity by pod
    description: Pods that share a device all show the device's value.
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 13, w: 12, h: 9}
    fieldConfig: {defaults: {unit: percentunit, min: 0}}
    targets:
      - refId: A
        legendFormat: *pod
        expr: avg by (namespace, pod) (DCGM_FI_PROF_PIPE_TENSOR_ACTIVE{node=~"$node", namespace=~"$namespace", pod!=""})
  - id: 7
    title: Who holds which device, and its temperature
    type: table
    datasource: *source
    gridPos: {x: 12, "y": 13, w: 12, h: 9}
    fieldConfig: {defaults: {}, overrides: [{matcher: {id: byName, options: Value}, properties: [{id: unit, value: celsius}]}]}
    transformations:
      - {id: organize, options: {excludeByName: {Time: true}}}
    targets:
      - refId: A
        instant: true
        format: table
        expr: max by (node, gpu, GPU_I_ID, GPU_I_PROFILE, namespace, pod) (DCGM_FI_DEV_GPU_TEMP{node=~"$node", namespace=~"$namespace"})
