"""From Prometheus to the report's files."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator

from ..._base.errors import FleetError
from ..._base.reports import dump, save
from ..._base.text import listed, utc_second
from ..._base.threads import read_ahead
from ..._base.types import ModuleResult, Params
from ..._clients.prometheus import AT_ONCE, Prometheus
from ..._description.description import Fleet
from ..._plan import prometheus_source
from . import formats, grid, holders, oldest, outline
from .grid import Span
from .ledger import Ledger
from .outline import Outline, Section
from .report import Report

# The edges of every window are sampled, for less than this. That alone is worth no warning.
EDGE_HOURS = 1


def _in_scope(sections: list[Section], fleet: Fleet) -> list[Section]:
    """The sections with only the pools and nodes to which the run is limited. A name that the window lacks raises."""
    seen_pools = {share.pool for section in sections for share in section.shares.values() if share.pool}
    fleet.check_only_pools(sorted(seen_pools | {pool.name for pool in fleet.pools}))
    if fleet.only_pools:
        sections = [section.keeping(lambda __, share: share.pool in fleet.only_pools) for section in sections]
    fleet.check_only_nodes(sorted({node for section in sections for node in section.shares}))
    if fleet.only_nodes:
        sections = [section.keeping(lambda node, __: node in fleet.only_nodes) for section in sections]
    return sections


def _book(server: Prometheus, fleet: Fleet, sections: list[Section], periods: list[Span]) -> Ledger:
    prices = {pool.name: pool.price for pool in fleet.pools if pool.price is not None}
    ledger = Ledger(fleet.usage.by, prices, periods, fleet.scope.namespaces)

    def read(section: Section) -> holders.Piece:
        reported = any(share.visible for share in section.shares.values())
        return section.read() if reported else holders.Piece({}, {}, {})

    # Each piece is booked while the next are read, so a month's answers are never in memory at once.
    for section, piece in zip(sections, read_ahead(read, sections, AT_ONCE), strict=True):
        ledger.add(section.start, section.end, section.tick_hours, section.shares, piece)
        if {holder.model for holder in piece.uses} - ledger.memory_by_model.keys():
            ledger.memory_by_model = holders.memory_by_model(server, section.grid) | ledger.memory_by_model
    return ledger


def _team_warnings(ledger: Ledger) -> Iterator[str]:
    """They suggest no spelling, since that would be another team's name."""
    seen = {namespace for namespace, *__ in ledger.pods}
    if idle := [name for name in ledger.namespaces or () if name not in seen]:
        yield (
            f"No pod of {listed(idle)} held a GPU in this window."
            " If one did, check the spelling in gpufleet_only_namespaces."
        )
    if hours := round(ledger.unknown_to_all, 2):
        yield (
            f"For {hours:,.2f} GPU-hours of the fleet, the pod or the utilisation is unknown."
            " They are in no team's figures, and some may be this team's."
        )


def _warnings(fleet: Fleet, counted: Outline, ledger: Ledger, start: int) -> Iterator[str]:
    yield from _team_warnings(ledger)
    if hours := counted.hours_before_data:
        yield (
            f"The oldest GPU data is from {utc_second(start + hours * 3600)},"
            f" so the window's first {hours:,.1f} hours are not covered."
        )
    if hours := counted.hours_without_data:
        yield f"Prometheus has no data for {hours:,.1f} hours of the window. They count as unknown."
    if hours := round(sum(ledger.unattributed.values()), 2):
        most_first = sorted(ledger.unattributed, key=lambda node: -ledger.unattributed[node])
        yield (
            f"For {hours:,.2f} GPU-hours, a device of {listed(most_first)} was busy or allocated,"
            " and the exporter named no pod. They count as unknown. If it goes on, run the verify playbook."
        )
    if counted.silent:
        yield (
            f"No GPU of {listed(counted.silent)} ever reported, so their hours are left out."
            " Set the pool's expect.gpus to count them as unknown."
        )
    if ledger.prices and (unpriced := sorted(set(ledger.pools) - set(ledger.prices))):
        yield f"The costs leave out the pools without a price: {listed(unpriced)}."
    if fleet.only_pools and any(not share.pool for section in counted.sections for share in section.shares.values()):
        yield "Some nodes' series name no pool, so gpufleet_only_pools leaves them out."
    if counted.step > grid.FINE_STEPS[0] and counted.hours_sampled > EDGE_HOURS:
        yield (
            f"{counted.hours_sampled:,.1f} hours have no recorded sums, and are sampled every {counted.step} s."
            " There, a job's start or end can be off by that long,"
            f" which is {counted.step / 3600:.3f} GPU-hours for each of its GPUs. A shorter window is finer."
        )
    if ledger.pools and not ledger.totals["energy_kwh"]:
        yield "No power was reported, so the energy is not known."


def _no_data(server: Prometheus, window: Span, now: int) -> FleetError:
    selector = f" with {server.matchers}" if server.matchers else ""
    problem = (
        f"{server.title} has no GPU metrics{selector} from {utc_second(window.start)} to {utc_second(window.end)}."
    )
    if window.end < now and (later := oldest.next_data(server, window.end, now)):
        return FleetError(
            f"{problem} Its next GPU data is from {utc_second(later)}. Choose a later gpufleet_usage_end."
        )
    return FleetError(f"{problem} Check the window, and run the verify playbook.")


def measure(server: Prometheus, fleet: Fleet) -> Report:
    now = int(time.time())
    end = int(min(fleet.usage.end or now, now))
    start = end - fleet.usage.window
    counted = outline.of_window(server, fleet, Span(start, end), now)
    if not any(section.shares for section in counted.sections):
        raise _no_data(server, Span(start, end), now)
    sections = _in_scope(counted.sections, fleet)
    ledger = _book(server, fleet, sections, counted.periods)
    physical = sum(share.physical * section.tick_hours for section in sections for share in section.shares.values())
    namespaces = list(fleet.scope.namespaces or ())
    if namespaces:
        physical = ledger.totals.get("allocated_gpu_hours", 0.0)
    report: Report = {
        "format": 1,
        "fleet": fleet.name,
        "start": utc_second(start),
        "end": utc_second(end),
        "step_seconds": counted.step,
        "sampled_hours": round(counted.hours_sampled, 4),
        "not_covered_hours": round(counted.hours_before_data, 4),
        "unattributed_gpu_hours": round(math.fsum(ledger.unattributed.values()), 4),
        "only": [*fleet.only_pools, *fleet.only_nodes, *namespaces],
        "by": fleet.usage.by,
        "group": list(ledger.group),
        "warnings": list(_warnings(fleet, counted, ledger, start)),
        "totals": {"physical_gpu_hours": round(physical, 4), **ledger.figures(ledger.totals)},
        "rows": ledger.sorted_rows(),
        "pools": ledger.pool_rows(),
        "periods": [
            {"start": utc_second(period.start), "hours": round(period.seconds / 3600, 4), **ledger.figures(account)}
            for period, account in ledger.periods.items()
        ],
        "would_fit": ledger.would_fit(),
    }
    if namespaces:
        report["namespaces"] = namespaces
    return report


def usage(params: Params, fleet: Fleet) -> ModuleResult:
    report = measure(prometheus_source.find(params, fleet), fleet)
    paths = {
        "report": save(fleet.report_dir, "usage.json", dump(report)),
        "csv": save(fleet.report_dir, "usage.csv", formats.as_csv(report)),
    }
    summary = {**formats.summary(report), **paths}
    return {"summary": summary, "table": formats.table(report), "warnings": report["warnings"]}
