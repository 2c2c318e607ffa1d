"""The node's cache: mounted, on the right disks, writable and not full. No I/O."""

from __future__ import annotations

from collections.abc import Iterator

from ..._base.text import listed
from ..._base.types import Json
from ..._description import cache
from ..._verify.model import Check, Evidence, Gap, verdict

RUN_SITE = "Run the site playbook."
NEARLY_FULL, FULL = 0.9, 0.99
LEAST_INODES = 1000


def _space(evidence: Evidence, space: Json) -> Check:
    used = 1 - space["free"] / space["total"]
    status = (
        "fail" if used >= FULL or space["free_inodes"] < LEAST_INODES else "warn" if used >= NEARLY_FULL else "pass"
    )
    message = (
        f"the cache is {used:.0%} full, with {space['free'] / 2**30:.1f} GiB and {space['free_inodes']} inodes free"
    )
    return evidence.check("cache.space", status, message, "Delete files from it: nothing does that by itself.")


def _throughput(evidence: Evidence, measured: Json) -> Check:
    if measured["error"]:
        return evidence.check(
            "cache.throughput",
            "unknown",
            f"the throughput was not measured: {measured['error']}",
            "Free some space, and look at dmesg.",
        )
    message = (
        f"direct I/O writes {measured['write']} MB/s and reads {measured['read']} MB/s, over {measured['mib']} MiB"
    )
    return evidence.check("cache.throughput", "pass", message)


def _disks(evidence: Evidence, state: Json) -> Check:
    if state["error"]:
        remedy = "Correct the pool's cache, or the node's disks."
        return evidence.check(
            "cache.disks",
            "fail",
            f"what is mounted at {state['path']} is not the described cache: {state['error']}",
            remedy,
        )
    expected = (evidence.pool.cache or {}).get("disks") or 0
    message = f"the cache is {state['filesystem']} on {listed(state['disks'], 8)}" + (
        f", and {expected} disks are expected" if expected else ""
    )
    status = "fail" if len(state["disks"]) < expected else "warn" if state["unused"] else "pass"
    unused = f"; it does not use {listed(state['unused'])}" if state["unused"] else ""
    return evidence.check(
        "cache.disks",
        status,
        message + unused,
        "Build it anew: run site with the cache's state at absent, and then at present.",
    )


def of_node(evidence: Evidence) -> Iterator[Check]:
    if isinstance(evidence.host, Gap):
        if cache.wanted(evidence.pool.cache):
            yield evidence.check(
                "cache.mounted",
                evidence.host.status,
                "the cache was not read, since the node was not",
                evidence.host.remedy,
            )
        return
    state = evidence.host.get("cache")
    if not state:
        return
    if not state["mounted"]:
        cause = f": {state['error']}" if state["error"] else ""
        yield evidence.check(
            "cache.mounted",
            "fail",
            f"no cache is mounted at {state['path']}{cause}",
            "Look at the node's disks." if cause else RUN_SITE,
        )
        return
    missing = state.get("missing_folders")
    folders = f", and has no folder for {listed(missing)}" if missing else ""
    yield evidence.check("cache.mounted", verdict(not missing), f"{state['path']} is mounted{folders}", RUN_SITE)
    yield _disks(evidence, state)
    if state["error"]:
        return
    if state["space"]:
        yield _space(evidence, state["space"])
    message = (
        f"a write to the cache fails: {state['write_error']}" if state["write_error"] else "a write reaches the disks"
    )
    yield evidence.check(
        "cache.writable",
        verdict(not state["write_error"]),
        message,
        "Look at dmesg. A failed disk takes the whole cache with it.",
    )
    if state["throughput"]:
        yield _throughput(evidence, state["throughput"])
