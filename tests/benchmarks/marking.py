"""Labelling and tainting 1,000 nodes, against kubectl and against a loop of kubernetes.core."""

import sys

from lab.host import build
from lab.host.cache import cached
from lab.host.system import run
from tests.benchmarks import timing
from tests.benchmarks.simulated import cluster, machine

NODES, LOOPED = 1000, 10
ANSIBLE = "ansible==12.3.0"
SELECTOR = "--selector=accelerator=a100"


def other_collections():
    return cached(
        "ansible-package",
        [ANSIBLE],
        lambda folder: run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "-t", folder, ANSIBLE),
    )


def measure(folder):
    with cluster.running(folder, NODES) as fleet:
        env = {"KUBECONFIG": str(fleet.kubeconfig)}

        def play(task, **more):
            return timing.once(
                "ansible-playbook",
                "-i",
                "localhost,",
                "-c",
                "local",
                timing.playbook(folder, [task]),
                env={**env, **more},
            )

        def kubectl(*arguments):
            return timing.once(
                build.programs() / "kubectl", f"--cache-dir={folder}", *arguments, SELECTOR, "--overwrite", env=env
            ).seconds

        def marked(key, value):
            nodes = fleet.client.each("/api/v1/nodes")
            return sum(
                {"key": key, "value": value, "effect": "NoSchedule"} in node["spec"].get("taints", []) for node in nodes
            )

        ours, theirs = [], []
        for value in map(str, range(timing.REPEATS)):
            pool = {
                "name": "bench",
                "selector": {"accelerator": "a100"},
                "labels": {"ours": value},
                "taints": [f"ours={value}:NoSchedule"],
            }
            ours.append(play({"gpufleet.cluster.node_pool": pool}))
            theirs.append(
                timing.Run(
                    kubectl("label", "nodes", f"theirs={value}")
                    + kubectl("taint", "nodes", f"theirs={value}:NoSchedule"),
                    0,
                    "",
                )
            )
            assert marked("ours", value) == marked("theirs", value) == NODES
        taint = {"name": "{{ item }}", "taints": [{"key": "looped", "value": "1", "effect": "NoSchedule"}]}
        task = {
            "kubernetes.core.k8s_taint": taint,
            "loop": list(map(machine.name, range(LOOPED))),
            "vars": {"ansible_python_interpreter": sys.executable},
        }
        loop = play(task, ANSIBLE_COLLECTIONS_PATH=str(other_collections()), ANSIBLE_PIPELINING="true").seconds / LOOPED
        assert marked("looped", "1") == LOOPED

    mine, plain = timing.median(ours).seconds, timing.median(theirs).seconds
    faster = loop * NODES / mine
    return [
        timing.report(
            "Label and taint 1,000 nodes",
            f"{mine:.1f} s, {mine / plain:.2f} x kubectl's {plain:.1f} s",
            "1.5 x at most",
            mine <= 1.5 * plain,
        ),
        timing.report(
            "The same, for each node",
            f"{faster:.0f} times faster than k8s_taint's {loop:.2f} s",
            "100 times",
            faster >= 100,
        ),
    ]
