"""Values as people type them: in YAML, after -e, or in an AWX survey, where everything is a string."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from .._common import FleetError, suggestion

Value = TypeVar("Value")
Parser = Callable[[Any, str], Value]
UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class Section:
    """A map whose keys are all known. `where` is its path in the user's variables."""

    def __init__(self, value: object, where: str, keys: Collection[str], separator: str = ".") -> None:
        if not isinstance(value, Mapping):
            raise FleetError(f"{where} must be a map, with keys such as {', '.join(list(keys)[:3])}.")
        self.values = {key: entry for key, entry in value.items() if entry not in (None, "")}
        self.blank = [key for key, entry in value.items() if entry in (None, "", [])]
        self.prefix = where + separator
        for key in value:
            if key not in keys:
                raise FleetError(f"{self.prefix}{key} is not a known key. {suggestion(str(key), keys)}")

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def is_blank(self, key: str) -> bool:
        return key in self.blank

    def get(self, key: str, parse: Parser[Value], default: Any) -> Value:
        return parse(self.values[key], self.prefix + key) if key in self else default

    def optional(self, key: str, parse: Parser[Value]) -> Value | None:
        return parse(self.values[key], self.prefix + key) if key in self else None

    def required(self, key: str, parse: Parser[Value]) -> Value:
        if key not in self:
            raise FleetError(f"{self.prefix}{key} is missing.")
        return parse(self.values[key], self.prefix + key)

    def section(self, key: str, keys: Collection[str]) -> Section:
        return Section(self.values.get(key, {}), self.prefix + key, keys)


def text(value: object, where: str) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int)):
        raise FleetError(f"{where} must be text, and is {value!r}. Put it in quotes.")
    return str(value).strip()


def matching(pattern: str, example: str) -> Parser[str]:
    def parse(value: object, where: str) -> str:
        if not re.fullmatch(pattern, text(value, where)):
            raise FleetError(f"{where}: {value!r} is not valid. Write it like {example}.")
        return text(value, where)

    return parse


def version(value: object, where: str) -> str:
    if isinstance(value, (int, float)):
        raise FleetError(f"{where}: YAML read {value} as a number, which drops zeros. Put the version in quotes.")
    return matching(r"[0-9]+(\.[0-9]+){0,2}", '"580.105.08"')(value, where)


def whole_number(least: int) -> Parser[int]:
    def parse(value: object, where: str) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", str(value).strip()) or int(str(value)) < least:
            raise FleetError(f"{where} must be a whole number, {least} or more, and is {value!r}.")
        return int(str(value))

    return parse


def boolean(value: object, where: str) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise FleetError(f"{where} must be true or false, and is {value!r}.")
    return word in ("true", "yes", "on", "1")


def seconds(value: object, where: str) -> int:
    word = str(value).strip()
    if not re.fullmatch(r"[0-9]+|([0-9]+[smhdw])+", word):
        raise FleetError(f"{where}: {value!r} is not a time. Give seconds, or write it like 90s, 15m or 12h.")
    return sum(int(count) * UNITS[unit] for count, unit in re.findall(r"([0-9]+)([a-z]?)", word))


def one_of(*choices: str) -> Parser[str]:
    def parse(value: object, where: str) -> str:
        word = str(value).strip().lower()
        if word not in choices:
            raise FleetError(f"{where}: {value!r} is not a choice. {suggestion(word, choices)}")
        return word

    return parse


def names(value: object, where: str) -> list[str]:
    """A list, or one string with commas, spaces or lines between the names."""
    entries = value if isinstance(value, list) else [value]
    found = [name for entry in entries for name in re.split(r"[\s,]+", text(entry, where)) if name]
    if entries and not found:
        raise FleetError(f"{where}: {value!r} names nothing. Give names, or leave it out.")
    return list(dict.fromkeys(found))


def list_of(parse: Parser[Value]) -> Parser[list[Value]]:
    def parse_list(value: object, where: str) -> list[Value]:
        if not isinstance(value, list):
            raise FleetError(f"{where} must be a list: start each entry with a dash.")
        return [parse(entry, f"{where}[{index}]") for index, entry in enumerate(value)]

    return parse_list
