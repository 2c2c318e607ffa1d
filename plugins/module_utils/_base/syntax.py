"""Labels and taints as people type them, checked by Kubernetes' rules."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .errors import FleetError
from .text import suggestion
from .types import Json

EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
WORD_RULE = "up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


def short_name(value: object, where: str) -> str:
    if not isinstance(value, str) or len(value.strip()) > 40 or not re.fullmatch(DNS_LABEL, value.strip()):
        raise FleetError(
            f"{where}: {value!r} is not a valid name. Use up to 40 lower-case letters, digits and inner dashes."
        )
    return value.strip()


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


def taint(value: object, where: str) -> Json:
    if isinstance(value, str) and ":" in value:
        pair, __, effect = value.strip().rpartition(":")
        key, __, text = pair.partition("=")
        value = {"key": key, "value": text, "effect": effect}
    parts = {str(key).strip().lower(): part for key, part in value.items()} if isinstance(value, Mapping) else {}
    if (
        not isinstance(value, Mapping)
        or len(parts) < len(value)
        or not {"key", "effect"} <= set(parts) <= {"key", "value", "effect"}
    ):
        raise FleetError(
            f"{where}: {value!r} is not a taint. Write key=value:NoSchedule, or a map of key, value and effect."
        )
    spelled = next((name for name in EFFECTS if name.lower() == str(parts["effect"]).strip().lower()), None)
    if not spelled:
        raise FleetError(
            f"{where}: {parts['effect']!r} is not a taint effect. {suggestion(str(parts['effect']), EFFECTS)}"
        )
    text = "" if parts.get("value") is None else _value(parts["value"], where)
    return {"key": _key(parts["key"], where), "effect": spelled, **({"value": text} if text else {})}


def taints(value: object, where: str) -> list[Json]:
    entries = value if isinstance(value, list) else [value]
    parsed = [taint(entry, f"{where}[{index}]") for index, entry in enumerate(entries)]
    slots = [taint_slot(entry) for entry in parsed]
    if repeated := next((slot for slot in slots if slots.count(slot) > 1), None):
        raise FleetError(f"{where} has {repeated} twice. A node takes one taint for each key and effect.")
    return parsed


def taint_slot(entry: Json) -> str:
    return f"{entry['key']}:{entry['effect']}"


def taint_text(entry: Json) -> str:
    return f"{entry['key']}={entry['value']}:{entry['effect']}" if entry.get("value") else taint_slot(entry)
