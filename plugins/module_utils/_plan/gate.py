"""Whether a pool can have the gate that it asks for. No I/O."""

from __future__ import annotations

from .._base.errors import FleetError
from .._description.description import Fleet
from .._description.pools import Pool
from .._model.acceptance.gate import TAINT
from .._model.owners import Owners


def is_ours(pool: Pool, owners: Owners) -> bool:
    """Whether our plugin waits for the test of the pool's new nodes."""
    return pool.acceptance["gate"] and owners["plugin"] == "gpufleet"


def check(fleet: Fleet, pool: Pool, owners: Owners) -> list[str]:
    """Refuses a gate that could only hold every new node. Warns of one that holds none by itself."""
    if any(taint["key"] == TAINT for taint in pool.taints):
        raise FleetError(
            f"Pool {pool.name}: {TAINT} among its taints would also be put on the nodes that were accepted."
            " Remove it there, and have new nodes register with it: see docs/gate.md."
        )
    if not pool.acceptance["gate"]:
        return []
    if pool.vendor == "amd":
        raise FleetError(
            f"Pool {pool.name}: acceptance.gate tests a node with CUDA, and the pool has vendor: amd. Remove it."
        )
    if not fleet.agent:
        raise FleetError(
            f"Pool {pool.name}: acceptance.gate needs the node agent, and gpufleet_agent is disabled."
            " Enable it, or remove that."
        )
    if is_ours(pool, owners):
        return []
    return [
        f"Pool {pool.name}: its device plugin is managed externally, so its new nodes run no self-test. "
        f"Only those that register with the taint {TAINT}:NoSchedule are held back: see docs/gate.md."
    ]
