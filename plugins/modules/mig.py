#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: mig
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Give a node's GPUs a MIG layout
description:
  - Takes the profiles and placements from NVML, and plans every GPU before it changes one.
    An impossible layout changes nothing.
  - It keeps every instance that can stay, and never destroys one that has a process.
    If a step fails, it puts the earlier layout back.
  - A mode that stays pending fails the task, with RV(reboot_required) and the processes that hold the GPU.
  - It needs root.
    It knows nothing of Kubernetes and its layout does not survive a reboot, so for a node of a fleet use the pool's
    C(mig).
extends_documentation_fragment: [gpufleet.cluster.cluster.node]
options:
  layout:
    description:
      - A map of profiles to counts, for every GPU; V(disabled); or a list of maps with C(devices) and C(layout).
      - With O(config_file), the name of a layout in that file. It can be left out where the file has only one.
    type: raw
  config_file:
    description: A file of mig-parted on the controller, plain or inside a ConfigMap.
    type: str
  timeout:
    description: The most seconds that NVML may take.
    type: int
    default: 240
  rules:
    description: Set by the action plugin, from O(layout) and O(config_file).
    type: list
    elements: dict
"""

EXAMPLES = r"""
- name: Cut GPU 0 into seven, and keep GPU 1 whole
  gpufleet.cluster.mig:
    layout:
      - {devices: [0], layout: {1g.10gb: 7}}
      - {devices: [1], layout: disabled}
  become: true
"""

RETURN = r"""
gpus:
  description: For each GPU, its C(index), whether it C(changed), its layout C(before) and C(after),
    and the profiles C(destroyed) and C(created).
  returned: success
  type: list
  elements: dict
reboot_required:
  description: Whether a MIG mode is pending.
  returned: always
  type: bool
holders:
  description: The processes that hold a GPU, each with C(pid), C(name) and C(pod_uid).
  returned: when a mode is pending
  type: list
  elements: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._clients import node_program

ARGUMENTS = {
    **node_program.ARGUMENTS,
    "layout": {"type": "raw"},
    "config_file": {"type": "str"},
    "timeout": {"type": "int", "default": 240},
    "rules": {"type": "list", "elements": "dict"},
}


def main() -> None:
    module = AnsibleModule(argument_spec=ARGUMENTS, supports_check_mode=True)
    request = {"rules": module.params["rules"], "check_mode": module.check_mode, "timeout": module.params["timeout"]}
    answer = node_program.ask(module, "mig", request)
    if "failure" in answer:
        module.fail_json(msg=f"MIG: {answer.pop('failure')}.", **{"reboot_required": False, **answer})
    if not all(gpu["planned"] for gpu in answer["gpus"]):
        module.warn(
            "This driver names its profiles only once MIG is on, so check mode cannot know whether the layout fits."
        )
    diff = {side: {f"GPU {gpu['index']}": gpu[side] for gpu in answer["gpus"]} for side in ("before", "after")}
    module.exit_json(diff=diff, **answer)


if __name__ == "__main__":
    main()
