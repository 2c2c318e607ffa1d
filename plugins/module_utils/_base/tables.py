"""Aligned text tables, for a terminal."""

from __future__ import annotations

from collections.abc import Container, Iterable

GAP = "  "


def aligned(rows: Iterable[Iterable[object]], right: Container[int] = ()) -> list[str]:
    """One line for each row. The columns whose indexes are in `right` are aligned to the right."""
    texts = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]

    def padded(column: int, text: str) -> str:
        return text.rjust(widths[column]) if column in right else text.ljust(widths[column])

    return [GAP.join(padded(column, text) for column, text in enumerate(row)).rstrip() for row in texts]
