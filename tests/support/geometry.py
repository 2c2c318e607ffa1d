"""Every way to fill a 7-slice GPU, by brute force from the MIG user guide's table."""

from collections import Counter

# slices, the most instances, memory units, starts
TABLE = {
    "1g.10gb": (1, 7, 1, range(7)),
    "1g.10gb+me": (1, 1, 1, range(7)),
    "1g.20gb": (1, 4, 2, (0, 2, 4, 6)),
    "2g.20gb": (2, 3, 2, (0, 2, 4)),
    "3g.40gb": (3, 2, 4, (0, 4)),
    "4g.40gb": (4, 1, 4, (0,)),
    "7g.80gb": (7, 1, 8, (0,)),
}


def _fillings(unit=0, placed=()):
    if unit >= 8:
        yield frozenset(placed)
        return
    yield from _fillings(unit + 1, placed)
    for name, (_, most, size, starts) in TABLE.items():
        if unit in starts and sum(other == name for other, _ in placed) < most:
            yield from _fillings(unit + size, (*placed, (name, unit)))


def counts(arrangement):
    return dict(sorted(Counter(name for name, _ in arrangement).items()))


ARRANGEMENTS = list(_fillings())
LAYOUTS = [
    dict(items) for items in sorted({tuple(counts(arrangement).items()) for arrangement in ARRANGEMENTS if arrangement})
]
