"""What a node lacks of the desired driver, and why it cannot have it. No I/O."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..common import NodeError, not_none
from .versions import TOOLKIT, numbers, satisfies, upstream

if TYPE_CHECKING:
    from ....module_utils._model.node.driver import DesiredDriver, ModuleKind, Need, Needs
    from .machine import Facts


# By PCI device id, which can be read before there is a driver.
FIRST_TURING, FIRST_BLACKWELL, GRACE_HOPPER = 0x1E00, 0x2900, (0x2342, 0x2348)
OPEN_BY_DEFAULT, LAST_FOR_VOLTA, OPEN_ONLY = 560, 580, 620
FROM_PACKAGES: set[Need] = {"driver", "module", "fabric manager", "persistence daemon", "toolkit"}


def _possible_kinds(gpus: list[int], branch: int) -> list[ModuleKind]:
    has_old = any(gpu < FIRST_TURING for gpu in gpus)
    has_new = any(gpu >= FIRST_BLACKWELL or gpu in GRACE_HOPPER for gpu in gpus)
    if has_old and branch > LAST_FOR_VOLTA:
        raise NodeError(
            f"its GPUs are older than Turing, and {LAST_FOR_VOLTA} is the last driver branch that supports them."
            " Choose a version of that branch"
        )
    possible: list[ModuleKind] = []
    if not has_old:
        possible.append("open")
    if not has_new and branch < OPEN_ONLY:
        possible.append("proprietary")
    if not possible:
        raise NodeError("it has GPUs that need the open modules, and others that need the proprietary ones")
    return possible


def module_kind(facts: Facts, desired: DesiredDriver) -> ModuleKind:
    """The kind of kernel modules that the node is to run. The one that it has stays, where it can."""
    branch = numbers(not_none(desired["version"]))[0]
    possible = _possible_kinds(facts["gpus"], branch)
    if desired["modules"] and desired["modules"] not in possible:
        raise NodeError(f"its GPUs run only with the {possible[0]} modules on branch {branch}. Remove driver.modules")
    usual: ModuleKind = "open" if branch >= OPEN_BY_DEFAULT else "proprietary"
    for kind in (desired["modules"], facts["modules"], usual):
        if kind and kind in possible:
            return kind
    return possible[0]


def _of_driver(facts: Facts, desired: DesiredDriver) -> Needs:
    installed = facts["library"]
    wanted = not_none(desired["version"])
    kind = module_kind(facts, desired)
    if facts["modules"] not in (None, kind):
        return {"driver": f"driver {installed} ({facts['modules']}) -> {wanted} ({kind})"}
    if not satisfies(installed, wanted):
        return {"driver": f"driver {installed or 'none'} -> {wanted} ({kind})"}
    if facts["on_disk"] != installed:
        return {"module": f"build the module {installed} for the kernel {facts['kernel']}"}
    if facts["loaded"] != installed:
        return {"load": f"load {installed} in place of {facts['loaded'] or 'no module'}"}
    return {}


def _of_toolkit(facts: Facts, wanted: str | None) -> Needs:
    installed = facts["packages"].get(TOOLKIT[0])
    has_it = satisfies(installed, wanted) if wanted else facts["toolkit"]
    if has_it:
        return {}
    return {"toolkit": f"container toolkit {upstream(installed or 'none')} -> {wanted or 'the newest'}"}


def _of_runtime(facts: Facts, desired: DesiredDriver) -> Needs:
    runtime = facts["runtime"]
    found: Needs = {}
    if not runtime["toolkit"] or runtime["outdated"]:
        found["runtime"] = "give containerd the NVIDIA runtime"
    elif desired["default_runtime"] not in (None, runtime["handler"] is None):
        found["runtime"] = f"make {'NVIDIA' if desired['default_runtime'] else 'runc'} the default runtime"
    if desired["harden"] not in (None, runtime["hardened"]):
        found["hardening"] = "harden the runtime" if desired["harden"] else "undo the runtime's hardening"
    return found


def of(facts: Facts, desired: DesiredDriver) -> Needs:
    """Each need, with its line for the plan."""
    if not desired["version"]:
        return {}
    found = _of_driver(facts, desired)
    if facts["nouveau"]:
        found["nouveau"] = "turn nouveau off"
    if facts["nvswitch"] and (facts["fabric_manager"] is None or facts["fabric_manager"] != facts["library"]):
        found["fabric manager"] = "install the fabric manager"
    elif facts["nvswitch"] and not facts["fabric_manager_runs"]:
        found["services"] = "start the fabric manager"
    if not facts["persistenced"]:
        found["persistence daemon"] = "install the persistence daemon"
    return {**found, **_of_toolkit(facts, desired["toolkit_version"]), **_of_runtime(facts, desired)}


def other_owner(facts: Facts) -> str | None:
    """Who manages the driver, where we cannot."""
    if facts["operator"]:
        return "an operator's driver container"
    if not facts["manager"]:
        return "the node's image, which has neither apt nor dnf"
    if (facts["library"] or facts["loaded"]) and not facts["packaged"]:
        return "the node's image or NVIDIA's .run installer, since no package owns its files"
    return None


def refuse_obstacles(facts: Facts, needs: Needs) -> None:
    if needs and (owner := other_owner(facts)):
        raise NodeError(f"its driver belongs to {owner}. Change it there, and set owners: {{driver: external}}")
    if needs and not facts["gpus"]:
        raise NodeError("it has no NVIDIA GPU on its PCI bus. Narrow the pool's selector")
    if facts["unsigned_refused"] and {"driver", "module"} & set(needs):
        raise NodeError(
            "Secure Boot is on, and would refuse the module."
            " Enrol DKMS's key with mokutil --import, or turn Secure Boot off"
        )
    if "runtime" in needs and not facts["runtime"]["service"]:
        raise NodeError(
            "it does not run containerd.service, k3s or RKE2. Add the NVIDIA handler to its container runtime yourself"
        )
