#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: usage_info
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Report GPU-hours and energy by namespace, workload, pod, pool or node
description:
  - Works out allocated, busy, idle, unallocated and unknown GPU-hours
    from the exporter's series in Prometheus, Thanos or Mimir.
  - With C(gpufleet_only_namespaces) it has only what the pods of those namespaces held.
  - It names the pods that would fit a MIG slice or a shared GPU.
  - It writes C(usage.json), C(usage.csv) and C(usage.html), in check mode too, and changes nothing in the cluster.
  - It works with no description. With C(gpufleet_prometheus_url) it needs no kubeconfig either.
extends_documentation_fragment: [gpufleet.cluster.cluster, gpufleet.cluster.cluster.settings]
"""

EXAMPLES = r"""
- name: Add up thirty days by pod
  gpufleet.cluster.usage_info:
    settings: {usage_window: 30d, usage_by: pod}
  register: result
"""

RETURN = r"""
summary:
  description:
    - The window's C(start) and C(end),
      the totals such as C(allocated_gpu_hours), C(pods_that_would_fit) and C(freed_gpu_hours).
    - The paths of the C(report), the C(csv) and the C(page).
  returned: success
  type: dict
table:
  description: The largest rows, the totals and the pods that would free most, in one screen.
  returned: success
  type: str
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._runs.usage import run

ARGUMENTS = {"settings": {"type": "dict", "default": {}}}


def work(params: Params, _check_mode: bool) -> ModuleResult:
    return run.usage(params, description.parse(params["settings"], read_only=True))


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
