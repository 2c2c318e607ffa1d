"""Values as people type them: in YAML, after -e, or in an AWX survey, where everything is a string."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import date
from typing import Any, NamedTuple, TypeVar

from .errors import FleetError
from .text import suggestion

Value = TypeVar("Value")
Choice = TypeVar("Choice", bound=str)
# It takes what the user wrote, and its path in the variables for the error.
Parser = Callable[[Any, str], Value]
UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def word(value: object) -> str:
    """A keyword, in whichever letter case and with whatever space around it."""
    return str(value).strip().lower()


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


class Section:
    """A map whose keys are all known. `where` is its path in the user's variables."""

    def __init__(self, value: object, where: str, keys: Collection[str], separator: str = ".") -> None:
        if not isinstance(value, Mapping):
            raise FleetError(f"{where} must be a map, with keys such as {', '.join(list(keys)[:3])}.")
        self.prefix = where + separator
        spellings: dict[str, object] = {}
        for key in value:
            name = word(key)
            if name not in keys:
                raise FleetError(f"{self.prefix}{key} is not a known key. {suggestion(name, keys)}")
            first = spellings.setdefault(name, key)
            if first != key:
                raise FleetError(f"{self.prefix}{name} is given twice, as {first!r} and {key!r}. Remove one.")
        self.values = {word(key): entry for key, entry in value.items() if not _is_blank(entry)}
        self.blank = [word(key) for key, entry in value.items() if _is_blank(entry) or entry == []]

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def is_blank(self, key: str) -> bool:
        return key in self.blank

    def first_of(self, keys: Iterable[str]) -> str | None:
        """The first of these keys that is given."""
        return next((key for key in keys if key in self), None)

    def first_except(self, keys: Collection[str]) -> str | None:
        """The first given key that is not one of these."""
        return next((key for key in self.values if key not in keys), None)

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


class Key(NamedTuple):
    """A documented setting.

    `default` is written as a user would. Where there is none, `unset` says what holds instead.
    """

    meaning: str
    default: str | None = None
    unset: str = "none"


class Settings(Section):
    """A section whose keys have their defaults in a table of `Key`s."""

    def __init__(self, value: object, where: str, keys: Mapping[str, Key], separator: str = ".") -> None:
        super().__init__(value, where, keys, separator)
        self.keys = keys

    def setting(self, key: str, parse: Parser[Value]) -> Value:
        return parse(self.values.get(key, self.keys[key].default), self.prefix + key)

    def settings(self, key: str, keys: Mapping[str, Key]) -> Settings:
        return Settings(self.values.get(key, {}), self.prefix + key, keys)


def text(value: object, where: str) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int)):
        raise FleetError(f"{where} must be text, and is {value!r}. Put it in quotes.")
    return str(value).strip()


def matching(pattern: str, example: str) -> Parser[str]:
    def parse(value: object, where: str) -> str:
        if not re.fullmatch(pattern, text(value, where)):
            fix = "Write it in lower case" if re.fullmatch(pattern, word(value)) else f"Write it like {example}"
            raise FleetError(f"{where}: {value!r} is not valid. {fix}.")
        return text(value, where)

    return parse


def lowered(parse: Parser[Value]) -> Parser[Value]:
    """A parser that takes any letter case, for what is always spelled in lower case."""
    return lambda value, where: parse(word(value) if isinstance(value, str) else value, where)


def share(pattern: str, example: str) -> Parser[str]:
    """A count, or a percentage."""
    return lambda value, where: matching(pattern, example)(re.sub(r"\s+%", "%", text(value, where)), where)


def _quantity_suffix(unit: str, says_bytes: bool) -> str:
    """Kubernetes' spelling of a unit. Only m and M differ by their case: a thousandth, and a million."""
    if unit == "m" and not says_bytes:
        return "m"
    if unit in ("k", "K"):
        return "k"
    return unit.capitalize()


def quantity(pattern: str, example: str) -> Parser[str]:
    """A quantity in Kubernetes' spelling: `50 gib` gives 50Gi. It stays text, and its amount is not read."""

    def parse(value: object, where: str) -> str:
        spelled = str(value)
        if found := re.fullmatch(r"([0-9.]+)\s*(?:([kmgtpe]i?)(b?))?", spelled.strip(), re.IGNORECASE):
            spelled = found[1] + _quantity_suffix(found[2] or "", says_bytes=bool(found[3]))
        return matching(pattern, example)(spelled, where)

    return parse


def day(value: object, where: str) -> date:
    try:
        return date.fromisoformat(str(value).strip())
    except ValueError:
        raise FleetError(f"{where}: {value!r} is not a date. Write it like 2027-01-31.") from None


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
    if word(value) not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise FleetError(f"{where} must be true or false, and is {value!r}.")
    return word(value) in ("true", "yes", "on", "1")


def seconds(value: object, where: str) -> int:
    if re.fullmatch(r"[0-9]+\s*M", str(value).strip()):
        raise FleetError(
            f"{where}: the M of {value!r} may be minutes or months. Write m for minutes, or give days, like 90d."
        )
    if not re.fullmatch(r"[0-9]{1,12}|([0-9]{1,12}\s*[smhdw]\s*)+", word(value)):
        raise FleetError(f"{where}: {value!r} is not a time. Give seconds, or write it like 90s, 15m or 12h.")
    return sum(int(count) * UNITS[unit] for count, unit in re.findall(r"([0-9]+)\s*([a-z]?)", word(value)))


def one_of(*choices: Choice) -> Parser[Choice]:
    def parse(value: object, where: str) -> Choice:
        for choice in choices:
            if choice == word(value):
                return choice
        raise FleetError(f"{where}: {value!r} is not a valid choice. {suggestion(word(value), choices)}")

    return parse


def names(value: object, where: str) -> list[str]:
    """A list, or one string with commas, spaces or lines between the names."""
    entries = value if isinstance(value, list) else [value]
    found = [name for entry in entries for name in re.split(r"[\s,]+", text(entry, where)) if name]
    if entries and not found:
        raise FleetError(f"{where}: {value!r} contains no names. Give at least one name, or leave it unset.")
    return list(dict.fromkeys(found))


def object_names(value: object, where: str) -> list[str]:
    """The names of pools, nodes, namespaces or Secrets, which have no capitals in Kubernetes."""
    return list(dict.fromkeys(name.lower() for name in names(value, where)))


def repeated(found: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(found).items() if count > 1), None)


def list_of(parse: Parser[Value]) -> Parser[list[Value]]:
    def parse_list(value: object, where: str) -> list[Value]:
        if not isinstance(value, list):
            raise FleetError(f"{where} must be a list: start each entry with a dash.")
        return [parse(entry, f"{where}[{index}]") for index, entry in enumerate(value)]

    return parse_list


def one_or_more(parse: Parser[Value]) -> Parser[list[Value]]:
    """A list, or a single value that stands for a list of one."""
    return lambda value, where: list_of(parse)(value if isinstance(value, list) else [value], where)
