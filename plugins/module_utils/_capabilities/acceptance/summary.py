"""What `accept` does after the nodes' turns: it names those that need a second one, and writes the report."""

from __future__ import annotations

from collections import Counter
from datetime import UTC, datetime
from typing import TypedDict, get_args

from ..._base import reports
from ..._base.types import Params
from ..._clients.kube import gpu_history
from ..._clients.kube.client import NODES, Client
from ..._description.description import Fleet
from ..._model.acceptance.document import NodeOutcome
from ..._model.kube.objects import name_of
from ..._model.names import POOL
from ..._model.status import Status
from . import gate, report, review, terminal
from .review import Reviewed


class Suspects(TypedDict):
    suspects: list[str]


class Summary(TypedDict):
    status: Status
    counts: dict[NodeOutcome, int]
    report: str


class Reported(TypedDict):
    summary: Summary
    table: str
    verdict: str
    acceptable: bool


def _reviews(client: Client, fleet: Fleet, params: Params) -> list[Reviewed]:
    history, today = gpu_history.read(client), datetime.now(UTC).date()
    return review.of_run(params["examinations"], history, params["run"]["id"], fleet.verification.waivers, today)


def suspects(client: Client, fleet: Fleet, params: Params) -> Suspects:
    return {"suspects": [found.examination["node"] for found in _reviews(client, fleet, params) if found.is_suspect]}


def write(client: Client, fleet: Fleet, params: Params) -> Reported:
    nodes = {name_of(node): node for node in client.each(NODES, POOL)}
    document = report.build(fleet.name, datetime.now(UTC), _reviews(client, fleet, params), params["turns"], nodes)
    path = reports.save(fleet.report_dir, "accept.json", reports.dump(document))
    gate.publish(client, fleet)
    counts = Counter(entry["outcome"] for entry in document["nodes"])
    return {
        "summary": {
            "status": document["status"],
            "counts": {outcome: counts[outcome] for outcome in get_args(NodeOutcome)},
            "report": path,
        },
        "table": terminal.table(document),
        "verdict": f"{terminal.verdict(document)} Report: {path}",
        "acceptable": document["status"] not in fleet.verification.fail_on,
    }
