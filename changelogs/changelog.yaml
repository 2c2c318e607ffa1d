---
ancestor: null
releases:
  0.1.0:
    release_date: "2026-12-25"
    changes:
      release_summary: >-
        GPU pools on AKS and elsewhere, the device plugin, dcgm-exporter, Prometheus and Grafana; MIG and time slicing;
        driver and OS upgrades; NVMe caches; AMD pools; the GPU Operator;
        placement and tenants; dashboards, alerts and GPU-hours; safe maintenance and teardown; an AWX project;
        and verification of hardware, drivers, metrics and pod attribution.
