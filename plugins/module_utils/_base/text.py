"""Parts of messages."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


def listed(names: Iterable[object], most: int = 5) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def by_reason(reasons: dict[str, str]) -> str:
    """Nodes with the same reason share a sentence."""
    groups: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        groups.setdefault(reason.rstrip("."), []).append(name)
    rest = [name for names in list(groups.values())[3:] for name in names]
    return " ".join(
        [
            *(f"{listed(names)}: {reason}." for reason, names in list(groups.items())[:3]),
            *([f"Also {listed(rest)}."] if rest else []),
        ]
    )


def suggestion(word: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {listed(choices, 20) or 'nothing'}."
