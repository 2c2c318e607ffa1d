"""Parts of messages."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from datetime import UTC, datetime


def listed(names: Iterable[object], most: int = 5) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def utc_minute(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


def utc_second(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def by_reason(reasons: dict[str, str]) -> str:
    """One sentence for each of the first three reasons, with its nodes. The other nodes are only named."""
    nodes_by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        nodes_by_reason.setdefault(reason.rstrip("."), []).append(name)
    groups = list(nodes_by_reason.items())
    sentences = [f"{listed(names)}: {reason}." for reason, names in groups[:3]]
    if rest := [name for __, names in groups[3:] for name in names]:
        sentences.append(f"Also {listed(rest)}.")
    return " ".join(sentences)


def suggestion(word: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {listed(choices, 20) or 'nothing'}."
