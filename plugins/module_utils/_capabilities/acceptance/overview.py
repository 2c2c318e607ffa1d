"""What the terminal and the page both say of an acceptance. No I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TypedDict, get_args

from ..._model.acceptance.document import AcceptReport, GpuEntry, NodeOutcome, Rating
from ..._model.acceptance.sample import NAMES, ON_DEVICE
from ..._model.acceptance.speed import FEWEST_PEERS, reference_of
from ..._verify.report.document import Report

NOT_MEASURED = "the load measured no speeds"
NO_REFERENCE = f"there are fewer than {FEWEST_PEERS} GPUs of the same kind to compare, and no earlier results"
NO_REFERENCE_IN_SLOT = (
    f"only GPUs in the same slot are compared for this, which takes {FEWEST_PEERS} similar nodes or earlier results"
)


class Gap(TypedDict):
    """Something that the run does not prove about these nodes."""

    what: str
    reason: str
    nodes: list[str]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def as_verification(report: AcceptReport) -> Report:
    """The checks as a report of `verify`, whose code groups and words the findings."""
    return {
        "format": 1,
        "status": report["status"],
        "fleet": report["fleet"],
        "time": report["time"],
        "checks": report["checks"],
        "devices": [],
        "gpus": [],
    }


def nodes_by_outcome(report: AcceptReport) -> dict[NodeOutcome, list[str]]:
    nodes: dict[NodeOutcome, list[str]] = {outcome: [] for outcome in get_args(NodeOutcome)}
    for entry in report["nodes"]:
        nodes[entry["outcome"]].append(entry["node"])
    return nodes


def gpu_name(gpu: GpuEntry) -> str:
    return gpu["uuid"] if gpu["index"] is None else f"GPU {gpu['index']}"


def count_gpus(gpus: list[GpuEntry]) -> int:
    """A GPU has an entry for each of its MIG profiles."""
    return len({gpu["uuid"] for gpu in gpus})


def share(rating: Rating) -> float | None:
    """The rate as a fraction of its reference."""
    reference = reference_of(rating)
    return rating["rate"] / reference if reference else None


def _unjudged(gpu: GpuEntry) -> Iterator[tuple[str, str]]:
    """What has no verdict on this GPU, and why."""
    if not gpu["measures"]:
        yield "speed", NOT_MEASURED
    elif gpu["score"] is None:
        yield "speed", NO_REFERENCE
    else:
        unrated = [name for name, rating in gpu["measures"].items() if share(rating) is None]
        yield from ((NAMES[name], NO_REFERENCE if name in ON_DEVICE else NO_REFERENCE_IN_SLOT) for name in unrated)


def without_verdict(report: AcceptReport) -> list[Gap]:
    found: dict[tuple[str, str], list[GpuEntry]] = defaultdict(list)
    for gpu in report["gpus"]:
        for subject, reason in _unjudged(gpu):
            found[subject, reason].append(gpu)
    return [
        {
            "what": f"No verdict on {subject} for {counted(count_gpus(gpus), 'GPU')}",
            "reason": reason,
            "nodes": list(dict.fromkeys(gpu["node"] for gpu in gpus)),
        }
        for (subject, reason), gpus in sorted(found.items(), key=lambda item: -len(item[1]))
    ]


def not_run(report: AcceptReport) -> list[Gap]:
    """The load comes first, as it matters most. Speed is left to `without_verdict`, which knows the GPUs."""
    tests = [entry for entry in report["not_run"] if entry["test"] != "speed"]
    return [
        {
            "what": f"The test {entry['test']} did not run on {counted(len(entry['nodes']), 'node')}",
            "reason": entry["reason"],
            "nodes": entry["nodes"],
        }
        for entry in sorted(tests, key=lambda entry: entry["test"] != "load")
    ]
