"""A pool's nodes have one driver version. No I/O.

The checks of one node's driver are in _verify/checks, since maintenance needs them too.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from ..._description.driver import numbers
from ..._model.checks.check import Check
from ..._verify.checks.driver_checks import version_of
from ..._verify.model import Evidence


def _of_pool(name: str, members: list[tuple[Evidence, str]]) -> Iterator[Check]:
    # Sorted, so that a tie does not depend on the order of the nodes.
    versions = Counter(sorted(version for __, version in members))
    usual, count = versions.most_common(1)[0]
    for evidence, version in members:
        if version != usual:
            message = f"the driver is {version}, and {count} of the pool's {len(members)} nodes have {usual}"
            yield evidence.check("driver.uniform", "warn", message, "Bring the pool to one version.")
    if count == len(members) > 1:
        yield Check("driver.uniform", "pass", f"all {count} nodes have driver {usual}", pool=name)


def of_fleet(nodes: list[Evidence]) -> Iterator[Check]:
    """A warning for each node that differs from most of its pool."""
    pools = defaultdict(list)
    for evidence in nodes:
        version = version_of(evidence)
        # A whole version in the description is the measure already.
        if version and len(numbers(evidence.pool.driver_version or "")) < 2:
            pools[evidence.pool.name].append((evidence, version))
    for name, members in pools.items():
        yield from _of_pool(name, members)
