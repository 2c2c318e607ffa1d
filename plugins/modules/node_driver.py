#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_driver
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Change one node's NVIDIA driver, container runtime and OS packages
description:
  - It installs and holds the packages, reloads the modules, restores MIG and configures containerd. It never reboots.
  - The work runs as the systemd unit C(gpufleet-driver), and outlives the connection.
    The task connects again, and waits for it.
  - It needs root, and refuses while a process runs on a GPU.
    It drains nothing, so for a node of a fleet use the C(upgrade) playbook.
extends_documentation_fragment: [gpufleet.cluster.cluster.node]
options:
  settings:
    description: The same keys as a pool's C(driver). Without them the driver is left as found.
    type: dict
    default: {}
  state:
    description: V(rolled_back) returns to the packages and the runtime's files from before the change O(change_id).
      OS packages stay.
    type: str
    choices: [present, rolled_back]
    default: present
  upgrade_os:
    description: Whether to upgrade the other packages too, except those of Kubernetes.
    type: bool
    default: false
  rollback:
    description: Whether to download the installed packages first, and to refuse where they cannot be downloaded.
    type: bool
    default: true
  change_id:
    description: Calls with the same value are one change, with one rollback point. By default each call is its own.
    type: str
  partition:
    description: The C(wish) of the node's pool, as M(gpufleet.cluster.fleet_info) returns it.
    type: dict
  timeout:
    description: The most seconds to wait for the work. It goes on after that.
    type: int
    default: 3600
  request:
    description: Set by the action plugin, from the other options.
    type: dict
"""

EXAMPLES = r"""
- name: Install a driver on a machine that is in no cluster yet
  gpufleet.cluster.node_driver:
    settings: {version: "580.178.04", default_runtime: true}
  become: true
"""

RETURN = r"""
reboot_required:
  description: Whether the change takes effect only after a reboot. Call the module again after it.
  returned: success
  type: bool
before:
  description: The C(driver) that was loaded, and the C(kernel) that ran.
  returned: except in check mode
  type: dict
after:
  description: The same, after the change.
  returned: except in check mode
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._clients import node_program

ARGUMENTS = {
    **node_program.ARGUMENTS,
    "settings": {"type": "dict", "default": {}},
    "state": {"type": "str", "choices": ["present", "rolled_back"], "default": "present"},
    "upgrade_os": {"type": "bool", "default": False},
    "rollback": {"type": "bool", "default": True},
    "change_id": {"type": "str"},
    "partition": {"type": "dict"},
    "timeout": {"type": "int", "default": 3600},
    "request": {"type": "dict"},
}


def main() -> None:
    module = AnsibleModule(argument_spec=ARGUMENTS, supports_check_mode=True)
    step = "change" if module.params["state"] == "present" else "roll back"
    steps = {"step": "predict", "instead_of": step} if module.check_mode else {"step": step}
    answer = node_program.ask(module, "job", {**module.params["request"], **steps})
    if "failure" in answer:
        module.fail_json(msg=f"{answer['failure'].rstrip('.')}.")
    if "before" in answer:
        answer["diff"] = {side: answer[side] for side in ("before", "after")}
    module.exit_json(**answer)


if __name__ == "__main__":
    main()
