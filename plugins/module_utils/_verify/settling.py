"""No failure is reported from one reading. A node is read again until its findings are gone, or have lasted."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._base import clock
from .._description.pools import Pool
from .._model.kube.objects import is_ready
from .checks import judge
from .model import BAD, Check, Evidence, Findings, Gap
from .probes.probe import Probes
from .read.evidence import Reader
from .read.stores import Stores

# Metrics and a node's status trail a change. The rest is as true now as later.
LAGGING = ("attribution.", "monitoring.", "plugin.allocatable", "driver.container")
# The usual scrape interval of a Prometheus that is not ours is a minute at most.
OTHERS_SCRAPE_SECONDS = 60
PAUSE = 2


def _energy(evidence: Evidence) -> list[float | None] | None:
    counters = (
        []
        if isinstance(evidence.scrape, Gap)
        else [series.readings.get("energy_j") for series in evidence.scrape.devices.values()]
    )
    return counters if any(counters) else None


@dataclass
class History:
    """One node's readings so far."""

    latest: Evidence
    deadline: float
    readings: int = 1
    lasting: set[str] | None = None
    probe: tuple[Check, ...] = ()

    def add(self, fresh: Evidence) -> None:
        earlier = self.latest
        still_for: float | None = 0
        if _energy(earlier) and _energy(fresh):
            moved = earlier.energy_still_for is None or _energy(earlier) != _energy(fresh)
            still_for = None if moved else (earlier.energy_still_for or 0) + fresh.time - earlier.time
        self.latest = replace(
            fresh, energy_still_for=still_for, lasting=None if self.lasting is None else sorted(self.lasting)
        )
        self.readings += 1

    def note(self, findings: Findings) -> None:
        """A reading that could not see a fault does not clear it."""
        if findings.thorough:
            self.lasting = (
                findings.suspicions if self.latest.lasting is None else findings.suspicions & set(self.latest.lasting)
            )


def _wants_another_reading(history: History, checks: list[Check], deadline: float) -> bool:
    evidence = history.latest
    findings = [check for check in checks if check.status in BAD and not check.behind]
    # A time-out is not paid twice.
    if (
        not is_ready(evidence.node)
        or evidence.tool_timed_out
        or any(check.id == "node.reachable" for check in findings)
    ):
        return False
    return (bool(findings) and history.readings == 1) or (
        any(check.id.startswith(LAGGING) for check in findings) and clock.monotonic() < deadline
    )


class Settling:
    def __init__(self, reader: Reader, stores: Stores, probes: Probes) -> None:
        self.reader, self.stores, self.probes = reader, stores, probes
        self.histories: dict[str, History] = {}

    def _patience(self, interval: float) -> float:
        """A change shows in Prometheus after one collection and one scrape, once its target is found."""
        chosen = self.reader.fleet.verification.settle
        return (
            chosen if chosen is not None else 2 * interval + 25 + (0 if self.stores.bundled else OTHERS_SCRAPE_SECONDS)
        )

    def _is_settled(self, fresh: Evidence) -> bool:
        history = self.histories.get(fresh.name)
        if history:
            history.add(fresh)
        else:
            history = self.histories[fresh.name] = History(fresh, clock.monotonic() + self._patience(fresh.interval))
        probe = self.probes.by_node.get(fresh.name)
        if probe:
            # The probe's own start is no churn to excuse.
            history.latest = (
                history.latest if probe.followed or probe.refusal else replace(history.latest, lasting=None)
            )
            history.probe = (
                self.probes.check(history.latest, judge.node(history.latest), self._patience(fresh.interval)),
            )
        findings = judge.node(history.latest, history.probe)
        history.note(findings)
        if probe and not probe.running and clock.monotonic() < probe.deadline:
            return False
        return not _wants_another_reading(
            history, findings.checks, probe.deadline if probe and probe.running else history.deadline
        )

    def run(self, pools: dict[str, Pool]) -> tuple[list[Evidence], list[Check]]:
        """The last reading of each node, and the checks that were made on the way."""
        deadline = clock.monotonic() + self._patience(self.reader.fleet.monitoring.interval)
        while True:
            fleet, prometheus = self.stores.add_series(self.reader.nodes(pools))
            shared = [prometheus, self.stores.rules(prometheus.status == "pass"), self.stores.grafana()]
            self.probes.start_where_needed(fleet)
            waiting = any(check.status in BAD for check in shared) and clock.monotonic() < deadline
            pools = {
                fresh.name: fresh.pool
                for fresh in fleet
                if not self._is_settled(fresh) or (waiting and prometheus.status in BAD)
            }
            if not pools and not waiting:
                histories = self.histories.values()
                return [history.latest for history in histories], [
                    *shared,
                    *(check for history in histories for check in history.probe),
                ]
            clock.sleep(PAUSE)
