"""Azure's guest health report for a node, which only the user sends. No I/O."""

from __future__ import annotations

import re
import shlex
import uuid
from dataclasses import dataclass

from ...._base.reports import printable
from ...._base.text import utc_second
from ...._base.types import Json
from ...._model.records import maintenance_record
from ...._model.records.gpu_history import Event
from ...._verify.checks import xid_checks
from ...._verify.model import Evidence
from .document import Card, Document

FILE = "azure-health-report.json"
PROVIDER_ID = re.compile(r"azure://(?P<resource>/subscriptions/(?P<subscription>[\w-]+)/.+)")
URL = (
    "https://management.azure.com/subscriptions/{subscription}/providers/Microsoft.Impact/workloadImpacts/{name}"
    "?api-version=2023-02-01-preview"
)
# By a pattern of faults. The first that fits is taken, so the more telling come first.
CATEGORIES = {
    "gpu.remapping": "HpcRowRemapFailure",
    "XID 79": "XID79FallenOffBus",
    "XID 48": "XID48DoubleBitECC",
    "XID 95": "XID95UncontainedECCError",
    "hang": "UnhealthyGPUNvidiasmi",
    "gpu.count|gpu.responds": "HpcMissingGpu",
    r"gpu.nvlink|driver.fabric|XID 74|SXid \d+": "NvLink",
    r"gpu.xid|XID \d+": "GpuXIDError",
    "gpu.thermal": "HpcDcgmiThermalReport",
    "dcgm": "HpcGpuDcgmDiagFailure",
    "node.rdma": "IBPortDown",
    ".+": "HpcGenericFailure",
}
NO_FAULT = "ManualInvestigation"
LONGEST_DESCRIPTION = 1000


@dataclass(frozen=True)
class HealthReport:
    category: str
    url: str
    body: Json

    @property
    def instructions(self) -> list[str]:
        lines = [
            f"{FILE} is a guest health report in the category {self.category}. It has not been sent.",
            "It asks Azure to take the host out of service, and needs a subscription that is enrolled in the preview.",
            "Read it, move the node's jobs, and send it from the bundle's folder:",
            shlex.join(["az", "rest", "--method", "put", "--url", self.url, "--body", f"@{FILE}"]),
        ]
        if "PhysicalHostName" not in self.body["properties"]["additionalProperties"]:
            lines.insert(1, "Add PhysicalHostName first. It is in /var/lib/hyperv/.kvp_pool_3 on the node.")
        return lines


def _of_incident(document: Document, events: list[Event]) -> list[Event]:
    """The events since the node was quarantined. A reboot has taken their faults out of the log."""
    quarantine = document["quarantine"]
    return [event for event in events if quarantine and event["time"] >= quarantine["since"]]


def _faults(document: Document, evidence: Evidence) -> set[str]:
    faults = {str(check["id"]) for check in document["findings"] if check["status"] == "fail"}
    faults.update(code for demand in xid_checks.demands(evidence) for code in demand.codes)
    events = [*document["history"], *(event for card in document["gpus"] for event in card["history"])]
    faults.update(fault for event in _of_incident(document, events) for fault in event.get("faults", []))
    if rejection := maintenance_record.rejection_of(evidence.node):
        faults.update(["accept", *rejection["tests"]])
    if evidence.tool_timed_out:
        faults.add("hang")
    return faults


def category_of(faults: set[str]) -> str:
    fitting = (name for pattern, name in CATEGORIES.items() if any(re.fullmatch(pattern, fault) for fault in faults))
    return f"Resource.Hpc.Unhealthy.{next(fitting, NO_FAULT)}"


def _failed_card(document: Document) -> Card | None:
    """None where several have failed, since the report has room for one."""

    def has_failed(card: Card) -> bool:
        events = _of_incident(document, card["history"])
        return card["status"] == "fail" or any(event.get("faults") for event in events)

    failed = list(filter(has_failed, document["gpus"]))
    return failed[0] if len(failed) == 1 else None


def _details(document: Document) -> dict[str, str]:
    details = {"PhysicalHostName": document["machine"]["physical_host"]}
    if card := _failed_card(document):
        details |= {"SerialNumber": card["serial"], "ModelNumber": card["model"], "Location": card["pci_bus_id"]}
    return {name: value for name, value in details.items() if value}


def _start(document: Document, faults: set[str]) -> int:
    times = [fault["first"]["time"] for fault in document["xids"] if f"{fault['kind']} {fault['code']}" in faults]
    if document["quarantine"]:
        times.append(document["quarantine"]["since"])
    return min([*times, document["time"]])


def _description(document: Document) -> str:
    reason = document["quarantine"]["reason"] if document["quarantine"] else None
    failures = [check["message"] for check in document["findings"] if check["status"] == "fail"]
    words = "; ".join(filter(None, (reason, *failures, document["rejection"]))) or "no check fails"
    return printable(f"{document['machine']['node']}: {words}", LONGEST_DESCRIPTION)


def of_node(document: Document, evidence: Evidence) -> HealthReport | None:
    """None for a node that is not in Azure."""
    machine = PROVIDER_ID.fullmatch(document["machine"]["provider_id"] or "")
    if not machine:
        return None
    faults = _faults(document, evidence)
    category = category_of(faults)
    properties = {
        "startDateTime": utc_second(_start(document, faults)),
        "reportedTimeUtc": utc_second(document["time"]),
        "impactCategory": category,
        "impactDescription": _description(document),
        "impactedResourceId": machine["resource"],
        "additionalProperties": _details(document),
    }
    url = URL.format(subscription=machine["subscription"], name=uuid.uuid4())
    return HealthReport(category, url, {"properties": properties})
