"""A pool's `cache`, which is also the desired state that the node program gets."""

from __future__ import annotations

from .._base import syntax, values
from .._base.errors import FleetError
from .._base.values import Section
from .._model.node.cache import DesiredCache, FileSystem

KEYS = ("path", "devices", "models", "disks", "filesystem", "erase", "namespaces", "state", "backend")
KERNEL_FOLDERS = ("dev", "proc", "sys", "run")
_device = values.matching(r"/dev/[^\x00-\x1f]+", "/dev/disk/by-id/nvme-SAMSUNG_*")
_model = values.matching(r"\S.*", "SAMSUNG MZQL27T6HBLA-00A07")


def _path(value: object, where: str) -> str:
    path = values.matching(r"(/\w[\w.-]*)+/?", "/mnt/gpu-cache")(value, where).rstrip("/")
    if path.split("/")[1] in KERNEL_FOLDERS:
        raise FleetError(f"{where}: {path} is not on a disk. Write it like /mnt/gpu-cache.")
    return path


def _distinct(parse: values.Parser[str]) -> values.Parser[list[str]]:
    """One value or a list, without repeats. A model's name has spaces, so a string is not split."""
    return lambda value, where: list(dict.fromkeys(values.one_or_more(parse)(value, where)))


def _serial(value: object, where: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise FleetError(f"{where} takes the serial numbers of the disks to erase, in quotes, and has {value!r}.")
    return value.strip()


def uses_container_storage(value: object, where: str) -> bool:
    given = Section(value, where, KEYS)
    chosen = given.get("backend", values.one_of("local", "container_storage"), "local") == "container_storage"
    if chosen and (key := given.first_except(("backend", "path"))):
        raise FleetError(
            f"{given.prefix}{key} is for the backend local. With container_storage, pods ask for volumes themselves."
            " Remove it."
        )
    return chosen


def parse(value: object, where: str) -> DesiredCache:
    given = Section(value, where, KEYS)
    if uses_container_storage(value, where):
        raise FleetError(f"{given.prefix}backend: container_storage is set up by the module aks_container_storage.")
    filesystem: FileSystem | None = given.optional("filesystem", values.one_of("xfs", "ext4"))
    cache = DesiredCache(
        path=given.required("path", _path),
        devices=given.get("devices", _distinct(_device), []),
        models=given.get("models", _distinct(_model), []),
        disks=given.optional("disks", values.whole_number(1)),
        filesystem=filesystem or "xfs",
        erase=given.get("erase", _distinct(_serial), []),
        namespaces=sorted(given.get("namespaces", syntax.namespaces, [])),
        state=given.get("state", values.one_of("present", "absent"), "present"),
    )
    if filesystem == "xfs":
        cache["only_xfs"] = True
    return cache


def wanted(cache: DesiredCache | None) -> DesiredCache | None:
    """The cache that a node is to keep. It erases nothing."""
    if not cache or cache["state"] != "present":
        return None
    return {**cache, "erase": []}
