"""A node's support bundle, for the vendor's case. Taking one only reads the cluster."""

from __future__ import annotations

import json
from typing import TypedDict

from ..._base import clock, reports
from ..._base.threads import with_progress
from ..._base.types import Json
from ..._clients.kube.client import Client
from ..._description.description import Fleet
from ..._model.kube.objects import name_of
from .support import archive, compose, health_report, summary
from .support.document import Document
from .support.sources import BUG_REPORT, Collector, Sources

# Each may hold a bug report in memory.
AT_ONCE = 8
# AWX keeps a run's outputs in its database, and gives them to each later job of a workflow.
LONGEST_TICKET = 16_000
CUT = "\n\nThe rest is in the bundle's summary.txt.\n"


class Bundle(TypedDict):
    path: str
    # The text of summary.txt, for where the file does not outlast the run.
    ticket: str
    # Each as `WHAT: WHY`. The summary has them too.
    gaps: list[str]
    # The messages of the checks that fail.
    failures: list[str]


def _files(sources: Sources, document: Document) -> dict[str, bytes]:
    report = health_report.of_node(document, sources.evidence)
    texts = {
        "summary.txt": summary.render(document, report.instructions if report else []),
        "bundle.json": reports.dump(document),
    }
    if sources.logs and sources.logs["kernel"]:
        texts["kernel.log"] = summary.kernel_log(sources.logs["kernel"])
    if sources.logs and sources.logs["fabric_manager"]:
        texts["fabric-manager.log"] = "".join(f"{line}\n" for line in sources.logs["fabric_manager"])
    if sources.metrics:
        texts["metrics.json"] = reports.dump({"format": 1, "series": sources.metrics})
    if report:
        texts[health_report.FILE] = json.dumps(report.body, indent=2) + "\n"
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    if sources.bug_report:
        files[BUG_REPORT] = sources.bug_report
    return files


def _ticket(text: str) -> str:
    if len(text) <= LONGEST_TICKET:
        return text
    return text[: LONGEST_TICKET - len(CUT)].rpartition("\n")[0] + CUT


def _take(collector: Collector, fleet: Fleet, node: Json) -> Bundle:
    now = round(clock.now())
    sources = collector.read(node, now)
    document = compose.document(sources, fleet.name or collector.record.get("name"), now)
    files = _files(sources, document)
    return {
        "path": archive.save(fleet.report_dir, name_of(node), now, files),
        "ticket": _ticket(files["summary.txt"].decode()),
        "gaps": document["gaps"],
        "failures": [check["message"] for check in document["findings"] if check["status"] == "fail"],
    }


def take(client: Client, fleet: Fleet, nodes: list[Json]) -> dict[str, Bundle]:
    """Writes each node's bundle into the report folder. What cannot be read is a gap, and no error."""
    if not nodes:
        return {}
    collector = Collector(client, fleet, nodes)
    bundles = with_progress("the support bundles", lambda node: _take(collector, fleet, node), nodes, AT_ONCE)
    return dict(zip(map(name_of, nodes), bundles, strict=True))
