"""Names, labels and taints as people type them, checked by Kubernetes' rules."""

from __future__ import annotations

import re
from collections.abc import Mapping

from . import values
from .errors import FleetError
from .text import suggestion
from .types import Json

EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
WORD_RULE = "up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"
namespace = values.matching(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", "vision")


def short_name(value: object, where: str) -> str:
    if not isinstance(value, str) or len(value.strip()) > 40 or not re.fullmatch(DNS_LABEL, value.strip()):
        raise FleetError(
            f"{where}: {value!r} is not a valid name. Use up to 40 lower-case letters, digits and inner dashes."
        )
    return value.strip()


def namespaces(value: object, where: str) -> list[str]:
    return [namespace(name, where) for name in values.object_names(value, where)]


def _key(key: object, where: str) -> str:
    key = key.strip() if isinstance(key, str) else key
    if (
        not isinstance(key, str)
        or not re.fullmatch(rf"({DNS_LABEL}(\.{DNS_LABEL})*/)?{WORD}", key)
        or len(key.partition("/")[0]) > 253
    ):
        raise FleetError(f"{where}: {key!r} is not a valid key. After an optional domain and '/', use {WORD_RULE}.")
    return key


def _value(value: object, where: str) -> str:
    if isinstance(value, float):
        raise FleetError(f"{where}: YAML read {value} as a number, which drops trailing zeros. Put it in quotes.")
    text = str(value).lower() if isinstance(value, bool) else str(value).strip()
    if not isinstance(value, (str, int)) or not re.fullmatch(f"({WORD})?", text):
        raise FleetError(f"{where}: {value!r} is not a valid value. Use {WORD_RULE}.")
    return text


def labels(value: object, where: str) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise FleetError(f"{where} must be a map of labels, such as {{rack: r12}}.")
    parsed = {_key(key, where): _value(text, f"{where}.{key}") for key, text in value.items()}
    if len(parsed) < len(value):
        raise FleetError(f"{where} has a key twice, with other spaces around it. Remove one.")
    return parsed


def _taint_parts(value: object, where: str) -> dict[str, object]:
    """The key, value and effect, unchecked, from a map or from text like key=value:NoSchedule."""
    if isinstance(value, str) and ":" in value:
        pair, __, effect = value.strip().rpartition(":")
        key, __, text = pair.partition("=")
        return {"key": key, "value": text, "effect": effect}
    if isinstance(value, Mapping):
        parts = {values.word(key): part for key, part in value.items()}
        if len(parts) == len(value) and {"key", "effect"} <= set(parts) <= {"key", "value", "effect"}:
            return parts
    raise FleetError(
        f"{where}: {value!r} is not a taint. Write key=value:NoSchedule, or a map of key, value and effect."
    )


def _effect(value: object, where: str) -> str:
    for effect in EFFECTS:
        if effect.lower() == values.word(value):
            return effect
    raise FleetError(f"{where}: {value!r} is not a taint effect. {suggestion(str(value), EFFECTS)}")


def taint(value: object, where: str) -> Json:
    parts = _taint_parts(value, where)
    effect = _effect(parts["effect"], where)
    text = "" if parts.get("value") is None else _value(parts["value"], where)
    parsed = {"key": _key(parts["key"], where), "effect": effect}
    if text:
        parsed["value"] = text
    return parsed


def taints(value: object, where: str) -> list[Json]:
    entries = value if isinstance(value, list) else [value]
    parsed = [taint(entry, f"{where}[{index}]") for index, entry in enumerate(entries)]
    slots = [taint_slot(entry) for entry in parsed]
    if repeated := next((slot for slot in slots if slots.count(slot) > 1), None):
        raise FleetError(f"{where} has {repeated} twice. A node takes one taint for each key and effect.")
    return parsed


def taint_slot(entry: Json) -> str:
    """The key and the effect. A node holds one taint for each such pair."""
    return f"{entry['key']}:{entry['effect']}"


def taint_text(entry: Json) -> str:
    return f"{entry['key']}={entry['value']}:{entry['effect']}" if entry.get("value") else taint_slot(entry)
