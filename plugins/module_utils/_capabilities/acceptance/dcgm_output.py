"""Reads the JSON of `dcgmi diag`, of DCGM 3 and 4. No I/O."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from ..._base.errors import FleetError
from ..._base.reports import printable
from ..._base.types import Json

Outcome = Literal["passed", "failed", "skipped"]
OUTCOMES: dict[str, Outcome] = {
    "Pass": "passed",
    "Fail": "failed",
    "Warn": "failed",
    "Skip": "skipped",
    "Not Run": "skipped",
}
ROOT_3 = "DCGM GPU Diagnostic"
ROOT_4 = "DCGM Diagnostic"
# The category of the tests that put no load on a GPU.
SOFTWARE = "Deployment"
LONGEST_TEXT = 400


class Unreadable(FleetError):
    """The output has no results, or not all of them."""


@dataclass(frozen=True)
class Error:
    # DCGM's id of the GPU. None where the error names none.
    gpu: int | None
    text: str
    code: int | None = None
    category: int | None = None
    severity: int | None = None


@dataclass(frozen=True)
class Result:
    gpu: int | None
    outcome: Outcome
    info: str


@dataclass(frozen=True)
class Test:
    name: str
    is_load: bool
    results: list[Result]
    errors: list[Error]

    def outcome_on(self, gpu: int | None) -> Outcome:
        """The outcome on one GPU, or with None on the node."""
        outcomes = {result.outcome for result in self.results if gpu is None or result.gpu in (gpu, None)}
        if "failed" in outcomes:
            return "failed"
        return "passed" if "passed" in outcomes else "skipped"


@dataclass(frozen=True)
class Diagnosis:
    tests: list[Test]
    # By DCGM's id of the GPU. One without a serial has a placeholder, or is left out.
    serials: dict[int, str]

    @property
    def gpus(self) -> set[int]:
        """DCGM's ids of the GPUs that have a result."""
        return {result.gpu for test in self.tests for result in test.results if result.gpu is not None}


def _documents(log: str) -> Iterator[Json]:
    """The whole JSON documents of dcgmi, from among other lines."""
    for start in re.finditer(r'\{\s*"', log):
        try:
            document, __ = json.JSONDecoder().raw_decode(log, start.start())
        except (ValueError, RecursionError):
            continue
        if ROOT_3 in document or ROOT_4 in document:
            yield document


def _entries(parent: Json, key: str) -> list[Json]:
    """DCGM 3 leaves null in a list where it has nothing to say."""
    return [entry for entry in parent.get(key) or [] if entry is not None]


def _gpus_of(result: Json) -> list[int | None]:
    if result.get("entity_group") == "GPU":
        return [int(result["entity_id"])]
    named = str(result.get("gpu_id", result.get("gpu_ids", "")))
    return [int(gpu) for gpu in named.split(",")] if named else [None]


def _gpu_named_in(text: str) -> int | None:
    named = set(re.findall(r"\bGPU ([0-9]{1,3})\b", text))
    return int(named.pop()) if len(named) == 1 else None


def _errors_of(result: Json, gpu: int | None) -> Iterator[Error]:
    # Early releases of DCGM 3 give only a text.
    if isinstance(result.get("warnings"), str):
        yield Error(gpu, printable(result["warnings"], LONGEST_TEXT))
        return
    for entry in _entries(result, "warnings"):
        text = printable(entry["warning" if "warning" in entry else "warnings"], LONGEST_TEXT)
        numbers = [entry.get(key) for key in ("error_id", "error_category", "error_severity")]
        yield Error(gpu, text, *(None if number is None else int(number) for number in numbers))


def _result(entry: Json, gpu: int | None) -> Result:
    info = entry.get("info", "")
    text = info if isinstance(info, str) else " ".join(info)
    return Result(gpu, OUTCOMES[entry["status"]], printable(text, LONGEST_TEXT))


def _software_test_of_dcgm_3(test: Json) -> Test:
    """Its one result is for all GPUs. Its `gpu_id` is never filled in and reads 0, so only a text names the GPU."""
    entries = _entries(test, "results")
    errors = [
        replace(error, gpu=_gpu_named_in(error.text)) for entry in entries for error in _errors_of(entry, gpu=None)
    ]
    return Test(printable(test["name"], 60), False, [_result(entry, gpu=None) for entry in entries], errors)


def _test(test: Json, is_load: bool) -> Test:
    entries = [(entry, gpu) for entry in _entries(test, "results") for gpu in _gpus_of(entry)]
    results = [_result(entry, gpu) for entry, gpu in entries]
    errors = [error for entry, gpu in entries for error in _errors_of(entry, gpu)]
    if summary := test.get("test_summary"):
        # It may repeat the GPUs' errors, and alone has those of no GPU.
        known = {error.text for error in errors}
        errors += [error for error in _errors_of(summary, gpu=None) if error.text not in known]
        overall = _result(summary, gpu=None)
        fails_alone = overall.outcome == "failed" and all(result.outcome != "failed" for result in results)
        if fails_alone or not results:
            results.append(overall)
    return Test(printable(test["name"], 60), is_load, results, errors)


def _serials(document: Json) -> dict[int, str]:
    if ROOT_3 in document:
        return {int(gpu): str(serial) for gpu, serial in document.get("GPU Device Serials", {}).items()}
    groups = [group for group in _entries(document, "entity_groups") if group["entity_group"] == "GPU"]
    entities = [entity for group in groups for entity in group["entities"] if "serial_num" in entity]
    return {int(entity["entity_id"]): str(entity["serial_num"]) for entity in entities}


def _diagnosis(document: Json) -> Diagnosis:
    root = document[ROOT_3 if ROOT_3 in document else ROOT_4]
    if "runtime_error" in root:
        raise Unreadable(printable(root["runtime_error"], LONGEST_TEXT).rstrip("."))
    tests = []
    for category in _entries(root, "test_categories"):
        is_load = category["category"] != SOFTWARE
        for test in _entries(category, "tests"):
            tests.append(_software_test_of_dcgm_3(test) if ROOT_3 in document and not is_load else _test(test, is_load))
    if not tests:
        raise Unreadable("its output lists no test")
    return Diagnosis(tests, _serials(document))


def read(log: str) -> Diagnosis:
    """The results in a pod's log. Raises Unreadable, with the reason."""
    documents = list(_documents(log))
    if not log.strip():
        raise Unreadable("it printed nothing")
    if len(documents) != 1:
        raise Unreadable(f"its output is truncated or in an unknown format, and ends: {printable(log[-200:], 200)}")
    try:
        return _diagnosis(documents[0])
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise Unreadable("its JSON is in an unknown format") from None
