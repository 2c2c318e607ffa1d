"""Which packages meet a node's needs, out of those that its repositories offer. No I/O."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from ..common import Json, NodeError
from .needs import module_kind
from .versions import TOOLKIT, is_drivers, numbers, satisfies, upstream

# Each part under its names on Ubuntu from branch 590, on Ubuntu before, on Debian and on RHEL. {} is the branch.
MODULE = {
    "open": ("nvidia-dkms-open", "nvidia-dkms-{}-open", "nvidia-kernel-open-dkms", "kmod-nvidia-open-dkms"),
    "proprietary": ("nvidia-dkms", "nvidia-dkms-{}", "nvidia-kernel-dkms", "kmod-nvidia-latest-dkms"),
}
LIBRARIES = ("libnvidia-compute", "libnvidia-compute-{}", "nvidia-driver-cuda")
UTILITIES = ("nvidia-utils-{}",)
PERSISTENCE = ("nvidia-persistenced", "nvidia-compute-utils-{}")
FABRIC_MANAGER = ("nvidia-fabricmanager", "nvidia-fabricmanager-{}", "nvidia-fabric-manager")
NSCQ = ("libnvidia-nscq", "libnvidia-nscq-{}")
NVSDM = ("libnvsdm", "libnvsdm-{}")
NVLINK_5 = ("nvlsm", "infiniband-diags")
Offer = Callable[[Collection[str]], "dict[str, list[str]]"]


class NotOffered(NodeError):
    """Another repository may have it."""


@dataclass
class Transaction:
    """A version of None is the package manager's choice."""

    install: dict[str, str | None] = field(default_factory=dict)
    remove: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.install or self.remove)


def _newest(offered: dict[str, list[str]], names: Collection[str], wanted: str) -> dict[str, str]:
    found = [(name, version) for name in names for version in offered.get(name, []) if satisfies(version, wanted)]
    return dict([max(found, key=lambda entry: numbers(entry[1]))] if found else [])


def _required(offered: dict[str, list[str]], names: Collection[str], wanted: str, part: str) -> dict[str, str]:
    if found := _newest(offered, names, wanted):
        return found
    others = sorted({upstream(version) for name in names for version in offered.get(name, [])}, key=numbers)
    raise NotOffered(
        f"no repository offers {part} {wanted}".strip()
        + (f". The newest on offer: {', '.join(others[-5:])}" if others else "")
    )


def _is_canonicals(version: str) -> bool:
    return bool(re.search(r"ubuntu0\.\d\d\.\d\d", version))


def _driver(facts: Json, wish: Json, needs: Collection[str], offer: Offer) -> Transaction:
    branch, kind = numbers(wish["version"])[0], module_kind(facts, wish)
    present = [name for name, version in facts["packages"].items() if is_drivers(name, version)]
    # Ubuntu's archive has builds under NVIDIA's names, and the two do not mix. A node keeps the maker that it has.
    canonicals, server = (
        any(_is_canonicals(facts["packages"][name]) for name in present),
        any("-server" in name for name in present),
    )

    def named(names: Collection[str]) -> list[str]:
        return [
            name.format(f"{branch}-server" if server and names not in (FABRIC_MANAGER, NSCQ) else branch)
            for name in names
        ]

    asked = [
        name
        for part in (MODULE[kind], LIBRARIES, UTILITIES, PERSISTENCE, FABRIC_MANAGER, NSCQ, NVSDM)
        for name in named(part)
    ]
    offered = {
        name: [version for version in versions if _is_canonicals(version) == canonicals]
        for name, versions in offer(asked + present).items()
    }
    chosen: dict[str, str] = {}
    version, whole = facts["library"], "driver" in needs
    if whole:
        chosen |= _required(offered, named(MODULE[kind]), wish["version"], f"the {kind} modules of driver")
        version = upstream(next(iter(chosen.values())))
        chosen |= _required(offered, named(LIBRARIES), version, "the libraries of driver") | _newest(
            offered, named(UTILITIES), version
        )
    if whole or "persistence daemon" in needs:
        chosen |= _required(offered, named(PERSISTENCE), version, "the persistence daemon")
    if facts["nvswitch"] and (whole or "fabric manager" in needs):
        chosen |= _required(offered, named(FABRIC_MANAGER), version, "the fabric manager") | _newest(
            offered, named(NSCQ), version
        )
        chosen |= _newest(offered, named(NVSDM), version) if facts["nvlink5"] else {}
    # The rest of the set follows, and what has no successor goes: nothing may stay at the old version.
    rest = [name for name in present if whole and name not in chosen]
    other_kind = [
        name
        for name in rest
        if facts["modules"] not in (None, kind) and re.search(r"dkms|open|kmod-nvidia|cuda-drivers|kernel-source", name)
    ]
    followers = {
        name: found for name in rest if name not in other_kind for found in _newest(offered, [name], version).values()
    }
    return Transaction({**chosen, **followers}, [name for name in rest if name not in followers])


def _toolkit(wanted: str | None, offer: Offer) -> dict[str, str]:
    offered = {
        name: [version for version in versions if "~" not in version] for name, versions in offer(TOOLKIT).items()
    }
    version = upstream(_required(offered, TOOLKIT[:1], wanted or "", "the container toolkit")[TOOLKIT[0]])
    return {name: _required(offered, [name], version, name)[name] for name in TOOLKIT}


def for_needs(facts: Json, wish: Json, needs: Collection[str], offer: Offer) -> Transaction:
    wanted = (
        _driver(facts, wish, needs, offer)
        if {"driver", "persistence daemon", "fabric manager"} & set(needs)
        else Transaction()
    )
    if "fabric manager" in needs and facts["nvlink5"]:
        wanted.install |= dict.fromkeys(NVLINK_5)
    if "toolkit" in needs:
        wanted.install |= _toolkit(wish["toolkit_version"], offer)
    return wanted


def back_to(earlier: dict[str, str], present: dict[str, str]) -> Transaction:
    return Transaction(
        {name: version for name, version in earlier.items() if present.get(name) != version},
        sorted(set(present) - set(earlier)),
    )
