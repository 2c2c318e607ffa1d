"""The remedy of a hardware fault: what it needs, and the command to paste. For the checks and the alerts alike."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ..status import Status

Playbook = Literal["diagnose", "quarantine", "repair", "accept"]

PROGRAM = "ansible-playbook"
PURPOSES: dict[Playbook, str] = {
    "diagnose": "To collect a support bundle, run",
    "quarantine": "To cordon the node and collect a support bundle, run",
    "repair": "To repair and test the node, run",
    "accept": "To test the node, run",
}


def command(playbook: Playbook, node: str) -> str:
    """It never evicts: that is for the user to add."""
    return f"{PROGRAM} gpufleet.cluster.{playbook} -e gpufleet_only_nodes={node}"


def instruction(playbook: Playbook, node: str) -> str:
    """It has no full stop, which would be pasted with the node's name."""
    return f"{PURPOSES[playbook]}: {command(playbook, node)}"


def once_quarantined(remedy: str, node: str) -> str:
    """The remedy for a node that is in quarantine already."""
    return remedy.replace(instruction("quarantine", node), f"Then, to test the node, run: {command('accept', node)}")


def for_any_node(remedy: str, node: str) -> str:
    """The remedy as all nodes with this fault share it."""
    for playbook in PURPOSES:
        remedy = remedy.replace(command(playbook, node), command(playbook, ""))
    return remedy


@dataclass(frozen=True)
class Advice:
    """What a fault needs, in whole sentences."""

    text: str
    # Whether a reset or a reboot may cure it.
    repairable: bool = False

    def _playbook(self, status: Status) -> Playbook:
        if self.repairable:
            return "repair"
        return "quarantine" if status == "fail" else "diagnose"

    def remedy(self, node: str, status: Status) -> str:
        return f"{self.text} {instruction(self._playbook(status), node)}"
