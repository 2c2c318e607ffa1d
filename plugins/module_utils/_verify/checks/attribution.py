"""From the followed chains to one finding for each cause, and one row for each device. No I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ..._base.text import listed
from ..._model.checks.check import Check
from ..._model.checks.registry import CheckId
from ..._model.kube.objects import allocatable_gpus, full_name, holds_gpu
from ..._model.metrics.scrape import Scrape
from ..._model.status import BAD, Status
from ..model import BrokenChain, DeviceRow, Evidence, Findings, Gap, Stored, is_skipped
from . import dra_checks, grants
from .chain.from_claims import FromClaims
from .chain.from_node import FromNode
from .chain.from_specs import FromSpecs
from .chain.links import (
    EXPORTER,
    EXPORTER_UNREAD,
    KUBELET,
    PROMETHEUS,
    UNKNOWN_ALLOCATOR,
    Break,
    Device,
    Followed,
    process_name,
)

# What a pass of each link says, in the chain's order.
CLAIMS: dict[CheckId, str] = {
    KUBELET: "every GPU process is in a pod that the kubelet gave the device to",
    EXPORTER: "the exporter names the pods that hold the devices",
    PROMETHEUS: "Prometheus names the pods that hold the devices",
}

NO_UUID = "the slices give no UUID for a claimed device, as under dynamic MIG or passthrough"

# Chains that break at one link, with one remedy.
Group = list[tuple[Followed, Break]]


def _running_on(evidence: Evidence, device: Device) -> list[str] | None:
    """The pods whose processes use the device, and the processes that are in no pod."""
    if device.processes is None:
        return None
    pods = grants.pods_by_uid(evidence)
    names = {
        pods.get(process["pod_uid"]) or f"{process_name(process)} ({process['pid']})" for process in device.processes
    }
    return sorted(names)


def _named_by(source: Scrape | Stored | Gap, device: Device) -> list[str] | None:
    if isinstance(source, Gap) or device.key not in source.devices:
        return None
    return sorted(source.devices[device.key].pods)


def _broken_chain(evidence: Evidence, device: Device, result: Followed) -> BrokenChain | None:
    if not result.broken:
        return None
    return {
        "broken": result.broken.link,
        "processes": _running_on(evidence, device),
        "kubelet": None if evidence.gpus is None else sorted(result.holders),
        "exporter": _named_by(evidence.scrape, device),
        "prometheus": _named_by(evidence.stored, device),
    }


def _row(evidence: Evidence, device: Device, result: Followed) -> DeviceRow:
    series = (evidence.exported or {}).get(device.key)
    return DeviceRow(
        pool=evidence.pool.name,
        node=evidence.name,
        uuid=device.uuid,
        parent=device.card if device.profile else None,
        profile=device.profile,
        pods=sorted(filter(evidence.reports_on, result.holders)),
        attribution=result.broken.attribution if result.broken else result.attribution,
        gpu=device.gpu,
        load=series.load if series else None,
        chain=_broken_chain(evidence, device, result),
    )


def _likewise(results: list[Followed], named: frozenset[str]) -> Iterator[str]:
    """The other devices of a finding, by their pods. The message has `named` already."""
    labels: dict[frozenset[str], list[str]] = {}
    for result in results:
        own = labels.setdefault(result.holders, [])
        if result.device:
            own.append(result.device.label)
    for holders, own in labels.items():
        pods = "" if holders == named else listed(sorted(holders))
        if text := " of ".join(filter(None, (listed(own, 7), pods))):
            yield text


def _uuid_of(result: Followed) -> str | None:
    if not result.device:
        return None
    return result.device.uuid or result.device.card


def _finding(evidence: Evidence, group: Group) -> Check:
    # A held device leads, since it names a pod.
    (first, broken), *others = sorted(group, key=lambda pair: not pair[0].holders)
    is_unknown = broken.behind or all(other.attribution == "unknown" for __, other in group)
    status: Status = "unknown" if is_unknown else "fail"
    check = evidence.check(broken.link, status, broken.message, broken.remedy, behind=broken.behind)
    if not others:
        return replace(check, device=_uuid_of(first))
    differing = [result for result, other in others if other.message != broken.message]
    likewise = list(_likewise(differing, first.holders))
    # The same words for every device make it a finding of the whole node.
    if not likewise:
        return check
    message = f"{broken.message}. Likewise {listed(likewise, 8)}"
    also = [uuid for result, __ in others if (uuid := _uuid_of(result))]
    return replace(check, message=message, device=_uuid_of(first), also=also)


def _findings(evidence: Evidence, results: list[Followed]) -> list[Check]:
    groups = defaultdict(list)
    for result in results:
        if broken := result.broken:
            groups[broken.link, broken.remedy, broken.behind].append((result, broken))
    return [_finding(evidence, group) for group in groups.values()]


def _unread_link(evidence: Evidence, link: CheckId) -> Check | None:
    source = {KUBELET: evidence.host, EXPORTER: evidence.scrape, PROMETHEUS: evidence.stored}[link]
    if isinstance(source, Gap) and source.status == "skipped":
        return evidence.check(link, "skipped", source.reason)
    if link == KUBELET and evidence.lacks_tool:
        return evidence.check(link, "skipped", "the node has no amd-smi to list the GPUs' processes")
    if link == KUBELET and evidence.gpus is None:
        return evidence.check(link, "unknown", f"{evidence.tool} was not read", behind=evidence.tool_check)
    return None


def _unbroken_links(evidence: Evidence, results: list[Followed], findings: list[Check]) -> Iterator[Check]:
    followed = [result for result in results if result.holders and result.attribution != "unknown"]
    cause = None
    for link, claim in CLAIMS.items():
        held = sum(link == KUBELET or result.is_exported for result in followed)
        if finding := next((check for check in findings if check.id == link), None):
            cause = cause or finding.behind or link
        elif unread := _unread_link(evidence, link):
            yield unread
        elif cause:
            yield evidence.check(
                link, "unknown", "not checked, since an earlier attribution check did not pass", behind=cause
            )
        elif held:
            yield evidence.check(link, "pass", f"{claim} ({held} held)")
        else:
            pod = "pod" if evidence.only_namespaces is None else f"pod of {listed(evidence.only_namespaces)}"
            yield evidence.check(link, "skipped", f"no {pod} held a device here for long enough to be checked")


def _not_followed(evidence: Evidence, transient: set[str]) -> Iterator[Check]:
    if transient:
        message = f"pods started or ended on {len(transient)} devices while they were read"
        yield evidence.check("attribution.churn", "skipped", message)
    unfollowed = {grant.pod for grant in grants.of_dra(evidence) if not grant.device}
    if pods := listed(sorted(filter(evidence.reports_on, unfollowed))):
        gap = Gap("skipped", NO_UUID) if evidence.dra_state else dra_checks.unread(evidence)
        yield evidence.gap(
            "attribution.dra", replace(gap, reason=f"{gap.reason}, so these pods were not checked: {pods}")
        )


def _is_used_unseen(evidence: Evidence, result: Followed) -> bool:
    """Whether a device that seems idle is in use, by processes that were not listed."""
    if evidence.gpus is not None or result.attribution != "idle" or not result.device:
        return False
    series = (evidence.exported or {}).get(result.device.key)
    return series is not None and series.is_in_use


def _unnamed_use(evidence: Evidence, results: list[Followed]) -> Iterator[Check]:
    """No finding, since the load of a job that has just ended looks the same."""
    if not results:
        return
    labels = listed([result.device.label for result in results if result.device])
    message = (
        f"the exporter shows {labels} in use, and names no pod there. "
        "The processes were not read, so this may be a job that has just ended, or a process that was given no GPU"
    )
    first, *others = dict.fromkeys(filter(None, map(_uuid_of, results)))
    yield replace(evidence.check("attribution.unnamed", "skipped", message, device=first), also=others)


def _of_allocators(evidence: Evidence) -> Iterator[Check]:
    pods_by_source = defaultdict(set)
    for grant in grants.of_node(evidence):
        if not grant.is_exported and evidence.reports_on(grant.pod):
            pods_by_source[grant.source].add(grant.pod)
    for source, pods in sorted(pods_by_source.items()):
        given = f"{source} has given GPUs to {listed(sorted(pods))}"
        if source == grants.UNKNOWN:
            message = f"{given}, under names that {evidence.tool} does not have"
            yield evidence.check("attribution.allocator", "unknown", message, UNKNOWN_ALLOCATOR)
        else:
            message = f"{given}, and the exporter cannot name its pods, since it asks only the kubelet"
            yield evidence.check("attribution.allocator", "skipped", message)


def _excused(result: Followed) -> Followed:
    return replace(result, broken=None, attribution="unknown")


def _in_doubt(result: Followed) -> Followed:
    return replace(result, attribution="unknown")


def _breaks_at(result: Followed, link: CheckId) -> bool:
    return result.broken is not None and result.broken.link == link


def _is_thorough(evidence: Evidence, results: list[Followed]) -> bool:
    if isinstance(evidence.host, Gap) and evidence.host.status in BAD:
        return False
    return not any(result.broken and result.broken.persistent for result in results)


def _follow(evidence: Evidence) -> list[Followed]:
    if evidence.answer and evidence.gpus is not None:
        return list(FromNode(evidence, evidence.gpus, evidence.answer["kubelet"]).follow())
    if evidence.exported is None:
        return [Followed(None, broken=EXPORTER_UNREAD)]
    state = evidence.dra_state
    if state and state["devices"] and not allocatable_gpus(evidence.node):
        return list(FromClaims(evidence, state).follow())
    return list(FromSpecs(evidence, evidence.exported).follow())


def suspicions(evidence: Evidence) -> dict[tuple[str | None, frozenset[str]], set[str]]:
    """The suspicions of this reading, by their device's label and its pods."""
    found = defaultdict(set)
    for result in _follow(evidence):
        if result.suspicion:
            found[result.device.label if result.device else None, result.holders].add(result.suspicion)
    return found


def _pods_in(evidence: Evidence, result: Followed) -> set[str]:
    """The pods that any link of the chain names. A break of the whole node has all its GPU pods."""
    if not (device := result.device):
        return set(result.holders) or {full_name(pod) for pod in evidence.pods if holds_gpu(pod)}
    links = _running_on(evidence, device), _named_by(evidence.scrape, device), _named_by(evidence.stored, device)
    return set(result.holders).union(*filter(None, links))


def of_node(evidence: Evidence) -> Findings:
    results = _follow(evidence)
    if evidence.only_namespaces is not None:
        results = [result for result in results if any(map(evidence.reports_on, _pods_in(evidence, result)))]
    if evidence.exported is None and is_skipped(evidence.scrape):
        # This run may read nothing past the kubelet.
        results = [_excused(result) if _breaks_at(result, EXPORTER) else result for result in results]
    suspected = {result.suspicion for result in results if result.suspicion}
    # A break that an earlier reading did not have comes from a pod that started or ended in between.
    transient = evidence.transient(suspected)
    results = [_excused(result) if result.suspicion in transient else result for result in results]
    unnamed = [result for result in results if _is_used_unseen(evidence, result)]
    if unnamed:
        results = [_in_doubt(result) if _is_used_unseen(evidence, result) else result for result in results]

    findings = _findings(evidence, results)
    checks = [*findings, *_unbroken_links(evidence, results, findings), *_not_followed(evidence, transient)]
    checks += _unnamed_use(evidence, unnamed)
    checks += _of_allocators(evidence)
    rows = [_row(evidence, result.device, result) for result in results if result.device]
    return Findings(checks, rows, suspected, _is_thorough(evidence, results))
