"""The recorded series, as Prometheus's rules and as queries that need no rules.

docs/series.md describes them, and tests/golden/rules.yml shows them rendered.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from ..._base.types import Json
from ..._model.metrics.names import WITNESSES
from ..._model.metrics.promql import best, by, copied, times
from ..._model.metrics.raw import ABOUT_A_CARD, CARD, DEVICE, HOLDER, POD, UUID, Raw, sized
from . import alerts, own_exporter, usage_rules
from .fields import CARD_FIELDS, DEVICE_RATIOS, EVERY_FIELD

LAST_SEEN = "gpufleet:slot:last_seen_timestamp_seconds"
# It has few rows or none, and spares the dashboards this join.
UNMEASURED = {"gpufleet:pod:unmeasured_gpus": "gpufleet:pod:allocated_gpus unless gpufleet:pod:busy_gpus"}
OF_WORKLOAD = ("node", "pool", "namespace", "workload")
# A graph of a large fleet reads these in place of a series for each device. They keep `node`, by which shards split.
SUMS = {
    "gpufleet:sum:gpu:power_watts": by("sum", ("node", "pool"), "gpufleet:gpu:power_watts"),
    "gpufleet:sum:pod:allocated_gpus": by("sum", OF_WORKLOAD, "gpufleet:pod:allocated_gpus"),
    "gpufleet:sum:pod:busy_gpus": by("sum", OF_WORKLOAD, "gpufleet:pod:busy_gpus"),
    "gpufleet:sum:pod:power_watts": by("sum", OF_WORKLOAD, "gpufleet:pod:power_watts"),
    "gpufleet:sum:info": "vector(1)",
}
FORGET_AFTER = 7 * 86400
# A recorded series has to be written well within Prometheus's five minutes of looking back.
LONGEST_INTERVAL = 60
# Some alerts read hours of every card, and none fires within a minute.
ALERT_INTERVAL = 30


@dataclass(frozen=True)
class Definitions:
    """The PromQL of each recorded series.

    With `recorded`, an expression reads the series before it and does not repeat their work.
    """

    raw: Raw
    workloads: dict[str, str]
    recorded: bool

    def series(self, name: str) -> str:
        return name if self.recorded else self.all()[name]()

    def _on_card(self, values: str) -> str:
        # After a restart of Prometheus, a recorded series lingers beside the one that replaced it.
        cards = best(CARD, "timestamp(gpufleet:gpu:info)") if self.recorded else self.raw.cards()
        return times(values, CARD, cards, ABOUT_A_CARD)

    def _on_device(self, values: str) -> str:
        # An exporter can show a partitioned card beside its instances, and then the card is no device.
        if self.recorded:
            partitioned = by("group", CARD, 'gpufleet:device:size_gpus{slice!=""}')
        else:
            partitioned = self.raw.partitioned_cards()
        return self._on_card(f"({values}) unless on (uuid,slice) {partitioned}")

    def _with_workload(self, values: str) -> str:
        return times(values, POD, self.raw.workloads(self.workloads), ("workload",))

    def _on_holder(self, values: str) -> str:
        if not self.recorded:
            return self._on_card(self._with_workload(values))
        holders = best(HOLDER, "timestamp(gpufleet:pod:allocated_gpus)")
        return times(values, HOLDER, holders, (*ABOUT_A_CARD, "workload"))

    def _card_field(self, key: str) -> str:
        return self._on_card(self.raw.of_card(key))

    def _memory_temperature(self) -> str:
        # A card without this sensor reports 0.
        return self._on_card(f"{self.raw.of_card('memory_temperature')} > 0")

    def _xid(self) -> str:
        """Each card's last XID, or 0. The 0 lets the alert tell a fault that came back from one that never left."""
        terms = [self._card_field("xid")]
        if self.recorded:
            # A card that has fallen off the bus may report nothing but its code.
            recent_cards = best(CARD, "last_over_time(gpufleet:gpu:info[10m])")
            terms.append(times(self.raw.of_card("xid"), CARD, recent_cards, ABOUT_A_CARD))
        terms.append(f"0 * ({self.series('gpufleet:gpu:info')})")
        return " or on (uuid) ".join(terms)

    def _healthy(self) -> str:
        return self._on_card(by("min", CARD, copied(self.raw.amd.health(), UUID)))

    def _impossible_samples(self) -> str:
        return self._on_card(self.raw.impossible(EVERY_FIELD))

    def _device_ratio(self, key: str) -> str:
        return self._on_device(f"clamp_max({self.raw.of_device(key)}, 1)")

    def _sized(self, expression: str) -> str:
        return sized(expression, self.raw.with_amd)

    def _card_utilisation(self) -> str:
        """A card's utilisation. AMD's exporter has the card's own, also where its partitions have none."""
        of_devices = by("sum", (*CARD, *ABOUT_A_CARD), self._sized(self.series("gpufleet:device:utilisation_ratio")))
        of_amd = self._on_card(by("max", CARD, copied(self.raw.amd.of_cards("utilisation"), UUID)))
        return f"{of_amd} or on (uuid) {of_devices}" if self.raw.with_amd else of_devices

    def _size(self) -> str:
        return self._sized(self._on_card(f"{self.raw.devices()} unless on (uuid,slice) {self.raw.partitioned_cards()}"))

    def _utilisation(self) -> str:
        return f"{self.raw.of_device_itself('utilisation')} or clamp_max({self.raw.of_device('engine_activity')}, 1)"

    def _memory_used(self) -> str:
        return self.raw.of_device_itself("memory_used")

    def _memory_total(self) -> str:
        """A device's memory, without what the driver reserves where that is known: no pod can use it."""
        free, capacity = self.raw.of_device("memory_free"), self.raw.of_device("memory_capacity")
        return f"({self._memory_used()}) + {free} or {capacity}"

    def _allocated(self) -> str:
        holders = self.raw.holders()
        shares = times(holders, DEVICE, f"1 / {by('count', DEVICE, holders)}")
        return self._sized(self._on_card(self._with_workload(shares)))

    def _busy(self) -> str:
        utilisation = by("max", DEVICE, "gpufleet:device:utilisation_ratio") if self.recorded else self._utilisation()
        return times(self.series("gpufleet:pod:allocated_gpus"), DEVICE, utilisation)

    def _own_or_devices(self, key: str, devices: str) -> str:
        """A pod's own value of the field where the exporter has one, and otherwise that of its device."""
        return self._on_holder(f"({self.raw.of_holder(key)}) or {times(self.raw.holders(), DEVICE, devices)}")

    def _pod_power(self) -> str:
        return times(self.series("gpufleet:pod:allocated_gpus"), CARD, self.raw.of_card("power"))

    def all(self) -> dict[str, Callable[[], str]]:
        """Each series's name and the function that defines it, in an order in which each needs only earlier ones."""
        return {
            "gpufleet:gpu:info": self.raw.cards,
            **{f"gpufleet:gpu:{name}": partial(self._card_field, key) for name, key in CARD_FIELDS.items()},
            "gpufleet:gpu:memory_temperature_celsius": self._memory_temperature,
            "gpufleet:gpu:xid": self._xid,
            "gpufleet:gpu:healthy": self._healthy,
            "gpufleet:gpu:impossible_samples": self._impossible_samples,
            "gpufleet:device:size_gpus": self._size,
            "gpufleet:device:utilisation_ratio": lambda: self._on_device(self._utilisation()),
            "gpufleet:device:memory_used_bytes": lambda: self._on_device(self._memory_used()),
            "gpufleet:device:memory_total_bytes": lambda: self._on_device(self._memory_total()),
            **{f"gpufleet:device:{key}_ratio": partial(self._device_ratio, key) for key in DEVICE_RATIOS},
            "gpufleet:gpu:utilisation_ratio": self._card_utilisation,
            "gpufleet:pod:allocated_gpus": self._allocated,
            "gpufleet:pod:busy_gpus": self._busy,
            "gpufleet:pod:utilisation_ratio": lambda: self._own_or_devices("utilisation", self._utilisation()),
            "gpufleet:pod:memory_used_bytes": lambda: self._own_or_devices("memory_used", self._memory_used()),
            "gpufleet:pod:power_watts": self._pod_power,
            "gpufleet:node:visible_gpus": lambda: by("count", ("node", "pool"), self.series("gpufleet:gpu:info")),
        }


def _physical(raw: Raw) -> dict[str, str]:
    """The series that count a node's cards, also those that have stopped reporting.

    A card is remembered by its index, which its replacement takes over.
    The rule reads its own last value, so a week costs no more than an hour.
    """
    slot = ("node", "pool", "gpu")
    present = by("group", slot, "gpufleet:gpu:info")
    last_seen = by("max", slot, f"last_over_time({LAST_SEEN}[1h])")
    remembered = f"{last_seen} > time() - {FORGET_AFTER} and on (node) {raw.nodes()}"
    count = by("count", ("node",), by("group", ("node", "gpu"), LAST_SEEN))
    latest_pool = best(("node",), by("max", ("node", "pool"), LAST_SEEN))
    return {
        LAST_SEEN: f"time() * {present} or on (node,gpu) topk by (node,gpu) (1, {remembered})",
        "gpufleet:node:physical_gpus": times(count, ("node",), latest_pool, ("pool",)),
    }


def inline(
    name: str,
    matchers: str,
    workloads: dict[str, str],
    with_amd: bool = True,
    tenants: Collection[str] = (),
    witness_names: Collection[str] = WITNESSES,
) -> str:
    """A recorded series from raw ones alone, in brackets. `workloads` maps a namespace to its tenant's workload."""
    raw = Raw(matchers, with_amd, tenants, witness_names)
    return f"({Definitions(raw, workloads, recorded=False).series(name)})"


def _of_any_exporter(raw: Raw, workloads: dict[str, str]) -> dict[str, str]:
    return {name: define() for name, define in Definitions(raw, workloads, recorded=True).all().items()}


def groups(
    workloads: dict[str, str],
    interval: int,
    self_test: int = 0,
    tenants: Collection[str] = (),
    only_ours: bool = False,
) -> list[Json]:
    """Prometheus's rule groups.

    `interval` is the time between scrapes, and `self_test` the longest load of a new node, in seconds.
    With `only_ours`, the rules read nothing but our exporter, as our scrape job labels it.
    """
    raw = Raw(tenants=tenants)
    expressions = own_exporter.expressions() if only_ours else _of_any_exporter(raw, workloads)
    expressions |= _physical(raw) | UNMEASURED | SUMS | alerts.RECORDED
    records: list[Json] = [{"record": name, "expr": expression} for name, expression in expressions.items()]
    records.append({"record": "gpufleet:rules:info", "expr": "vector(1)", "labels": {"format": "1"}})
    every = f"{min(interval, LONGEST_INTERVAL)}s"
    return [
        {"name": "gpufleet-series", "interval": every, "rules": records},
        {"name": "gpufleet-alerts", "interval": f"{ALERT_INTERVAL}s", "rules": alerts.rules(interval, self_test)},
        *usage_rules.groups(),
    ]
