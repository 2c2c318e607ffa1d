"""What the driver's steps mean for the plan. No I/O."""

from __future__ import annotations

from collections.abc import Iterator

from ..._model import predictions
from ..._model.node.driver import PackagePlan
from ..._model.predictions import Change, Disruption, Gap, Prediction
from . import table
from .states import State


def _of_change(state: State, plan: PackagePlan) -> Iterator[Change | Disruption | Gap]:
    kind = "driver and OS" if plan.get("updates") else "driver"
    yield predictions.on_node(kind, state.name, table.steps_of(state, plan), "add" if state.lacks_driver else "change")
    if "runtime" in state.needs:
        yield predictions.disruption("restart_runtime", state.name)


def of_site(bare: list[State], pending: list[State], blocked: list[tuple[State, str]]) -> Iterator[Prediction]:
    """`bare` nodes get their driver at once, `pending` ones in their maintenance, and `blocked` ones none."""
    for state in bare:
        yield from _of_change(state, PackagePlan())
    for state in pending:
        yield from predictions.in_turn(_of_change(state, PackagePlan()))
    for state, why in blocked:
        yield predictions.until_upgrade(predictions.described("driver", state.needs.values()), state.name, why)


def of_upgrade(state: State, plan: PackagePlan, reboot: str | None) -> Iterator[Prediction]:
    # Before any maintenance, so also on a node that is then skipped.
    yield predictions.on_node("downloaded packages", state.name, action="add")
    in_turn = list(_of_change(state, plan))
    if reboot:
        in_turn.append(predictions.disruption("reboot", state.name, [reboot]))
    elif state.needs_reload:
        in_turn.append(predictions.unknown("reboot", state.name, "only if something holds the driver's module"))
    yield from predictions.in_turn(in_turn)
