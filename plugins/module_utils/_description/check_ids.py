"""The ids of the built-in checks. docs/checks.md says what each means."""

from __future__ import annotations

BY_AREA = {
    "node": "access pool image objects ready reachable taints labels",
    "driver": "mismatch nvml amdgpu version uniform cuda fabric operator container",
    "gpu": "responds count model xid ecc health remapping thermal nvlink",
    "mig": "layout operator",
    "plugin": "sharing allocatable managed",
    "cache": "container_storage mounted disks space writable throughput",
    "monitoring": "exporter restarts frozen values samples utilisation target prometheus rules grafana",
    "attribution": "kubelet exporter prometheus probe churn dra",
    "placement": "policy",
    "tenant": "namespace quota pools network",
}
ALL = frozenset(f"{area}.{name}" for area, names in BY_AREA.items() for name in names.split())
