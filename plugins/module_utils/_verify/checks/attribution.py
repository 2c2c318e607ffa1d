"""From the followed chains to one finding for each cause, and one row for each device. No I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ..._base.text import listed
from ..._base.types import Json
from ..model import BAD, Check, DeviceRow, Evidence, Findings, Gap
from . import chain
from .chain import EXPORTER, KUBELET, PROMETHEUS, Break, Device, Followed

CLAIMS = {
    KUBELET: "every GPU process is in a pod that the kubelet gave the device to",
    EXPORTER: "the exporter names the pods that hold the devices",
    PROMETHEUS: "Prometheus names the pods that hold the devices",
}


def _links(evidence: Evidence, device: Device, holders: frozenset[str], broken: Break) -> Json:
    pods = chain.pods_by_uid(evidence)
    running = device.processes and sorted(
        {
            pods.get(process["pod_uid"]) or f"{chain.process_name(process)} ({process['pid']})"
            for process in device.processes
        }
    )

    def named(source: object) -> list[str] | None:
        series = getattr(source, "devices", {}).get(device.key)
        return sorted(series.pods) if series else None

    kubelet = None if evidence.gpus is None else sorted(holders)
    return {
        "broken": broken.link,
        "processes": running,
        "kubelet": kubelet,
        "exporter": named(evidence.scrape),
        "prometheus": named(evidence.stored),
    }


def _row(evidence: Evidence, device: Device, result: Followed) -> DeviceRow:
    series = (evidence.exported or {}).get(device.key)
    return DeviceRow(
        pool=evidence.pool.name,
        node=evidence.name,
        uuid=device.uuid,
        parent=device.key[0] if device.profile else None,
        profile=device.profile,
        pods=sorted(result.holders),
        attribution=result.broken.attribution if result.broken else result.attribution,
        gpu=device.gpu,
        load=series.load if series else None,
        chain=_links(evidence, device, result.holders, result.broken) if result.broken else None,
    )


def _likewise(results: list[Followed], named: frozenset[str]) -> list[str]:
    """Each pod is named once, with its devices."""
    labels: dict[frozenset[str], list[str]] = defaultdict(list)
    for result in results:
        labels[result.holders] += [result.device.label] if result.device else []
    pods = {holders: "" if holders in (named, frozenset()) else listed(sorted(holders)) for holders in labels}
    return [
        text for holders, own in labels.items() if (text := " of ".join(filter(None, (listed(own, 7), pods[holders]))))
    ]


def _finding(evidence: Evidence, group: list[tuple[Followed, Break]]) -> Check:
    """A held device leads, since it names a pod."""
    (first, broken), *others = sorted(group, key=lambda pair: not pair[0].holders)
    likewise = _likewise([result for result, other in others if other.message != broken.message], first.holders)
    message = broken.message + (f". Likewise {listed(likewise, 8)}" if likewise else "")
    device, *also = (
        (result.device.uuid or result.device.key[0]) if result.device else None
        for result in (first, *(result for result, __ in others))
    )
    whole_node = bool(others) and not likewise
    status = "unknown" if broken.behind or all(other.attribution == "unknown" for __, other in group) else "fail"
    check = evidence.check(broken.link, status, message, broken.remedy, None if whole_node else device, broken.behind)
    return check if whole_node else replace(check, also=list(filter(None, also)))


def _unbroken_links(evidence: Evidence, results: list[Followed], findings: list[Check]) -> Iterator[Check]:
    held = sum(bool(result.holders) and result.attribution != "unknown" for result in results)
    unread = {
        KUBELET: evidence.host if evidence.gpus is None else None,
        EXPORTER: evidence.scrape,
        PROMETHEUS: evidence.stored,
    }
    cause = None
    for link, claim in CLAIMS.items():
        source, own = unread[link], next((check for check in findings if check.id == link), None)
        if own:
            cause = cause or own.behind or link
        elif isinstance(source, Gap) and source.status == "skipped":
            yield evidence.check(link, "skipped", source.reason)
        elif link == KUBELET and evidence.lacks_tool:
            yield evidence.check(link, "skipped", "the node has no amd-smi to list the GPUs' processes")
        elif link == KUBELET and evidence.gpus is None:
            yield evidence.check(link, "unknown", f"{evidence.tool} was not read", behind=evidence.tool_check)
        elif cause:
            yield evidence.check(link, "unknown", "the chain breaks before this link", behind=cause)
        elif held:
            yield evidence.check(link, "pass", f"{claim} ({held} held)")
        else:
            yield evidence.check(link, "skipped", "no pod held a device here for long enough to follow it")


def of_node(evidence: Evidence) -> Findings:
    results = chain.follow(evidence)
    if evidence.exported is None and isinstance(evidence.scrape, Gap) and evidence.scrape.status == "skipped":
        # Nothing past the kubelet is in this run's reach.
        results = [
            replace(result, broken=None, attribution="unknown")
            if result.broken and result.broken.link == EXPORTER
            else result
            for result in results
        ]
    suspicions = {result.suspicion for result in results if result.suspicion}
    # A break that an earlier reading did not have comes from a pod that started or ended in between.
    passing = set() if evidence.lasting is None else suspicions - set(evidence.lasting)
    results = [
        replace(result, broken=None, attribution="unknown") if result.suspicion in passing else result
        for result in results
    ]
    thorough = not any(result.broken and result.broken.firm for result in results) and not (
        isinstance(evidence.host, Gap) and evidence.host.status in BAD
    )
    groups = defaultdict(list)
    for result in results:
        if result.broken:
            groups[result.broken.link, result.broken.remedy, result.broken.behind].append((result, result.broken))
    findings = [_finding(evidence, group) for group in groups.values()]
    checks = [*findings, *_unbroken_links(evidence, results, findings)]
    if passing:
        checks.append(
            evidence.check(
                "attribution.churn", "skipped", f"pods started or ended on {len(passing)} devices while they were read"
            )
        )
    if claiming := chain.claiming_pods(evidence):
        checks.append(
            evidence.check(
                "attribution.dra",
                "skipped",
                f"DRA is not checked, so these pods were not followed: {listed(sorted(claiming))}",
            )
        )
    return Findings(
        checks, [_row(evidence, result.device, result) for result in results if result.device], suspicions, thorough
    )
