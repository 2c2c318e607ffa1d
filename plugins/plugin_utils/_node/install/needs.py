"""What a node lacks of the wish, and why it cannot have it. No I/O.

A wish has `version`, `modules`, `repository`, `repository_key`, `toolkit_version`, `default_runtime` and `harden`, each None to leave
it as found; `os` and `rollback`; and `partition`, the wish for the GPUs' division.
"""

from __future__ import annotations

from ..common import Json, NodeError
from .versions import TOOLKIT, numbers, satisfies, upstream

# By PCI device id, which can be read before there is a driver.
FIRST_TURING, FIRST_BLACKWELL, GRACE_HOPPER = 0x1E00, 0x2900, (0x2342, 0x2348)
OPEN_BY_DEFAULT, LAST_FOR_VOLTA, OPEN_ONLY = 560, 580, 620
FROM_PACKAGES = {"driver", "module", "fabric manager", "persistence daemon", "toolkit"}


def module_kind(facts: Json, wish: Json) -> str:
    """`open` or `proprietary`. The kind that the node has stays, where it can."""
    branch = numbers(wish["version"])[0]
    old = any(gpu < FIRST_TURING for gpu in facts["gpus"])
    if old and branch > LAST_FOR_VOLTA:
        raise NodeError(
            f"its GPUs are older than Turing, and {LAST_FOR_VOLTA} is their last branch. Choose a version of that one"
        )
    new = any(gpu >= FIRST_BLACKWELL or gpu in GRACE_HOPPER for gpu in facts["gpus"])
    possible = [kind for kind, barred in (("open", old), ("proprietary", new or branch >= OPEN_ONLY)) if not barred]
    if not possible:
        raise NodeError("it has GPUs that need the open modules, and others that need the proprietary ones")
    if wish["modules"] and wish["modules"] not in possible:
        raise NodeError(f"its GPUs run only with the {possible[0]} modules on branch {branch}. Remove driver.modules")
    usual = "open" if branch >= OPEN_BY_DEFAULT else "proprietary"
    return next(kind for kind in (wish["modules"], facts["modules"], usual, *possible) if kind in possible)


def _of_driver(facts: Json, wish: Json) -> dict[str, str]:
    version, kind = facts["library"], module_kind(facts, wish)
    if not satisfies(version, wish["version"]) or facts["modules"] not in (None, kind):
        earlier = f"{version} ({facts['modules']})" if facts["modules"] not in (None, kind) else version or "none"
        return {"driver": f"driver {earlier} -> {wish['version']} ({kind})"}
    if facts["on_disk"] != version:
        return {"module": f"build the module {version} for the kernel {facts['kernel']}"}
    return (
        {} if facts["loaded"] == version else {"load": f"load {version} in place of {facts['loaded'] or 'no module'}"}
    )


def _of_runtime(facts: Json, wish: Json) -> dict[str, str]:
    runtime, toolkit = facts["runtime"], facts["packages"].get(TOOLKIT[0])
    found = {}
    if not satisfies(toolkit, wish["toolkit_version"]) if wish["toolkit_version"] else not facts["toolkit"]:
        found["toolkit"] = (
            f"container toolkit {upstream(toolkit or 'none')} -> {wish['toolkit_version'] or 'the newest'}"
        )
    if not runtime["toolkit"] or runtime["outdated"]:
        found["runtime"] = "give containerd the NVIDIA runtime"
    elif wish["default_runtime"] not in (None, runtime["handler"] is None):
        found["runtime"] = f"make {'NVIDIA' if wish['default_runtime'] else 'runc'} the default runtime"
    if wish["harden"] not in (None, runtime["hardened"]):
        found["hardening"] = "harden the runtime" if wish["harden"] else "undo the runtime's hardening"
    return found


def of(facts: Json, wish: Json) -> dict[str, str]:
    """Each need, with its line for the plan."""
    if not wish["version"]:
        return {}
    found = _of_driver(facts, wish)
    if facts["nouveau"]:
        found["nouveau"] = "turn nouveau off"
    if facts["nvswitch"] and (facts["fabric_manager"] is None or facts["fabric_manager"] != facts["library"]):
        found["fabric manager"] = "install the fabric manager"
    elif facts["nvswitch"] and not facts["fabric_manager_runs"]:
        found["services"] = "start the fabric manager"
    if not facts["persistenced"]:
        found["persistence daemon"] = "install the persistence daemon"
    return {**found, **_of_runtime(facts, wish)}


def other_owner(facts: Json) -> str | None:
    if facts["operator"]:
        return "an operator's driver container"
    if not facts["manager"]:
        return "the node's image, which has neither apt nor dnf"
    if (facts["library"] or facts["loaded"]) and not facts["packaged"]:
        return "the node's image or NVIDIA's .run installer, since no package has it"
    return None


def refuse_obstacles(facts: Json, needs: dict[str, str]) -> None:
    if needs and (owner := other_owner(facts)):
        raise NodeError(f"its driver belongs to {owner}. Change it there, and set owners: {{driver: external}}")
    if needs and not facts["gpus"]:
        raise NodeError("it has no NVIDIA GPU on its PCI bus. Narrow the pool's selector")
    if facts["unsigned_refused"] and {"driver", "module"} & set(needs):
        raise NodeError(
            "Secure Boot is on, and would refuse the module. Enrol DKMS's key with mokutil --import, or turn Secure"
            " Boot off"
        )
    if "runtime" in needs and not facts["runtime"]["service"]:
        raise NodeError(
            "it runs none of containerd.service, k3s and RKE2. Give its container runtime the NVIDIA handler yourself"
        )
