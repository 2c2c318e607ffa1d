"""Building accept.json. No I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import TypedDict

from ..._base.text import utc_second
from ..._base.types import Json
from ..._model.acceptance.document import AcceptReport, GpuEntry, NodeEntry, NotRun
from ..._model.acceptance.sample import group_of
from ..._model.acceptance.speed import reference_of
from ..._model.checks.check import Check, as_entry
from ..._model.kube.objects import labels_of
from ..._model.names import POOL
from ..._model.records import maintenance_record
from ..._model.status import Status, worst
from ..._verify.checks.remedies import accept_again
from . import findings
from .findings import Rated
from .review import Reviewed


class TurnEnd(TypedDict):
    """How a node's last turn ended, as its last step answered."""

    outcome: str
    msg: str


def _score(rated: Rated) -> float | None:
    shares = (rating["rate"] / bar for rating in rated.ratings.values() if (bar := reference_of(rating)))
    return min((round(share, 4) for share in shares), default=None)


def _gpu_entry(rated: Rated, checks: list[Check]) -> GpuEntry:
    sample = rated.sample
    own: list[Status] = [check.status for check in checks if sample["uuid"] in (check.device, *check.also)]
    return {
        "pool": sample["pool"],
        "node": sample["node"],
        "index": sample["index"],
        "uuid": sample["uuid"],
        "serial": sample["serial"],
        "model": sample["model"],
        "group": str(group_of(sample)),
        "status": worst(["pass", *own]),
        "measures": rated.ratings,
        "score": _score(rated),
    }


def _ranked(reviews: list[Reviewed]) -> list[GpuEntry]:
    entries = [_gpu_entry(rated, review.checks) for review in reviews for rated in review.rated]
    return sorted(entries, key=lambda entry: (entry["score"] is None, entry["score"] or 0, entry["node"]))


def _left_out(review: Reviewed) -> Iterator[tuple[str, str]]:
    yield from review.examination["not_run"]
    if not all(map(findings.has_verdict, review.rated)):
        yield "speed", findings.NO_VERDICT


def _not_run(reviews: list[Reviewed]) -> list[NotRun]:
    nodes = defaultdict(list)
    for review in reviews:
        for test, reason in _left_out(review):
            nodes[test, reason].append(review.examination["node"])
    return [{"test": test, "reason": reason, "nodes": sorted(names)} for (test, reason), names in sorted(nodes.items())]


def _untested(name: str, node: Json | None, end: TurnEnd) -> tuple[NodeEntry, Check]:
    is_skipped = end["outcome"] == "skipped"
    pool = labels_of(node)[POOL] if node else None
    entry: NodeEntry = {
        "node": name,
        "pool": pool,
        "outcome": "skipped" if is_skipped else "unproven",
        "message": end["msg"],
    }
    why, remedy = end["msg"], f"To test it later, {accept_again(name)}."
    # What follows the reason for a skip is advice, which a long list of jobs would push off the screen.
    if is_skipped and ". " in why:
        why, advice = why.split(". ", 1)
        remedy = f"{advice.rstrip('.')}. {remedy}"
    stays = ", and stays quarantined" if node and maintenance_record.is_quarantined(node) else ""
    message = f"the node was not tested{stays}: {why}"
    return entry, Check("acceptance.node", "warn" if is_skipped else "unknown", message, remedy, pool, name)


def build(
    fleet: str | None, time: datetime, reviews: list[Reviewed], ends: Mapping[str, TurnEnd], by_name: Mapping[str, Json]
) -> AcceptReport:
    tested = {review.examination["node"]: review for review in reviews}
    nodes: list[NodeEntry] = []
    checks: list[Check] = []
    for name, end in sorted(ends.items()):
        review = tested.get(name)
        if not review or end["outcome"] == "failed":
            entry, check = _untested(name, by_name.get(name), end)
            nodes.append(entry)
            checks.append(check)
            continue
        found = review.examination
        nodes.append({"node": name, "pool": found["pool"], "outcome": found["outcome"], "message": end["msg"]})
        checks += review.checks
    return {
        "format": 1,
        # A pool that is scaled to nothing has nothing to accept.
        "status": worst(check.status for check in checks) if checks else "skipped",
        "fleet": fleet,
        "time": utc_second(time.timestamp()),
        "nodes": nodes,
        "gpus": _ranked(reviews),
        "not_run": _not_run(reviews),
        "checks": list(map(as_entry, checks)),
    }
