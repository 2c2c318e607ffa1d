"""The remedies that many checks give. Findings with one id and one remedy are grouped in the report."""

from __future__ import annotations

from ..._model.checks.advice import Advice, command, instruction
from ..._model.metrics.xids import Action

RUN_SITE = "Run the site playbook."
RUN_UPGRADE = "Run the upgrade playbook."
RUN_VERIFY = "Run verify again."
RESTART_EXPORTER = "Restart the exporter on this node."
RESET = Advice(Action.RESET.value, repairable=True)


def repair_or_accept(node: str) -> str:
    """The two ways back into service."""
    return f"{instruction('repair', node)} or, if it is already repaired, {command('accept', node)}"


def accept_again(node: str) -> str:
    return f"run the accept playbook with -e gpufleet_only_nodes={node}"
