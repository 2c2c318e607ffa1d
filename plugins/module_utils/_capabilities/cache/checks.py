"""The node's cache: mounted, on the right disks, writable and not full. No I/O."""

from __future__ import annotations

from collections.abc import Iterator

from ..._base.text import listed
from ..._description import cache
from ..._model.checks.check import Check
from ..._model.node.evidence import CacheState, Space, Throughput
from ..._model.status import Status
from ..._verify.checks.remedies import RUN_SITE
from ..._verify.model import Evidence, Gap

NEARLY_FULL = 0.9
FULL = 0.99
LEAST_INODES = 1000


def _mounted(evidence: Evidence, state: CacheState) -> Check:
    path = state["path"]
    if not state["mounted"] and state["error"]:
        message = f"no cache is mounted at {path}: {state['error']}"
        return evidence.check("cache.mounted", "fail", message, "Look at the node's disks.")
    if not state["mounted"]:
        return evidence.check("cache.mounted", "fail", f"no cache is mounted at {path}", RUN_SITE)
    if missing := state.get("missing_folders"):
        message = f"{path} is mounted, and has no folder for {listed(missing)}"
        return evidence.check("cache.mounted", "fail", message, RUN_SITE)
    return evidence.check("cache.mounted", "pass", f"{path} is mounted")


def _disks(evidence: Evidence, state: CacheState) -> Check:
    if state["error"]:
        message = f"what is mounted at {state['path']} is not the described cache: {state['error']}"
        return evidence.check("cache.disks", "fail", message, "Correct the pool's cache, or the node's disks.")
    expected = evidence.pool.cache.get("disks") if evidence.pool.cache else None
    status: Status = "pass"
    message = f"the cache is {state['filesystem']} on {listed(state['disks'], 8)}"
    if expected:
        message += f", and {expected} disks are expected"
    if state["unused"]:
        status = "warn"
        message += f"; it does not use {listed(state['unused'])}"
    if expected and len(state["disks"]) < expected:
        status = "fail"
    remedy = (
        "Rebuild the cache, which erases it: run site with the cache's state: absent, and then with state: present."
    )
    return evidence.check("cache.disks", status, message, remedy)


def _space(evidence: Evidence, space: Space) -> Check:
    used = 1 - space["free"] / space["total"]
    status: Status = "pass"
    if used >= FULL or space["free_inodes"] < LEAST_INODES:
        status = "fail"
    elif used >= NEARLY_FULL:
        status = "warn"
    free_gib = space["free"] / 2**30
    message = f"the cache is {used:.0%} full, with {free_gib:.1f} GiB and {space['free_inodes']} inodes free"
    return evidence.check(
        "cache.space", status, message, "Delete files from the cache. It is never cleaned up automatically."
    )


def _writable(evidence: Evidence, error: str | None) -> Check:
    if error:
        remedy = "Look at dmesg. If one disk fails, the whole cache is lost."
        return evidence.check("cache.writable", "fail", f"a write to the cache fails: {error}", remedy)
    return evidence.check("cache.writable", "pass", "a write reaches the disks")


def _throughput(evidence: Evidence, speed: Throughput) -> Check:
    if speed["error"]:
        message = f"the throughput was not measured: {speed['error']}"
        return evidence.check("cache.throughput", "unknown", message, "Free some space, and look at dmesg.")
    message = f"direct I/O writes {speed['write']} MB/s and reads {speed['read']} MB/s, over {speed['mib']} MiB"
    return evidence.check("cache.throughput", "pass", message)


def of_node(evidence: Evidence) -> Iterator[Check]:
    host = evidence.host
    if isinstance(host, Gap):
        if cache.wanted(evidence.pool.cache):
            message = "the cache was not read, since the node could not be read"
            yield evidence.check("cache.mounted", host.status, message, host.remedy)
        return
    state = host.get("cache")
    if not state:
        return
    yield _mounted(evidence, state)
    if not state["mounted"]:
        return
    yield _disks(evidence, state)
    if state["error"]:
        return
    if state["space"]:
        yield _space(evidence, state["space"])
    yield _writable(evidence, state["write_error"])
    if state["throughput"]:
        yield _throughput(evidence, state["throughput"])
