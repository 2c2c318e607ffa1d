"""From Prometheus to the report's files."""

from __future__ import annotations

import time

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.prometheus import Prometheus
from ..._description.description import Fleet
from ..._plan import prometheus_source
from ..._verify.report.report import dump, save
from . import census, formats, grid, holders
from .ledger import NO_NAME, Ledger


def _date(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def _narrowed(shares: list[dict[str, census.Share]], fleet: Fleet) -> list[dict[str, census.Share]]:
    fleet.check_only_pools(
        sorted(
            {pool.name for pool in fleet.pools}
            | {share.pool for piece in shares for share in piece.values() if share.pool}
        )
    )
    shares = [
        {node: share for node, share in piece.items() if share.pool in (fleet.only_pools or [share.pool])}
        for piece in shares
    ]
    fleet.check_only_nodes(sorted({node for piece in shares for node in piece}))
    return [{node: share for node, share in piece.items() if node in (fleet.only_nodes or [node])} for piece in shares]


def measure(server: Prometheus, fleet: Fleet) -> Json:
    now = time.time()
    end = int(min(fleet.usage.end or now, now))
    start = end - fleet.usage.window
    pieces = grid.pieces(start, end, census.most_devices(server, start, end))
    if not pieces:
        raise FleetError("gpufleet_usage_window is too short to hold a sample. Give a minute or more.")
    tick_hours = (end - start) / sum(piece.size for piece in pieces) / 3600
    counted = census.take(server, pieces, now, {pool.name: pool.expected_gpus or 0 for pool in fleet.pools})
    if not any(counted.shares):
        selector = f" with {server.matchers}" if server.matchers else ""
        raise FleetError(
            f"{server.title} has no GPU metrics{selector} from {_date(start)} to {_date(end)}, sampled every"
            f" {pieces[0].step} s. If it has only just started, use a shorter window. Otherwise check the window, and"
            " run the verify playbook."
        )
    shares = _narrowed(counted.shares, fleet)
    ledger = Ledger(
        fleet.usage.by, {pool.name: pool.price for pool in fleet.pools if pool.price is not None}, tick_hours
    )

    def read(position: int) -> holders.Piece:
        reported = any(share.visible for share in shares[position].values())
        return holders.read(server, fleet.workloads, pieces[position]) if reported else holders.Piece({}, {}, {})

    # A few pieces at a time, so that the answers for a month of a large fleet are never in memory at once.
    for at in range(0, len(pieces), census.AT_ONCE):
        for position, piece in enumerate(concurrently(read, range(len(pieces))[at : at + census.AT_ONCE]), at):
            ledger.add(shares[position], piece)

    uncovered = counted.ticks_before_data * tick_hours
    unpriced = [pool for pool in sorted(ledger.pools) if ledger.prices and pool not in ledger.prices]
    warnings = {
        f"The oldest GPU data is from {_date(start + uncovered * 3600)}, so the window's first {uncovered:,.1f} hours are not covered.": uncovered,
        f"Prometheus has no data for {counted.ticks_without_data * tick_hours:,.1f} hours of the window. They count as unknown.": counted.ticks_without_data,
        f"No GPU of {listed(counted.silent)} ever reported, so their hours are left out. Set the pool's expect.gpus to count them as unknown.": counted.silent,
        f"The costs leave out the pools without a price: {listed(unpriced)}.": unpriced,
        "Some nodes' series name no pool, so gpufleet_only_pools leaves them out.": (
            fleet.only_pools and any(not share.pool for piece in counted.shares for share in piece.values())
        ),
        f"A fleet of this size is sampled every {pieces[0].step} s, so short jobs' figures are rough. A shorter window is finer.": (
            pieces[0].step not in grid.FINE_STEPS
        ),
        "No power was reported, so the energy is not known.": ledger.pools and not ledger.totals["energy_kwh"],
    }
    physical = sum(share.physical for piece in shares for share in piece.values()) * tick_hours
    return {
        "format": 1,
        "fleet": fleet.name,
        "start": _date(start),
        "end": _date(end),
        "step_seconds": pieces[0].step,
        "not_covered_hours": round(uncovered, 4),
        "only": [*fleet.only_pools, *fleet.only_nodes],
        "by": fleet.usage.by,
        "group": list(ledger.group),
        "warnings": [text for text, applies in warnings.items() if applies],
        "totals": {"physical_gpu_hours": round(physical, 4), **ledger.figures(ledger.totals)},
        "rows": ledger.sorted_rows(),
        "pools": [
            {"pool": name, **ledger.figures(account)}
            for name, account in sorted(ledger.pools.items(), key=lambda item: (item[0] == NO_NAME, item[0]))
        ],
        "periods": [
            {"start": _date(piece.first), "hours": round(piece.size * tick_hours, 4), **ledger.figures(account)}
            for piece, account in zip(pieces, ledger.periods, strict=True)
        ],
        "would_fit": ledger.would_fit(),
    }


def usage(params: Json, fleet: Fleet) -> Json:
    report = measure(prometheus_source.find(params, fleet), fleet)
    paths = {
        "report": save(fleet.report_dir, "usage.json", dump(report)),
        "csv": save(fleet.report_dir, "usage.csv", formats.as_csv(report)),
    }
    return {"summary": formats.summary(report) | paths, "table": formats.table(report), "warnings": report["warnings"]}
