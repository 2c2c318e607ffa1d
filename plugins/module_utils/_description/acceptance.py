"""A pool's `acceptance`."""

from __future__ import annotations

from typing import Literal, TypedDict

from .._base import values
from .._base.errors import FleetError
from .._base.values import Key, Settings

Test = Literal["load", "dcgm", "nccl"]
TESTS: tuple[Test, ...] = ("load", "dcgm", "nccl")
LONGEST_LOAD = 1800
DCGM_LEVELS = 4

# `make docs` writes their table in docs/variables.md.
KEYS = {
    "gate": Key("A new node [tests itself](gate.md) before it offers a GPU", "false"),
    "tests": Key("What `accept` runs under load: `load`, and [`dcgm` and `nccl`](vendor-tests.md)", "load"),
    "duration": Key("How long `load` runs, up to 30 minutes", "60s"),
    "tolerance": Key("How much slower a GPU may be than its peers or its own earlier results", "7%"),
    "dcgm_level": Key("The level of `dcgmi diag`, from 1 to 4", "2"),
}


class Acceptance(TypedDict):
    """Saved evidence holds these keys by name."""

    gate: bool
    tests: list[Test]
    seconds: int
    # As a fraction.
    tolerance: float
    dcgm_level: int


def _tests(value: object, where: str) -> list[Test]:
    named = {values.one_of(*TESTS)(name, where) for name in values.names(value, where)}
    if not named:
        raise FleetError(f"{where} is empty, so nothing would be tested under load. Name load, or leave it out.")
    return [test for test in TESTS if test in named]


def _duration(value: object, where: str) -> int:
    seconds = values.seconds(value, where)
    if not 1 <= seconds <= LONGEST_LOAD:
        raise FleetError(f"{where} must be from 1s to 30m, and is {value!r}.")
    return seconds


def _tolerance(value: object, where: str) -> float:
    """Only a percentage will do: a bare 0.5 could be half, or half a percent."""
    percentage = values.share(r"[1-9][0-9]?(\.[0-9]+)?%", "7%, from 1% to 99%")(str(value), where)
    return float(percentage.removesuffix("%")) / 100


def _dcgm_level(value: object, where: str) -> int:
    level = values.whole_number(1)(value, where)
    if level > DCGM_LEVELS:
        raise FleetError(f"{where} must be from 1 to {DCGM_LEVELS}, and is {value!r}.")
    return level


def parse(value: object, where: str) -> Acceptance:
    given = Settings(value, where, KEYS)
    return {
        "gate": given.setting("gate", values.boolean),
        "tests": given.setting("tests", _tests),
        "seconds": given.setting("duration", _duration),
        "tolerance": given.setting("tolerance", _tolerance),
        "dcgm_level": given.setting("dcgm_level", _dcgm_level),
    }


def defaults() -> Acceptance:
    return parse({}, "acceptance")
