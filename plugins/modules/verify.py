#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: verify
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Check a GPU fleet, and prove that its metrics name the right pods
description:
  - Reads NVML, the kubelet's allocations, each exporter and Prometheus, compares them for every device.
  - It writes C(verify.json), C(verify.html), C(verify.junit.xml), and the inventory C(gpus.csv).
  - It works with no description too. Where a pool runs no GPU pod, it starts a probe pod and removes it again.
  - With C(gpufleet_verify_baseline) it reports what has changed since an earlier C(verify.json).
  - With C(gpufleet_only_namespaces) it follows only the pods of those namespaces, and names no others.
  - The task itself fails only where it cannot make a report. The role of the same name fails the play on the verdict.
  - In check mode it starts no probe, and it gives no verdict once an earlier task has predicted a change.
extends_documentation_fragment: [gpufleet.cluster.cluster, gpufleet.cluster.cluster.settings]
options:
  excuse_held:
    description:
      - Whether RV(acceptable) leaves out the nodes with the annotation C(gpufleet/hold).
        The report and its status do not.
      - The playbook C(upgrade) sets it, so that a node on hold does not fail the roll-out.
    type: bool
    default: false
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Judge one node without writing to the cluster
  gpufleet.cluster.verify:
    settings: {only_nodes: h100-1, verify_probe: none}
  register: result
  failed_when: not result.acceptable
"""

RETURN = r"""
summary:
  description: >-
    The C(status), the C(counts) of checks by status, the number of C(devices), the first ten C(findings),
    and the path of the C(report). With C(gpufleet_verify_baseline), the number of C(changes) of each kind.
  returned: success
  type: dict
acceptable:
  description: Whether the status is milder than C(gpufleet_verify_fail_on).
  returned: success
  type: bool
table:
  description: The verdict, the worst findings with their remedies, and a row for each pool, in one screen.
  returned: success
  type: str
verdict:
  description: The status, the counts and the worst finding, in one line.
  returned: success
  type: str
"""

from ..module_utils._base.types import Params
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._runs.verify import run

ARGUMENTS = {"settings": {"type": "dict", "default": {}}, "excuse_held": {"type": "bool", "default": False}}


def work(params: Params, check_mode: bool) -> run.Result:
    fleet = description.parse(params["settings"], read_only=True)
    return run.verify(params, fleet, check_mode)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
