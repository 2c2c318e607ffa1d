"""gpufleet_checks and gpufleet_waivers: what users add to a verdict, and what they excuse."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import date
from typing import Any

from .._base import values
from .._base.errors import FleetError
from .._base.text import suggestion
from .._base.values import Section
from .._model.checks.check import OwnCheckId
from .._model.checks.registry import AREAS, REGISTRY
from .._model.status import Status

_check_id = values.lowered(
    values.matching(rf"({'|'.join(AREAS)})\.[a-z0-9_-]+", f"gpu.hot, starting with one of {', '.join(AREAS)}")
)


@dataclass(frozen=True)
class OwnCheck:
    id: OwnCheckId
    # A compiled JMESPath expression.
    that: Any
    message: str
    remedy: str | None
    status: Status
    pools: list[str]


@dataclass(frozen=True)
class Waiver:
    check: str
    reason: str
    until: date
    pools: list[str]
    nodes: list[str]
    devices: list[str]


def _expression(value: object, where: str) -> Any:
    try:
        import jmespath
    except ImportError as error:
        raise FleetError(
            f"{where} needs the jmespath package. Run pip install -r on the collection's requirements.txt."
        ) from error
    try:
        return jmespath.compile(values.text(value, where))
    except jmespath.exceptions.JMESPathError as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise FleetError(f"{where} is not JMESPath: {cause}. Put a number in backticks, like `80`.") from None


def _devices(value: object, where: str) -> list[str]:
    """Device names, with each UUID as NVML writes it: GPU- or MIG-, and then lower case."""
    return [
        name[:4].upper() + name[4:].lower() if re.fullmatch(r"(?i)(gpu|mig)-[0-9a-f-]+", name) else name
        for name in values.names(value, where)
    ]


def own_check(value: object, where: str) -> OwnCheck:
    entry = Section(value, where, ("id", "that", "message", "remedy", "status", "pools"))
    that = entry.required("that", _expression)
    return OwnCheck(
        id=OwnCheckId(entry.required("id", _check_id)),
        that=that,
        message=entry.get("message", values.text, f"this does not hold: {that.expression}"),
        remedy=entry.optional("remedy", values.text),
        status=entry.get("status", values.one_of("fail", "warn"), "fail"),
        pools=entry.get("pools", values.object_names, []),
    )


def waiver(value: object, where: str) -> Waiver:
    entry = Section(value, where, ("check", "reason", "until", "pool", "node", "device"))
    if empty := next((key for key in ("pool", "node", "device") if entry.is_blank(key)), None):
        raise FleetError(f"{where}.{empty} is empty, which would waive it everywhere. Name one, or leave the key out.")
    return Waiver(
        pools=entry.get("pool", values.object_names, []),
        nodes=entry.get("node", values.object_names, []),
        devices=entry.get("device", _devices, []),
        check=entry.required("check", _check_id),
        reason=entry.required("reason", values.text),
        until=entry.required("until", values.day),
    )


def waivers(value: object, where: str, own_checks: list[OwnCheck]) -> list[Waiver]:
    parsed = values.list_of(waiver)(value, where)
    known = {*REGISTRY, *(check.id for check in own_checks)}
    for index, entry in enumerate(parsed):
        if entry.check not in known:
            raise FleetError(
                f"{where}[{index}].check: there is no check {entry.check}, so it would waive nothing."
                f" {suggestion(entry.check, known)}"
            )
    return parsed
