"""Small pieces of PromQL. Each takes expressions of any precedence."""

from __future__ import annotations

import json
from collections.abc import Iterable

Labels = tuple[str, ...]


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def one_of(texts: Iterable[str]) -> str:
    """A regular expression for exactly these texts."""
    return "|".join(
        "".join(f"\\{letter}" if letter in r"\.+*?()|[]{}^$" else letter for letter in text) for text in texts
    )


def by(operator: str, labels: Labels, expression: str) -> str:
    return f"{operator} by ({','.join(labels)}) ({expression})"


def best(labels: Labels, expression: str) -> str:
    """Of the series that agree on `labels`, the highest, with all its labels and the value 1."""
    return f"(topk by ({','.join(labels)}) (1, {expression}) ^ 0)"


def times(many: str, labels: Labels, one: str, taking: Labels = ()) -> str:
    """`one` must have at most one series for each value of `labels`."""
    return f"({many}) * on ({','.join(labels)}) group_left ({','.join(taking)}) ({one})"


def replaced(expression: str, label: str, value: str, source: str, pattern: str) -> str:
    return f"label_replace({expression},{','.join(map(quoted, (label, value, source, pattern)))})"


def copied(expression: str, *pairs: tuple[str, str]) -> str:
    """Each pair is a label and its source. A source that is absent changes nothing, so the last one present wins."""
    for label, source in pairs:
        expression = replaced(expression, label, "$1", source, "(.+)")
    return expression


def having(label: str, expression: str) -> str:
    """`vector(1)` has no labels, so it matches the series that lack this one."""
    return f"({expression}) unless on ({label}) vector(1)"
