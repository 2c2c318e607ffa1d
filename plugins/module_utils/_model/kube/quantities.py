"""Kubernetes' quantities, such as 500m and 64Gi, as numbers."""

from __future__ import annotations

from decimal import Decimal

BINARY_UNITS = (("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))


def amount(text: str) -> Decimal:
    # The package is slow to import, and the modules that only ask Azure run without it.
    from kubernetes.utils import parse_quantity

    return Decimal(parse_quantity(text))


def text_of(value: Decimal) -> str:
    """A quantity for a message. Only a large one gets a binary unit, since a small one is usually a count."""
    if value != int(value):
        return f"{int(value * 1000)}m"
    if value >= 2**20:
        for unit, size in BINARY_UNITS:
            if value % size == 0:
                return f"{int(value) // size}{unit}"
    return str(int(value))
