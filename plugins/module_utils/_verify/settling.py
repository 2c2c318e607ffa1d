"""Reading nodes until their findings are gone or have lasted, since no failure is reported from one reading."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from .._base import clock
from .._base.progress import Wait, showing
from .._base.text import listed
from .._description.pools import Pool
from .._model.checks.check import Check
from .._model.checks.registry import REGISTRY
from .._model.kube.objects import is_ready
from .._model.status import BAD
from .checks import judge
from .checks.judge import Capabilities
from .model import Case, Evidence, Findings, Gap
from .probes.probe import Probes
from .read.evidence import Reader
from .read.stores import Stores

LAGGING = {check_id for check_id, definition in REGISTRY.items() if definition.lags}
# For a new target to be found and scraped.
SCRAPE_SECONDS = 25
# The usual scrape interval of a Prometheus that is not ours is a minute at most. A store takes about as long.
OTHERS_SCRAPE_SECONDS = 60
PAUSE = 2

# Makes the checks of what all nodes share, given whether Prometheus answers.
SharedChecks = Callable[[bool], list[Check]]


def _energy(evidence: Evidence) -> list[float | None] | None:
    """The exporter's energy counters. None where it has none."""
    if isinstance(evidence.scrape, Gap):
        return None
    counters = [series.readings.get("energy_j") for series in evidence.scrape.devices.values()]
    return counters if any(counters) else None


def _energy_still_for(earlier: Evidence, fresh: Evidence) -> float | None:
    before, after = _energy(earlier), _energy(fresh)
    if not before or not after:
        return 0
    if earlier.energy_still_for is None or before != after:
        return None
    return earlier.energy_still_for + fresh.time - earlier.time


@dataclass
class History:
    """One node's readings so far."""

    latest: Evidence
    deadline: float
    readings: int = 1
    lasting: set[str] | None = None
    probe: tuple[Check, ...] = ()

    def add(self, fresh: Evidence) -> None:
        lasting = None if self.lasting is None else sorted(self.lasting)
        self.latest = replace(fresh, energy_still_for=_energy_still_for(self.latest, fresh), lasting=lasting)
        self.readings += 1

    def note(self, findings: Findings) -> None:
        """Keeps the suspicions that have lasted. A reading that could not see a fault does not clear it."""
        if findings.thorough:
            self.lasting = findings.suspicions - self.latest.transient(findings.suspicions)


def _needs_another_reading(history: History, checks: list[Check], deadline: float) -> bool:
    found = {check.id for check in checks if check.status in BAD and not check.behind}
    if not found or not is_ready(history.latest.node):
        return False
    # A time-out is not paid twice.
    if history.latest.tool_timed_out or "node.reachable" in found:
        return False
    if history.readings == 1:
        return True
    return bool(found & LAGGING) and clock.monotonic() < deadline


class Settling:
    """The readings of one run."""

    def __init__(self, reader: Reader, stores: Stores, probes: Probes, capabilities: Capabilities) -> None:
        self.reader = reader
        self.stores = stores
        self.probes = probes
        self.capabilities = capabilities
        self.histories: dict[str, History] = {}
        # Of each node's latest reading.
        self.examined: dict[str, Findings] = {}

    def _patience(self, interval: float) -> float:
        """The seconds until a change shows in Prometheus: one collection and one scrape, once its target is found."""
        chosen = self.reader.fleet.verification.settle
        if chosen is not None:
            return chosen
        seconds = 2 * interval + SCRAPE_SECONDS
        is_direct = self.stores.bundled and not self.stores.shards
        return seconds if is_direct else seconds + OTHERS_SCRAPE_SECONDS

    def _record(self, fresh: Evidence) -> History:
        if fresh.name in self.histories:
            self.histories[fresh.name].add(fresh)
        else:
            self.histories[fresh.name] = History(fresh, clock.monotonic() + self._patience(fresh.interval))
        return self.histories[fresh.name]

    def _is_settled(self, fresh: Evidence) -> bool:
        history = self._record(fresh)
        probe = self.probes.by_node.get(fresh.name)
        # The probe's own start is no churn to excuse.
        if probe and not probe.followed and not probe.refusal:
            history.latest = replace(history.latest, lasting=None)
        examined = self.examined[fresh.name] = judge.examine(history.latest, self.capabilities)
        if probe:
            without_probe = judge.conclude(history.latest, examined)
            history.probe = (self.probes.check(history.latest, without_probe, self._patience(fresh.interval)),)
        findings = judge.conclude(history.latest, examined, history.probe)
        history.note(findings)
        if probe and not probe.running and clock.monotonic() < probe.deadline:
            return False
        deadline = probe.deadline if probe and probe.running else history.deadline
        return not _needs_another_reading(history, findings.checks, deadline)

    def run(self, pools: dict[str, Pool], shared_checks: SharedChecks) -> Case:
        """The last reading of each node, and the checks that were made on the way. `pools` is by node."""
        deadline = clock.monotonic() + self._patience(self.reader.fleet.monitoring.interval)
        with showing(Wait("the probes and the metrics to settle")) as wait:
            while True:
                readings, prometheus = self.stores.add_series(self.reader.nodes(pools))
                shared = [prometheus, *shared_checks(prometheus.status == "pass")]
                self.probes.start_where_needed(readings)
                waiting = any(check.status in BAD for check in shared) and clock.monotonic() < deadline
                lacks_series = waiting and prometheus.status in BAD
                pools = {fresh.name: fresh.pool for fresh in readings if not self._is_settled(fresh) or lacks_series}
                if not pools and not waiting:
                    break
                wait.update(f"not yet: {listed([*(check.id for check in shared if check.status in BAD), *pools])}")
                clock.sleep(PAUSE)
        histories = self.histories.values()
        of_probes = [check for history in histories for check in history.probe]
        nodes = [history.latest for history in histories]
        return Case(self.reader.fleet.name, nodes, [*shared, *of_probes], self.examined)
