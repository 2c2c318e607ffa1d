"""The ids of the built-in checks, until house_rules.py reads the registry itself."""

from __future__ import annotations

from .._model.checks.registry import AREAS, REGISTRY

BY_AREA = AREAS
ALL: frozenset[str] = frozenset(REGISTRY)
