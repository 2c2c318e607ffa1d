"""Which packages meet a node's needs, out of those that its repositories offer. No I/O."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ..common import NodeError, not_none
from .needs import module_kind
from .versions import TOOLKIT, is_drivers, numbers, satisfies, upstream

if TYPE_CHECKING:
    from ....module_utils._model.node.driver import DesiredDriver, Need
    from .machine import Facts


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
KERNEL_MODULE_PACKAGE = re.compile(r"dkms|open|kmod-nvidia|cuda-drivers|kernel-source")
# The versions that the repositories have, by package.
Offered = dict[str, list[str]]
Offer = Callable[[Collection[str]], Offered]
# How far a package manager takes a transaction.
Mode = Literal["simulate", "download", "apply"]


class NotOffered(NodeError):
    """No repository that was asked has a package. Another one may."""


@dataclass
class Transaction:
    """Packages to install and to remove. A version of None is the package manager's choice."""

    install: dict[str, str | None] = field(default_factory=dict)
    remove: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.install or self.remove)


def _newest(offered: Offered, names: Collection[str], wanted: str) -> dict[str, str]:
    found = [(name, version) for name in names for version in offered.get(name, []) if satisfies(version, wanted)]
    return dict([max(found, key=lambda entry: numbers(entry[1]))] if found else [])


def _required(offered: Offered, names: Collection[str], wanted: str, part: str) -> dict[str, str]:
    if found := _newest(offered, names, wanted):
        return found
    others = sorted({upstream(version) for name in names for version in offered.get(name, [])}, key=numbers)
    lack = f"no repository offers {part} {wanted}".strip()
    raise NotOffered(f"{lack}. The newest on offer: {', '.join(others[-5:])}" if others else lack)


def _is_canonicals(version: str) -> bool:
    return bool(re.search(r"ubuntu0\.\d\d\.\d\d", version))


def _driver(facts: Facts, desired: DesiredDriver, needs: Collection[Need], offer: Offer) -> Transaction:
    """The whole driver where it is needed, or else its missing parts at the version that is installed."""
    wanted = not_none(desired["version"])
    branch = numbers(wanted)[0]
    kind = module_kind(facts, desired)
    present = [name for name, version in facts["packages"].items() if is_drivers(name, version)]
    # Ubuntu's archive has builds under NVIDIA's names, and the two do not mix. A node keeps the maker that it has.
    has_canonicals = any(_is_canonicals(facts["packages"][name]) for name in present)
    has_server_builds = any("-server" in name for name in present)

    def named(part: Collection[str]) -> list[str]:
        is_server_build = has_server_builds and part not in (FABRIC_MANAGER, NSCQ)
        return [name.format(f"{branch}-server" if is_server_build else branch) for name in part]

    parts = (MODULE[kind], LIBRARIES, UTILITIES, PERSISTENCE, FABRIC_MANAGER, NSCQ, NVSDM)
    asked = [name for part in parts for name in named(part)]
    offered = {
        name: [version for version in versions if _is_canonicals(version) == has_canonicals]
        for name, versions in offer(asked + present).items()
    }
    chosen: dict[str, str] = {}
    whole = "driver" in needs
    if whole:
        chosen |= _required(offered, named(MODULE[kind]), wanted, f"the {kind} modules of driver")
        version = upstream(next(iter(chosen.values())))
        chosen |= _required(offered, named(LIBRARIES), version, "the libraries of driver")
        chosen |= _newest(offered, named(UTILITIES), version)
    else:
        version = not_none(facts["library"])
    if whole or "persistence daemon" in needs:
        chosen |= _required(offered, named(PERSISTENCE), version, "the persistence daemon")
    if facts["nvswitch"] and (whole or "fabric manager" in needs):
        chosen |= _required(offered, named(FABRIC_MANAGER), version, "the fabric manager")
        chosen |= _newest(offered, named(NSCQ), version)
        if facts["nvlink5"]:
            chosen |= _newest(offered, named(NVSDM), version)
    if not whole:
        return Transaction({**chosen})
    # The rest of the set follows, and what has no successor goes: nothing may stay at the old version.
    rest = [name for name in present if name not in chosen]
    changes_kind = facts["modules"] not in (None, kind)
    for name in rest:
        if not (changes_kind and KERNEL_MODULE_PACKAGE.search(name)):
            chosen |= _newest(offered, [name], version)
    return Transaction({**chosen}, [name for name in rest if name not in chosen])


def _toolkit(wanted: str | None, offer: Offer) -> dict[str, str]:
    offered = {
        name: [version for version in versions if "~" not in version] for name, versions in offer(TOOLKIT).items()
    }
    version = upstream(_required(offered, TOOLKIT[:1], wanted or "", "the container toolkit")[TOOLKIT[0]])
    return {name: _required(offered, [name], version, name)[name] for name in TOOLKIT}


def for_needs(facts: Facts, desired: DesiredDriver, needs: Collection[Need], offer: Offer) -> Transaction:
    wanted = Transaction()
    if {"driver", "persistence daemon", "fabric manager"} & set(needs):
        wanted = _driver(facts, desired, needs, offer)
    if "fabric manager" in needs and facts["nvlink5"]:
        wanted.install |= dict.fromkeys(NVLINK_5)
    if "toolkit" in needs:
        wanted.install |= _toolkit(desired["toolkit_version"], offer)
    return wanted


def back_to(earlier: dict[str, str], present: dict[str, str]) -> Transaction:
    return Transaction(
        {name: version for name, version in earlier.items() if present.get(name) != version},
        sorted(set(present) - set(earlier)),
    )
