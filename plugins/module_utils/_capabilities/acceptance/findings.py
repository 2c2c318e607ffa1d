"""The checks of the load's results, and of the GPUs' speed. No I/O."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from ..._base.errors import not_none
from ..._model.acceptance import sample as samples
from ..._model.acceptance.document import Rating
from ..._model.acceptance.sample import NAMES, ON_DEVICE, Sample, rate_text
from ..._model.acceptance.speed import FEWEST_PEERS, Yardstick, reference_of
from ..._model.checks.check import Check
from ..._model.node.load import Measure
from ..._model.status import Status
from ..._verify.checks.load_results import Measurement
from ..._verify.checks.remedies import accept_again
from ..._verify.model import Evidence

NO_VERDICT = f"there is no earlier result, and fewer than {FEWEST_PEERS} GPUs of this kind have been measured"
CHECK_PEER_PATH = "Check the machine's IOMMU and PCIe ACS settings, which can garble copies between healthy GPUs"


class Rated(NamedTuple):
    sample: Sample
    ratings: dict[Measure, Rating]


def rate(yardstick: Yardstick, found: list[Sample], tolerance: float) -> list[Rated]:
    return [Rated(sample, yardstick.rate(sample, tolerance)) for sample in found]


def of_results(evidence: Evidence, measured: Measurement) -> Iterator[Check]:
    again = accept_again(evidence.name)
    for uuid, fault in measured.faults.items():
        action = CHECK_PEER_PATH if uuid in measured.only_peer else "Have the GPU replaced"
        yield evidence.check("acceptance.results", "fail", fault, f"{action}, and {again}.", uuid)
    if measured.gap:
        message = f"the load could not run: {measured.gap}"
        yield evidence.check("acceptance.results", "unknown", message, f"Fix the cause, and {again}.")
    elif not measured.faults:
        yield evidence.check("acceptance.results", "pass", f"all {measured.checked:,} results were correct")


def _shortfall(measure: Measure, rating: Rating) -> str:
    reference = not_none(reference_of(rating))
    whose = "its peers" if reference == rating["peers"] else "its earlier results"
    rate, bar = rate_text(measure, rating["rate"]), rate_text(measure, reference)
    return f"{NAMES[measure]} at {rate}, {1 - rating['rate'] / reference:.0%} under the {bar} of {whose}"


def _check(sample: Sample, status: Status, message: str, remedy: str | None = None, device: str | None = None) -> Check:
    return Check("acceptance.speed", status, message, remedy, sample["pool"], sample["node"], device)


def _slow_gpus(rated: list[Rated]) -> Iterator[Check]:
    for sample, ratings in rated:
        slow = [_shortfall(name, rating) for name, rating in ratings.items() if rating["slow"] and name != "all_reduce"]
        if slow:
            remedy = f"Check its cooling, its power, its slot and the driver, and {accept_again(sample['node'])}."
            yield _check(sample, "fail", f"{samples.title(sample)} is slow: {'; '.join(slow)}", remedy, sample["uuid"])


def _slow_all_reduce(rated: list[Rated]) -> Iterator[Check]:
    """Every GPU has the node's one rate, so none is named."""
    for sample, ratings in rated:
        rating = ratings.get("all_reduce")
        if rating and rating["slow"]:
            remedy = f"Check its NVLinks and its fabric manager, and {accept_again(sample['node'])}."
            yield _check(sample, "fail", f"the node is slow: {_shortfall('all_reduce', rating)}", remedy)
            return


def is_slow(rated: list[Rated], all_reduce: bool) -> bool:
    """Whether the all-reduce is slow, or else whether a measure of the load is."""
    return any(_slow_all_reduce(rated) if all_reduce else _slow_gpus(rated))


def has_verdict(entry: Rated) -> bool:
    return any(map(reference_of, entry.ratings.values()))


def _unequal_twins(unjudged: list[Sample], tolerance: float) -> Iterator[Check]:
    """Two GPUs are too few for a verdict. One that is far behind the other is worth a look all the same."""
    for sample, twin in permutations(unjudged, 2):
        if samples.group_of(sample) != samples.group_of(twin):
            continue
        shared = [name for name in ON_DEVICE if name in sample["rates"] and name in twin["rates"]]
        lag = max((1 - sample["rates"][name] / twin["rates"][name] for name in shared), default=0)
        if lag > tolerance:
            names = samples.title(sample), samples.title(twin)
            message = f"{names[0]} is {lag:.0%} slower than {names[1]}. This does not fail it, since {NO_VERDICT}"
            yield _check(sample, "warn", message, "Check its cooling and its power.", sample["uuid"])


def of_speed(rated: list[Rated], tolerance: float) -> list[Check]:
    """The checks of one node's speed."""
    if not rated:
        return []
    if slow := [*_slow_gpus(rated), *_slow_all_reduce(rated)]:
        return slow
    if all(map(has_verdict, rated)):
        return [_check(rated[0].sample, "pass", "no GPU is slower than its peers or its own earlier results")]
    if unequal := list(_unequal_twins([entry.sample for entry in rated if not has_verdict(entry)], tolerance)):
        return unequal
    return [_check(rated[0].sample, "skipped", f"there is no verdict on speed: {NO_VERDICT}")]
