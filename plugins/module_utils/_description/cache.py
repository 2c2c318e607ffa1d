"""A pool's `cache`, which is also the wish that the node program gets."""

from __future__ import annotations

from .._base import values
from .._base.errors import FleetError
from .._base.types import Json
from .._base.values import Section

KEYS = ("path", "devices", "models", "disks", "filesystem", "erase", "namespaces", "state", "backend")
KERNEL_FOLDERS = ("dev", "proc", "sys", "run")
namespace = values.matching(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", "vision")


def _path(value: object, where: str) -> str:
    path = values.matching(r"(/\w[\w.-]*)+/?", "/mnt/gpu-cache")(value, where).rstrip("/")
    if path.split("/")[1] in KERNEL_FOLDERS:
        raise FleetError(f"{where}: {path} is not on a disk. Write it like /mnt/gpu-cache.")
    return path


def _some(parse: values.Parser[str]) -> values.Parser[list[str]]:
    """One value or a list. A model's name has spaces, so a string is not split."""
    return lambda value, where: list(
        dict.fromkeys(values.list_of(parse)(value if isinstance(value, list) else [value], where))
    )


def _serial(value: object, where: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise FleetError(f"{where} takes the serial numbers of the disks to erase, in quotes, and has {value!r}.")
    return value.strip()


def uses_container_storage(value: object, where: str) -> bool:
    given = Section(value, where, KEYS)
    chosen = given.get("backend", values.one_of("local", "container_storage"), "local") == "container_storage"
    if chosen and (key := next((key for key in given.values if key not in ("backend", "path")), None)):
        raise FleetError(
            f"{given.prefix}{key} is for the backend local. With container_storage, pods ask for volumes themselves."
            " Remove it."
        )
    return chosen


def parse(value: object, where: str) -> Json:
    given = Section(value, where, KEYS)
    if uses_container_storage(value, where):
        raise FleetError(f"{given.prefix}backend: container_storage is set up by the module aks_container_storage.")
    filesystem = given.optional("filesystem", values.one_of("xfs", "ext4"))
    return {
        "path": given.required("path", _path),
        "devices": given.get(
            "devices", _some(values.matching(r"/dev/[^\x00-\x1f]+", "/dev/disk/by-id/nvme-SAMSUNG_*")), []
        ),
        "models": given.get("models", _some(values.matching(r"\S.*", "SAMSUNG MZQL27T6HBLA-00A07")), []),
        "disks": given.optional("disks", values.whole_number(1)),
        "filesystem": filesystem or "xfs",
        # Without this, a node that has no xfsprogs makes ext4.
        **({"only_xfs": True} if filesystem == "xfs" else {}),
        "erase": given.get("erase", _some(_serial), []),
        "namespaces": sorted(
            namespace(name, f"{given.prefix}namespaces") for name in given.get("namespaces", values.object_names, [])
        ),
        "state": given.get("state", values.one_of("present", "absent"), "present"),
    }


def wanted(cache: Json | None) -> Json | None:
    """What a node is to keep. It erases nothing."""
    return {**cache, "erase": []} if cache and cache["state"] == "present" else None
