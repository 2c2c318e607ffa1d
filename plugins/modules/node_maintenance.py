#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_maintenance
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Take a node out of service, and return it
description:
  - Each O(state) is one step of the procedure that the C(maintenance) role runs.
    The node's annotation C(gpufleet/maintenance) records the phase.
  - O(state=released) first runs the node's checks, unless this run has just done so.
    It refuses a node that is unhealthy, is on hold or failed acceptance, unless O(force) is set.
  - A node that has left the cluster does not fail the task. Every step then frees its slot, and answers V(skipped).
  - Check mode decides as a run would, the budget and the evictions included.
    It cannot predict the checks that follow a change.
  - The variables C(gpufleet_upgrade_*) set the budget, the wait for jobs, and whether jobs are evicted.
extends_documentation_fragment: [gpufleet.cluster.cluster, gpufleet.cluster.cluster.settings]
options:
  name:
    description: The node. Required, except where O(state=finished).
    type: str
  state:
    description: The step.
    type: str
    required: true
    choices:
      claimed: Take a slot of the budget. Repeat it while RV(outcome) is V(waiting).
      drained: Cordon the node, wait for its jobs, and evict what may be evicted. A node that stays busy is given back.
      paused: Mark the node as changing, and take the collection's plugin and exporter off it.
      rebooted: Reboot the node through its agent, and wait for a new boot id.
      verified: Bring the plugin and the exporter back, and wait until the node passes its checks.
      reverting: After a failure, stop the roll-out and pause the clients again, so that the change can be undone.
      released: Lift our own cordon, and free the slot. This also clears a failed node that was repaired by hand.
      failed: Stop the roll-out. An unchanged node is given back, and a changed one stays cordoned.
      finished: Only mark the nodes in O(lost) as failed.
  reason:
    description: The name of the work. An unfinished node is resumed only by a run with the same reason.
    type: str
    default: maintenance
  builtin:
    description:
      - Set by the playbooks C(site), C(upgrade) and C(accept), for the collection's own work.
        O(reason) is then ignored.
      - Those playbooks never resume or release a node that is in any other maintenance, whatever its reason.
    type: bool
    default: false
    version_added: 0.2.0
  purpose:
    description: Which kind of the collection's own work it is, with O(builtin).
    type: str
    choices: [upgrade, acceptance, repair]
    default: upgrade
    version_added: 0.2.0
  force:
    description:
      Whether O(state=released) also releases a node that is on hold or does not pass its checks.
      It warns of the findings.
    type: bool
    default: false
    version_added: 0.2.0
  revision:
    description:
      What the work leads to, such as a version.
      A resumed run repeats a finished change only if this differs.
    type: str
    default: ""
  drain:
    description:
      - Whether V(all) pods must leave, DaemonSets aside, or only those that hold a V(gpu).
      - A pod that holds a GPU or has no controller is evicted only with C(gpufleet_upgrade_evict).
    type: str
    choices: [all, gpu]
    default: all
  pause_clients:
    description: Whether O(state=paused) takes the plugin and the exporter, or a DRA plugin, off the node.
    type: bool
    default: true
  probe:
    description:
      Whether O(state=verified) also runs CUDA in a pod, and compares the GPUs' speed with that before the change.
      Once the node is paused, only a run that probes can resume it.
    type: bool
    default: false
  failure:
    description: The reason to record, where O(state=reverting) or O(state=failed).
    type: str
    default: no reason was given
  timeout:
    description:
      The most seconds that the step waits.
      Defaults to C(gpufleet_rollout_timeout), and for a claim to a share of the run's age.
    type: int
  after:
    description: Another node, which must try to claim its slot before this one does.
    type: str
  fail_at_exit:
    description:
      - Whether a claimed node fails if the playbook exits before the node's maintenance is finished,
        as on a parser error or an interrupt.
        The role sets it.
      - Without it, a play can drain a node and leave it so.
    type: bool
    default: false
    version_added: 0.2.0
  lost:
    description:
      Hosts that left their play.
      Those of the current play are added.
      One that still holds a slot of this run has failed.
    type: list
    elements: str
    default: []
  run:
    description: Set by the action plugin, to the id and the start of this C(ansible-playbook) process.
    type: dict
"""

EXAMPLES = r"""
- name: Give back a node that failed and was repaired by hand
  gpufleet.cluster.node_maintenance:
    name: h100-1
    state: released

- name: Give back a node whatever its checks say
  gpufleet.cluster.node_maintenance:
    name: h100-1
    state: released
    force: true
"""

RETURN = r"""
outcome:
  description: V(go) lets the next step follow.
  returned: success
  type: str
  choices: [go, waiting, skipped, stopped, done, failed]
msg:
  description: What happened, or why not.
  returned: always
  type: str
evicted:
  description: The pods that this maintenance has evicted from the node so far.
  returned: when the node is drained, released or failed
  type: list
  elements: str
gone:
  description: The node has left the cluster.
  returned: when it has
  type: bool
  version_added: 0.2.0
findings:
  description: The reasons not to return the node to service.
  returned: when O(state=released) is refused
  type: list
  elements: str
  version_added: 0.2.0
outcomes:
  description: For each host in O(lost), its C(outcome), the C(line) for the summary, and the pods that were C(evicted).
  returned: when O(state=finished)
  type: dict
  version_added: 0.2.0
change_done:
  description: Whether an earlier run finished the change, so that only the checks are left.
  returned: when the node is drained
  type: bool
since:
  description: When the node was cordoned. A resumed maintenance has the same value.
  returned: when the node is drained or reverting
  type: int
keep_change:
  description: A test could not run, or its finding is older than the change, so there is no reason to undo it.
  returned: on such a failure
  type: bool
holders:
  description: The processes that still have a GPU open, each with C(pid), C(name) and C(pod_uid).
  returned: when the node is paused
  type: list
  elements: dict
"""

from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._maintenance import steps

ARGUMENTS = {
    "settings": {"type": "dict", "default": {}},
    "name": {"type": "str"},
    "state": {
        "type": "str",
        "required": True,
        "choices": [
            "claimed",
            "drained",
            "paused",
            "rebooted",
            "verified",
            "reverting",
            "released",
            "failed",
            "finished",
        ],
    },
    "reason": {"type": "str", "default": "maintenance"},
    "builtin": {"type": "bool", "default": False},
    "purpose": {"type": "str", "choices": ["upgrade", "acceptance", "repair"], "default": "upgrade"},
    "force": {"type": "bool", "default": False},
    "revision": {"type": "str", "default": ""},
    "drain": {"type": "str", "choices": ["all", "gpu"], "default": "all"},
    "pause_clients": {"type": "bool", "default": True},
    "probe": {"type": "bool", "default": False},
    "failure": {"type": "str", "default": "no reason was given"},
    "timeout": {"type": "int"},
    "after": {"type": "str"},
    "fail_at_exit": {"type": "bool", "default": False},
    "lost": {"type": "list", "elements": "str", "default": []},
    "run": {"type": "dict"},
}


MODULE = ControllerModule(ARGUMENTS, steps.take)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
