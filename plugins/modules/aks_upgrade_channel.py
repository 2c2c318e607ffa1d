#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: aks_upgrade_channel
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Set the node OS upgrade channel of an AKS cluster, and its maintenance window
description:
  - Both belong to the cluster, and so to every pool. An option that you omit keeps its current value.
  - On the channels V(NodeImage) and V(SecurityPatch), Azure drains nodes by itself, and does not wait for GPU jobs.
extends_documentation_fragment: [gpufleet.cluster.cluster.azure]
options:
  node_os:
    description: V(None), V(Unmanaged), V(SecurityPatch) or V(NodeImage).
    type: str
  window:
    description:
      - When the channel may act, or V(absent).
      - A map of C(start_time), such as V("22:00"); C(duration_hours), 4 by default; C(utc_offset);
        and C(not_allowed), a list of C(start) and C(end) dates.
      - It is daily; weekly with C(day);
        or monthly with C(day) and C(week) (V(first) to V(fourth), or V(last)), or with C(day_of_month).
        C(interval) counts those days, weeks or months.
    type: raw
  reimage:
    description: Whether to go on with a change that reimages every node.
      That is any change to V(Unmanaged), and a change from V(Unmanaged) to V(None).
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Let Azure reimage on Saturday nights only
  gpufleet.cluster.aks_upgrade_channel:
    resource_group: ml
    cluster: prod
    auth: cli
    node_os: NodeImage
    window: {day: saturday, start_time: "22:00", duration_hours: 8}
"""

RETURN = r"""
node_os:
  description: The channel afterwards.
  returned: success
  type: str
window:
  description: The window afterwards, in Azure's format. Empty where there is none.
  returned: success
  type: dict
"""

from ..module_utils._base.types import Params
from ..module_utils._capabilities.aks import channel
from ..module_utils._clients.azure.client import Arm
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import aks_channel, aks_sign_in
from ..module_utils._description.aks_channel import KEYS

ARGUMENTS = {
    **aks_sign_in.ARGUMENTS,
    "node_os": {"type": "str"},
    "window": {"type": "raw"},
    "reimage": {"type": "bool", "default": False},
}


def work(params: Params, check_mode: bool) -> channel.ChannelResult:
    desired = aks_channel.parse({key: params[key] for key in KEYS}, "")
    return channel.converge(Arm(aks_sign_in.of_module(params)), desired, check_mode)


MODULE = ControllerModule(ARGUMENTS, work, uses_kubernetes=False)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
