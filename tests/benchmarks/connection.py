"""A task over the node connection, against the same task over SSH with pipelining and a kept connection.

Nothing here is simulated.
"""

import json

from lab.host import layout
from tests.benchmarks import timing
from tests.support import lab

TASKS = 30


def measure(folder):
    # No inventory plugin, which would have loaded the Kubernetes client before the first task.
    shared = {"ansible_pipelining": True, "ansible_python_interpreter": "/usr/bin/python3"}
    ways = {
        "node": {"ansible_connection": "gpufleet.cluster.node", "gpufleet_kubeconfig": str(layout.KUBECONFIG)},
        "ssh": {"ansible_ssh_common_args": f"-F {layout.RUN}/ssh_config", "ansible_control_path_dir": str(folder)},
    }
    play = timing.playbook(folder, [{"ansible.builtin.command": "true"}] * TASKS, "h100-1")
    runs = {way: [] for way in ways}
    with lab.running("default"):
        lab.run("ansible-playbook", "-i", lab.INVENTORY, "playbooks/site.yml", "--tags=node_agent", quiet=True)
        for _ in range(timing.REPEATS):
            for way, variables in ways.items():
                runs[way].append(
                    timing.once("ansible-playbook", "-i", "h100-1,", play, "-e", json.dumps(shared | variables))
                )
    node, ssh = (timing.median(runs[way]).seconds / TASKS for way in ways)
    return [
        timing.report(
            "A task over the node connection",
            f"{node:.2f} s, {node / ssh:.2f} x SSH's {ssh:.2f} s",
            "1.5 x at most",
            node <= 1.5 * ssh,
        )
    ]
