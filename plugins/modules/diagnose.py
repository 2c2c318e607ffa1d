#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: diagnose
version_added: 0.2.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Take a support bundle of each named node, for a support ticket
description:
  - Writes C(NODE-TIME.tar.gz) into the report folder for each node of C(gpufleet_only_nodes), in check mode too.
  - A bundle has a summary to paste into a ticket, the GPUs' pods, the kernel's and the fabric manager's lines,
    and the last hour's metrics. On Azure it also has a guest health report, which the user sends.
  - It holds no command line, environment or Secret, unless C(gpufleet_diagnose_bug_report) adds NVIDIA's own report.
  - It changes nothing in the cluster, and works with no description. Anything that it cannot read is listed, and does
    not fail the task.
extends_documentation_fragment: [gpufleet.cluster.cluster, gpufleet.cluster.cluster.settings]
"""

EXAMPLES = r"""
- name: Take a bundle with NVIDIA's own report
  gpufleet.cluster.diagnose:
    settings: {only_nodes: h100-1, diagnose_bug_report: true}
  register: result
"""

RETURN = r"""
summary:
  description: >-
    Under C(bundles), by node, the C(path) of its bundle, its summary as C(ticket), the C(failures) that it shows,
    and its C(gaps), which say what could not be read and why.
  returned: success
  type: dict
table:
  description: The same, as lines of text.
  returned: success
  type: str
"""

from ..module_utils._base.types import Params
from ..module_utils._capabilities.repair import diagnose
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description, scope

ARGUMENTS = {"settings": {"type": "dict", "default": {}}}


def work(params: Params, _check_mode: bool) -> diagnose.Result:
    fleet = description.parse(params["settings"], read_only=True)
    scope.refuse_namespaces(fleet.scope)
    return diagnose.run(Client(params), fleet)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
