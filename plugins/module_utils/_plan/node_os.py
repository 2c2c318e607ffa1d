"""What AKS's node images lack, from their release notes. No I/O."""

from __future__ import annotations

import glob

from .._base.errors import FleetError, not_none
from .._base.types import Json
from .._description import cache
from .._description.pools import Pool
from .._model.azure import sizes
from .._model.node.cache import DesiredCache

WITHOUT_PYTHON = ("azurecontainerlinux", "flatcar")
# They have e2fsprogs, and neither xfsprogs nor mdadm.
AZURE_LINUX = ("azurelinux", "cblmariner", "mariner")


def _takes_several_disks(desired: DesiredCache, vm_size: str | None) -> bool:
    devices = desired["devices"]
    size = sizes.of(vm_size)
    if (desired["disks"] or 0) > 1 or len(devices) > 1:
        return True
    if not size or (devices and not glob.has_magic(devices[0])):
        return False
    # Where the number is not certain, Azure's sizes have a disk for each GPU.
    return (size.disks or size.gpus) > 1


def _refuse_the_agents_work(pool: Pool, os_sku: str) -> None:
    lack = f"Pool {pool.name}: {os_sku} has no Python, so the node agent cannot"
    if cache.wanted(pool.cache):
        raise FleetError(f"{lack} build a cache. Use the cache's backend container_storage, or os_sku: Ubuntu.")
    if (pool.replicas or 1) > 1 and pool.owners["plugin"] != "external":
        raise FleetError(f"{lack} set up time_slicing. Remove it, or use os_sku: Ubuntu or AzureLinux.")


def _refuse_missing_programs(pool: Pool, os_sku: str, desired: DesiredCache) -> None:
    if _takes_several_disks(desired, not_none(pool.aks)["fields"].get("vmSize")):
        raise FleetError(
            f"Pool {pool.name}: {os_sku} has no mdadm, which a cache on several disks needs. "
            "Use the cache's backend container_storage, name one disk in cache.devices, or use os_sku: Ubuntu."
        )
    if desired.get("only_xfs"):
        raise FleetError(f"Pool {pool.name}: {os_sku} has no xfsprogs. Remove cache.filesystem, which gives ext4.")


def check(pool: Pool, current: Json | None) -> None:
    """Refuses an OS that lacks what the pool needs, before the pool is made or moved to it.

    Nodes that exist speak for themselves: someone may have added programs.
    """
    os_sku = not_none(pool.aks)["fields"].get("osSKU")
    if not os_sku or (current and str(current["properties"].get("osSKU")).lower() == os_sku.lower()):
        return
    if os_sku.lower().startswith(WITHOUT_PYTHON):
        _refuse_the_agents_work(pool, os_sku)
    if os_sku.lower().startswith(AZURE_LINUX) and (desired := cache.wanted(pool.cache)):
        _refuse_missing_programs(pool, os_sku, desired)
