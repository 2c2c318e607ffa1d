"""Books every card-hour exactly once. No I/O."""

from __future__ import annotations

from collections import defaultdict

from ..._base.types import Json
from . import fit
from .census import Share
from .holders import Holder, Piece, Use

STATES = ("allocated", "busy", "idle", "unallocated", "unknown")
FIGURES = (*(f"{state}_gpu_hours" for state in STATES), "energy_kwh")
COSTS = tuple(f"{state}_cost" for state in STATES)
GROUPS = {
    "namespace": ("namespace",),
    "workload": ("workload",),
    "pod": ("namespace", "pod"),
    "pool": ("pool",),
    "node": ("pool", "node"),
}
# No name in Kubernetes has brackets.
UNALLOCATED, UNKNOWN, NO_NAME = "(unallocated)", "(unknown)", "(none)"
Account = defaultdict[str, float]


def _account() -> Account:
    return defaultdict(float)


class Ledger:
    def __init__(self, by: str, prices: dict[str, float], tick_hours: float) -> None:
        self.group, self.prices, self.tick_hours = GROUPS[by], prices, tick_hours
        self.columns = FIGURES + (COSTS if prices else ())
        self.totals = _account()
        self.periods: list[Account] = []
        self.rows: dict[tuple[str, ...], Account] = defaultdict(_account)
        self.pools: dict[str, Account] = defaultdict(_account)
        self.pods: dict[tuple[str, str, str, str], Use] = defaultdict(Use)
        self.memory_by_model: dict[str, float] = {}

    def _book(self, labels: dict[str, str], otherwise: str, watts: float = 0, **gpus: float) -> None:
        entry = {f"{state}_gpu_hours": ticks * self.tick_hours for state, ticks in gpus.items()} | {
            "energy_kwh": watts * self.tick_hours / 1000
        }
        if max(entry.values()) < 1e-6:
            return
        if labels["pool"] in self.prices:
            entry |= {
                f"{state}_cost": ticks * self.tick_hours * self.prices[labels["pool"]] for state, ticks in gpus.items()
            }
        key = tuple(labels.get(name, otherwise) or NO_NAME for name in self.group)
        for account in (self.totals, self.periods[-1], self.rows[key], self.pools[labels["pool"] or NO_NAME]):
            for name, value in entry.items():
                account[name] += value

    def _add_node(self, node: str, share: Share, uses: dict[Holder, Use], watts: float) -> None:
        place = {"node": node, "pool": share.pool}
        held, measured, drawn = (
            sum(getattr(use, name) for use in uses.values()) for name in ("held", "measured", "watts")
        )
        # Where series end without a staleness marker, the slices from before and after a repartition overlap for minutes.
        scale = min(1, share.visible / held) if held else 1
        power_scale = min(1, watts / drawn) if drawn else 1
        for holder, use in uses.items():
            allocated, busy = use.measured * scale, min(use.busy, use.measured) * scale
            self._book(
                holder._asdict() | place,
                NO_NAME,
                use.watts * power_scale,
                allocated=allocated,
                busy=busy,
                idle=allocated - busy,
            )
            self.pods[holder.namespace, holder.pod, holder.model, holder.profile].add(use)
        self._book(place, UNALLOCATED, max(0, watts - drawn), unallocated=max(0, share.visible - held))
        self._book(place, UNKNOWN, unknown=share.physical - share.visible + max(0, held - measured) * scale)

    def add(self, shares: dict[str, Share], piece: Piece) -> None:
        self.periods.append(_account())
        for model, size in piece.memory_by_model.items():
            self.memory_by_model[model] = max(size, self.memory_by_model.get(model, 0))
        by_node: dict[str, dict[Holder, Use]] = defaultdict(dict)
        for holder, use in piece.uses.items():
            by_node[holder.node][holder] = use
        for node, share in shares.items():
            self._add_node(node, share, by_node[node], piece.watts.get(node, 0))

    def figures(self, account: Account) -> Json:
        """Hours without a price have no cost, which is not a cost of 0."""
        priced = any(name in account for name in COSTS)
        return {
            name: round(float(account.get(name, 0)), 4) if priced or name in FIGURES else None for name in self.columns
        }

    def sorted_rows(self) -> list[Json]:
        keys = sorted(
            self.rows,
            key=lambda key: (key[0] in (UNALLOCATED, UNKNOWN), -self.rows[key].get("allocated_gpu_hours", 0), key),
        )
        return [dict(zip(self.group, key, strict=True)) | self.figures(self.rows[key]) for key in keys]

    def would_fit(self) -> list[Json]:
        found = [
            {"namespace": namespace, "pod": pod, **advice}
            for (namespace, pod, model, profile), use in sorted(self.pods.items())
            if (advice := fit.suggest(model, profile, use, self.memory_by_model.get(model, 0), self.tick_hours))
        ]
        return sorted(found, key=lambda row: -row["freed_gpu_hours"])
