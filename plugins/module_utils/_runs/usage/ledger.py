"""Books every card-hour exactly once. No I/O."""

from __future__ import annotations

from collections import defaultdict

from ..._description.metric_source import UsageBy
from . import fit
from .census import Share
from .grid import Span
from .holders import Holder, Piece, Use
from .report import COSTS, NO_NAME, UNALLOCATED, UNKNOWN, Figures, Fit, Label, Labels, PoolRow, Row
from .unattributed import Part, Signs

GROUPS: dict[UsageBy, tuple[Label, ...]] = {
    "namespace": ("namespace",),
    "workload": ("workload",),
    "pod": ("namespace", "pod"),
    "pool": ("pool",),
    "node": ("pool", "node"),
}
# Running sums, by the keys of Figures.
Account = defaultdict[str, float]


def _account() -> Account:
    return defaultdict(float)


class Ledger:
    """The accounts of one report. `prices` are for a GPU-hour, by pool.

    With `namespaces`, the accounts have only what their pods held. Each such entry is the same as in the whole fleet's.
    """

    def __init__(
        self, by: UsageBy, prices: dict[str, float], periods: list[Span], namespaces: tuple[str, ...] | None = None
    ) -> None:
        self.namespaces = namespaces
        self.group = GROUPS[by]
        self.prices = prices
        self.totals = _account()
        self.periods = {period: _account() for period in periods}
        self.rows: dict[tuple[str, ...], Account] = defaultdict(_account)
        self.pools: dict[str, Account] = defaultdict(_account)
        # Their ticks are hours.
        self.pods: dict[tuple[str, str, str, str], Use] = defaultdict(Use)
        self.memory_by_model: dict[str, float] = {}
        # By node, the unknown GPU-hours of devices that were busy or allocated and named no pod.
        self.unattributed = _account()
        # With `namespaces`, the unknown GPU-hours of the fleet, which are in no account.
        self.unknown_to_all = 0.0
        # Of the piece that is being booked.
        self._piece = _account()
        self._tick_hours = 0.0

    def _book(self, labels: dict[str, str], otherwise: str, watts: float = 0, **gpus: float) -> None:
        """Books GPU-ticks by state. `otherwise` stands in the row for each label that `labels` lacks."""
        hours = {state: ticks * self._tick_hours for state, ticks in gpus.items()}
        entry = {f"{state}_gpu_hours": amount for state, amount in hours.items()}
        entry["energy_kwh"] = watts * self._tick_hours / 1000
        if max(entry.values()) < 1e-6:
            return
        if labels["pool"] in self.prices:
            entry |= {f"{state}_cost": amount * self.prices[labels["pool"]] for state, amount in hours.items()}
        key = tuple(labels.get(name, otherwise) or NO_NAME for name in self.group)
        for account in (self._piece, self.rows[key], self.pools[labels["pool"] or NO_NAME]):
            for name, value in entry.items():
                account[name] += value

    def _add_node(self, node: str, share: Share, uses: dict[Holder, Use], watts: float, signs: Signs) -> None:
        place = {"node": node, "pool": share.pool}
        held = sum(use.held for use in uses.values())
        measured = sum(use.measured for use in uses.values())
        drawn = sum(use.watts for use in uses.values())
        # Where series end without a staleness marker, an old and a new layout's slices overlap for minutes.
        scale = min(1, share.visible / held) if held else 1
        power_scale = min(1, watts / drawn) if drawn else 1
        for holder, use in uses.items():
            if self.namespaces and holder.namespace not in self.namespaces:
                continue
            allocated, busy = use.measured * scale, min(use.busy, use.measured) * scale
            self._book(
                holder._asdict() | place,
                NO_NAME,
                use.watts * power_scale,
                allocated=allocated,
                busy=busy,
                idle=allocated - busy,
            )
            self.pods[holder.namespace, holder.pod, holder.model, holder.profile].add(use, self._tick_hours)
        named_devices = sum(use.ticks for use in uses.values())
        rest = Part(max(0, share.visible - held), max(0, watts - drawn))
        unnamed = signs.part_of(rest, share.visible, named_devices)
        unmeasured = share.physical - share.visible + max(0, held - measured) * scale
        if self.namespaces:
            self.unknown_to_all += (unmeasured + unnamed.gpus) * self._tick_hours
            return
        self._book(place, UNALLOCATED, rest.watts - unnamed.watts, unallocated=rest.gpus - unnamed.gpus)
        self._book(place, UNKNOWN, unnamed.watts, unknown=unmeasured + unnamed.gpus)
        if unnamed.gpus:
            self.unattributed[node] += unnamed.gpus * self._tick_hours

    def _spread(self, start: float, end: float) -> None:
        """Adds the piece to the totals, and to the periods by the time that it has in each."""
        overlaps = {period: max(0, min(end, period.end) - max(start, period.start)) for period in self.periods}
        whole = sum(overlaps.values())
        for name, value in self._piece.items():
            self.totals[name] += value
            for period, seconds in overlaps.items():
                if seconds:
                    self.periods[period][name] += value * seconds / whole

    def add(self, start: float, end: float, tick_hours: float, shares: dict[str, Share], piece: Piece) -> None:
        self._piece, self._tick_hours = _account(), tick_hours
        by_node: dict[str, dict[Holder, Use]] = defaultdict(dict)
        for holder, use in piece.uses.items():
            by_node[holder.node][holder] = use
        for node, share in shares.items():
            self._add_node(node, share, by_node[node], piece.watts.get(node, 0), piece.signs.get(node, Signs()))
        self._spread(start, end)

    def figures(self, account: Account) -> Figures:
        def amount(name: str) -> float:
            return round(float(account.get(name, 0)), 4)

        def cost(name: str) -> float | None:
            # Hours without a price have no cost, which is not a cost of 0.
            return amount(name) if any(key in account for key in COSTS) else None

        figures: Figures = {
            "allocated_gpu_hours": amount("allocated_gpu_hours"),
            "busy_gpu_hours": amount("busy_gpu_hours"),
            "idle_gpu_hours": amount("idle_gpu_hours"),
            "unallocated_gpu_hours": amount("unallocated_gpu_hours"),
            "unknown_gpu_hours": amount("unknown_gpu_hours"),
            "energy_kwh": amount("energy_kwh"),
        }
        if not self.prices:
            return figures
        return {
            **figures,
            "allocated_cost": cost("allocated_cost"),
            "busy_cost": cost("busy_cost"),
            "idle_cost": cost("idle_cost"),
            "unallocated_cost": cost("unallocated_cost"),
            "unknown_cost": cost("unknown_cost"),
        }

    def _row(self, key: tuple[str, ...]) -> Row:
        labels: Labels = {}
        for label, value in zip(self.group, key, strict=True):
            labels[label] = value
        return {**labels, **self.figures(self.rows[key])}

    def sorted_rows(self) -> list[Row]:
        """The rows, most allocated first, and those that are no one's last."""

        def rank(key: tuple[str, ...]) -> tuple[bool, float, tuple[str, ...]]:
            return key[0] in (UNALLOCATED, UNKNOWN), -self.rows[key].get("allocated_gpu_hours", 0), key

        return [self._row(key) for key in sorted(self.rows, key=rank)]

    def _pool_row(self, name: str) -> PoolRow:
        row: PoolRow = {"pool": name, **self.figures(self.pools[name]), "price": self.prices.get(name)}
        if not self.prices:
            del row["price"]
        return row

    def pool_rows(self) -> list[PoolRow]:
        names = sorted(self.pools, key=lambda name: (name == NO_NAME, name))
        return [self._pool_row(name) for name in names]

    def would_fit(self) -> list[Fit]:
        """The pods that would fit a part of their GPU, those that would free most first."""
        found: list[Fit] = []
        for (namespace, pod, model, profile), use in sorted(self.pods.items()):
            if suggestion := fit.suggest(model, profile, use, self.memory_by_model.get(model, 0)):
                found.append({"namespace": namespace, "pod": pod, **suggestion})
        return sorted(found, key=lambda row: -row["freed_gpu_hours"])
