#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvme_cache
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Make a node's local disks one scratch file system
description:
  - B(The data is lost with the VM, and with any one of the disks.)
  - One disk is used as it is, and several become a RAID 0. A cache that the disks hold already is kept, with its data.
  - A disk with a partition, a holder, a mount or a foreign signature is refused. Nothing is written until every disk
    has been checked.
  - It needs root.
    It writes no fstab entry and no unit, so after a reboot the node agent, or this module, must mount the cache again.
extends_documentation_fragment: [gpufleet.cluster.cluster.node]
options:
  path:
    description: Where to mount it. It must be missing or empty, and is immutable while nothing is mounted on it.
    type: str
    required: true
  devices:
    description: Stable paths, such as the links in C(/dev/disk/by-id), or patterns of them.
      A kernel name needs O(models) too.
    type: list
    elements: str
    default: []
  models:
    description: The disks' models.
      With neither this nor O(devices), they are those of the local disks of Azure, AWS and GCP.
    type: list
    elements: str
    default: []
  disks:
    description: How many disks the node must have. With fewer, no cache is built.
    type: int
  filesystem:
    description: For a new cache. Left out, it is V(xfs), or V(ext4) on a node that has no xfsprogs.
    type: str
    choices: [xfs, ext4]
  erase:
    description: The serial numbers of disks whose partitions and signatures may be erased for a new cache.
      A disk in use is never erased.
    type: list
    elements: str
    default: []
  namespaces:
    description: Each gets the folder C(namespaces/NAME) in the cache, which any user may write.
    type: list
    elements: str
    default: []
  state:
    description: V(absent) unmounts the cache, and erases the signatures of the disks that hold it.
      It fails while the cache is in use.
    type: str
    choices: [present, absent]
    default: present
  request:
    description: Set by the action plugin, from the other options.
    type: dict
"""

EXAMPLES = r"""
- name: Stripe the local disks of a cloud VM
  gpufleet.cluster.nvme_cache:
    path: /mnt/gpu-cache
  become: true

- name: Use four disks of one model, one of which has an old file system
  gpufleet.cluster.nvme_cache:
    path: /mnt/gpu-cache
    models: [SAMSUNG MZQL27T6HBLA-00A07]
    disks: 4
    erase: [S6CKNE0T512345]
  become: true
"""

RETURN = r"""
disks:
  description: The serial numbers of the cache's disks. A disk that has none is named by its device.
  returned: success
  type: list
  elements: str
formatted:
  description: Those that were formatted, or in check mode would be.
  returned: success
  type: list
  elements: str
erased:
  description: Those whose earlier content was erased, or in check mode would be.
  returned: success
  type: list
  elements: str
refused:
  description: By disk, why it was not taken.
  returned: when the disks were judged
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._clients import node_program

ARGUMENTS = {
    **node_program.ARGUMENTS,
    "path": {"type": "str", "required": True},
    "devices": {"type": "list", "elements": "str", "default": []},
    "models": {"type": "list", "elements": "str", "default": []},
    "disks": {"type": "int"},
    "filesystem": {"type": "str", "choices": ["xfs", "ext4"]},
    "erase": {"type": "list", "elements": "str", "default": []},
    "namespaces": {"type": "list", "elements": "str", "default": []},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "request": {"type": "dict"},
}


def main() -> None:
    module = AnsibleModule(argument_spec=ARGUMENTS, supports_check_mode=True)
    request = module.params["request"]
    action, question = ("cache plan", request["wish"]) if module.check_mode else ("job", request)
    answer = node_program.ask(module, action, question)
    if "failure" in answer:
        module.fail_json(msg=f"Cache: {answer.pop('failure')}.", **answer)
    for warning in answer.pop("warnings", []):
        module.warn(warning)
    if answer.get("changed"):
        state = {key: answer[key] for key in ("disks", "formatted", "erased")}
        answer["diff"] = {
            "before": {"mounted": answer["mounted"]},
            "after": {"mounted": module.params["state"] == "present", **state},
        }
    module.exit_json(**{key: value for key, value in answer.items() if key not in ("mounted", "unused")})


if __name__ == "__main__":
    main()
