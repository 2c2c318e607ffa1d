"""The network namespaces of the lab's pods."""

import contextlib
import json
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import cluster
from ..layout import RUN, LabError, Node, find_node
from ..system import say


@dataclass(frozen=True)
class Sandbox:
    node: Node
    name: str
    pod_uid: str
    address: str
    bridge: str

    def program(self, filters: Sequence[str] = (), translations: Sequence[str] = ()) -> bool:
        """Replaces its rules. It fails if the pod or the node has just gone."""
        text = "\n".join(["*filter", *filters, "COMMIT", "*nat", *translations, "COMMIT", ""])
        command = [*cluster.entering(self.node), "nsenter", f"--net=/run/netns/{self.name}", "iptables-restore"]
        done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
        if done.returncode:
            say(f"no rules for {self.address}: {done.stderr.strip()}")
        return not done.returncode


def _on(node: Node) -> Iterator[Sandbox]:
    root = Path(f"/proc/{cluster.init_process(node)}/root")
    # CNI's own record has a pod's address before the API server does.
    for path in root.glob("var/lib/cni/results/pods-*"):
        with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
            record = json.loads(path.read_text())
            ip = record["result"]["ips"][0]
            name = Path(record["result"]["interfaces"][ip["interface"]]["sandbox"]).name
            # A record outlives a reboot.
            if (root / "run/netns" / name).exists():
                yield Sandbox(
                    node, name, dict(record["cniArgs"])["K8S_POD_UID"], ip["address"].partition("/")[0], ip["gateway"]
                )


def find() -> list[Sandbox]:
    found: list[Sandbox] = []
    for folder in RUN.glob("nodes/*"):
        # A node may be rebooting.
        with contextlib.suppress(LabError, OSError):
            found += _on(find_node(folder.name))
    return found
