"""Resolving, downloading, installing and holding the packages that a node needs."""

from __future__ import annotations

import contextlib
import json
import shutil
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .. import commands, driver
from ..common import NodeError, boot_id, read_text, write_json
from . import failures, machine, record, repositories, selection
from .apt import Apt
from .dnf import Dnf
from .selection import Transaction
from .versions import held_set

if TYPE_CHECKING:
    from ....module_utils._model.node.driver import DesiredDriver, Need, PackagePlan
    from .machine import Facts


PREPARED = machine.WORKSPACE / "prepared.json"
# A cluster's version changes in an order of its own.
KUBERNETES = ("kubelet", "kubeadm", "kubectl", "cri-tools", "kubernetes-cni", "rke2-*", "k3s*")


@dataclass
class Plan:
    """`wanted` is what is asked for, and `effect` all that follows from it. `updates` are those of the OS."""

    wanted: Transaction
    effect: Transaction
    updates: Transaction
    kernels: list[str]

    def summary(self) -> PackagePlan:
        return {
            "install": self.effect.install,
            "remove": self.effect.remove,
            "updates": len(self.updates.install),
            "kernel": self.kernels[-1],
        }


def _spared(facts: Facts) -> list[str]:
    """The packages that an upgrade of the OS leaves alone."""
    return [*KUBERNETES, *facts["packages"]]


def _resolve(manager: Apt | Dnf, facts: Facts, desired: DesiredDriver, needs: Collection[Need]) -> Plan:
    wanted = selection.for_needs(facts, desired, needs, manager.offered)
    updates = manager.upgrade("simulate", _spared(facts)) if desired["os"] else Transaction()
    coming = machine.next_kernel(manager.kernels_in(updates))
    kernels = [coming] if updates or facts["nouveau"] else list(dict.fromkeys([facts["kernel"], coming]))
    has_dkms = any("dkms" in name for name in facts["packages"])
    if {"driver", "module"} & set(needs) or (updates and has_dkms):
        wanted.install |= {
            manager.headers(kernel): None for kernel in kernels if not Path("/lib/modules", kernel, "build").exists()
        }
        wanted.install |= manager.for_building(coming)
        wanted.install |= dict.fromkeys(manager.compilers_for(kernels))
    if wanted:
        wanted.install |= dict.fromkeys(manager.for_holding())
    effect = manager.transact("simulate", wanted) if wanted else Transaction()
    if strays := [kernel for kernel in manager.kernels_in(effect) if kernel not in kernels]:
        raise NodeError(
            f"the change would also install the kernel {strays[0]}. Install it first, or set gpufleet_upgrade_os"
        )
    if others := [name for name in effect.remove if name not in facts["packages"]]:
        raise NodeError(f"the change would remove {', '.join(others[:5])}. Remove or replace that first")
    return Plan(wanted, effect, updates, kernels)


def _way_back(manager: Apt | Dnf, facts: Facts, plan: Plan) -> Transaction:
    touched = {
        name: version
        for name, version in facts["packages"].items()
        if name in (*plan.effect.install, *plan.effect.remove)
    }
    offered = manager.offered(touched) if touched else {}
    if gone := [f"{name} {version}" for name, version in touched.items() if version not in offered.get(name, [])]:
        advice = "Add one that does, or set gpufleet_upgrade_rollback=false"
        raise selection.NotOffered(
            f"a rollback would be impossible, since no repository offers {gone[0]}", advice=advice
        )
    return Transaction(dict(touched))


def _explained(lack: selection.NotOffered | None, *troubles: str) -> NodeError:
    """The error for the user. A repository that fails may have what is lacking, so then the version is not blamed."""
    failed = "; ".join(filter(None, troubles))
    if not lack:
        return NodeError(f"{failed}. {failures.ADVICE}")
    advice = lack.details.get("advice")
    if not failed:
        return NodeError(f"{lack}. {advice or 'Correct driver.version, or set driver.repository'}")
    text = f"{failed}. {failures.ADVICE}. Without that repository, {lack}"
    return NodeError(f"{text}. {advice}" if advice else text)


def _refresh_and_resolve(
    manager: Apt | Dnf, facts: Facts, desired: DesiredDriver, needs: Collection[Need], way_back: bool
) -> tuple[Plan, Transaction]:
    """The plan, and the packages for going back.

    NVIDIA's repositories are asked only for what the node's own lack, and never beside a mirror.
    """
    sources = [repositories.mirror(facts, desired)] if desired["repository"] else []
    lack: selection.NotOffered | None = None
    trouble = ""
    while True:
        try:
            trouble = manager.refresh(sources)
        except failures.RepositoryFailed as error:
            raise _explained(lack, trouble, str(error)) from None
        if trouble and desired["os"]:
            raise NodeError(f"its OS updates cannot be listed, since {trouble}. {failures.ADVICE}")
        try:
            plan = _resolve(manager, facts, desired, needs)
            return plan, _way_back(manager, facts, plan) if way_back else Transaction()
        except selection.NotOffered as error:
            lack = error
            further = [] if desired["repository"] else repositories.of_nvidia(facts)[len(sources) :]
            if not further:
                raise _explained(lack, trouble) from None
            sources.append(further[0])
        except NodeError as error:
            raise NodeError(f"{error}. Also, {trouble}" if trouble else str(error)) from None


def predict(facts: Facts, desired: DesiredDriver, needs: Collection[Need]) -> Plan:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        # apt fetches as a user of its own.
        Path(folder).chmod(0o755)
        return _refresh_and_resolve(machine.manager(Path(folder)), facts, desired, needs, desired["rollback"])[0]


def _is_prepared(desired: DesiredDriver) -> bool:
    return bool(json.loads(read_text(PREPARED) or "{}").get("wish") == record.digest(desired))


def download(facts: Facts, desired: DesiredDriver, needs: Collection[Need], resumed: bool = False) -> Plan:
    """Downloads all that the change needs. A resumed change keeps the way back that its first attempt downloaded."""
    if not resumed and (desired["os"] or not _is_prepared(desired)):
        shutil.rmtree(machine.WORKSPACE, ignore_errors=True)
    PREPARED.unlink(missing_ok=True)
    manager = machine.manager()
    plan, back = _refresh_and_resolve(manager, facts, desired, needs, desired["rollback"] and not resumed)
    if back:
        manager.transact("download", back, again=True)
    if plan.wanted:
        manager.transact("download", plan.wanted)
    if plan.updates:
        manager.upgrade("download", _spared(facts))
    write_json(PREPARED, {"wish": record.digest(desired)})
    return plan


def hold() -> list[str]:
    """Holds the packages of the driver and the toolkit, and returns those that were not held."""
    manager = machine.manager()
    names = sorted(set(held_set(manager.installed())) - manager.held())
    theirs = record.read()["held_by_others"]
    if names:
        record.update(held=sorted({*record.read()["held"], *(name for name in names if name not in theirs)}))
        manager.hold(names)
    if theirs:
        record.update(held_by_others=[])
    return names


def our_holds() -> list[str]:
    ours = record.read()["held"]
    return sorted(machine.manager().held() & set(ours)) if ours else []


def release(names: Collection[str]) -> None:
    manager = machine.manager()
    if held := sorted(manager.held() & set(names)):
        manager.release(held)


def _apply(transaction: Transaction, present: Collection[str]) -> None:
    # dnf's locks name a version, so they are made anew. One that was there before ours must not become ours by that.
    noted = record.read()
    theirs = machine.manager().held() & set(present) - set(noted["held"])
    record.update(held_by_others=sorted({*noted["held_by_others"], *theirs}))
    release(present)
    try:
        machine.manager().transact("apply", transaction)
    except NodeError:
        with contextlib.suppress(NodeError):
            hold()
        raise
    hold()


def build_modules(kernels: list[str]) -> None:
    version = driver.versions()["library"]
    for kernel in kernels:
        if driver.module_field("version", kernel) == version:
            continue
        __, output = commands.attempt("dkms", "autoinstall", "-k", kernel)
        if driver.module_field("version", kernel) != version:
            raise NodeError(f"there is no module {version} for the kernel {kernel}: {commands.gist(output)}")


def install(facts: Facts, desired: DesiredDriver, needs: Collection[Need], resumed: bool) -> None:
    manager = machine.manager()
    manager.finish_interrupted()
    plan = (
        _resolve(manager, facts, desired, needs) if _is_prepared(desired) else download(facts, desired, needs, resumed)
    )
    if plan.wanted:
        _apply(plan.wanted, facts["packages"])
    if plan.updates:
        record.update(reboot=boot_id())
        manager.upgrade("apply", [*KUBERNETES, *held_set(manager.installed())])
    if (desired["version"] or facts["on_disk"]) and (plan.wanted or "module" in needs):
        build_modules(plan.kernels)


def go_back(earlier: dict[str, str]) -> bool:
    manager = machine.manager()
    present = held_set(manager.installed())
    transaction = selection.back_to(earlier, present)
    if transaction:
        manager.finish_interrupted()
        _apply(transaction, present)
        build_modules([machine.running_kernel()] if driver.versions()["library"] else [])
    return bool(transaction)
