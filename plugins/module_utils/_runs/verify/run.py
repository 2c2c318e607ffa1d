"""One verification: gather the evidence or load it, judge it, and write the reports."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime
from typing import TypedDict

from ..._base import reports
from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.types import Params
from ..._clients.kube.client import Client
from ..._description.description import Fleet
from ..._model.scope import Scope
from ..._model.status import Status, worst
from ..._model.work import is_held
from ..._verify import saved
from ..._verify.baseline import changes, reader
from ..._verify.checks import verdict
from ..._verify.model import Case
from ..._verify.report import gpu_list, junit, report, terminal
from ..._verify.report.document import Report, Summary
from ..._verify.team import view
from .. import capabilities
from .document import build_report
from .gather import gather, in_scope


class Result(TypedDict):
    """What the module verify returns."""

    summary: Summary
    table: str
    verdict: str
    acceptable: bool
    warnings: list[str]


def _within(saved_scope: Scope, asked: Scope, path: str) -> Scope:
    """The scope of a run on saved evidence, which has no more than its own run saw."""
    if asked.namespaces and not saved_scope.has_namespaces_of(asked):
        raise FleetError(
            f"gpufleet_only_namespaces: the evidence {path} was saved for other namespaces than"
            f" {listed(asked.namespaces)}. Use evidence that was saved with no such limit."
        )
    return Scope(
        asked.pools or saved_scope.pools, asked.nodes or saved_scope.nodes, asked.namespaces or saved_scope.namespaces
    )


def _reopen(fleet: Fleet, path: str) -> Case:
    """The saved case, narrowed to the run's scope."""
    case = saved.load(path)
    pool_of = {check.node: check.pool for check in case.observed if check.node}
    pool_of.update({evidence.name: evidence.pool.name for evidence in case.nodes})
    names = in_scope(fleet, pool_of)
    nodes = [evidence for evidence in case.nodes if evidence.name in names]
    observed = [check for check in case.observed if not check.node or check.node in names]
    other_nodes = sorted({*case.other_nodes, *pool_of} - names)
    scope = _within(case.scope, fleet.scope, path)
    history = case.history and [past for past in case.history if past["node"] in names]
    return replace(case, nodes=nodes, observed=observed, scope=scope, other_nodes=other_nodes, history=history)


def _judge(case: Case, fleet: Fleet) -> Report:
    settings = fleet.verification
    now = datetime.now(UTC)
    taken = datetime.fromtimestamp(max(evidence.time for evidence in case.nodes), UTC) if case.nodes else now
    findings = verdict.of_fleet(case, capabilities.CHECKS, settings.own_checks, settings.waivers, now.date())
    return build_report(case, taken, findings)


def _without_held(case: Case, document: Report) -> tuple[Status, list[str]]:
    """The status of all but the nodes on hold, and a warning where that hides a worse one."""
    held = {evidence.name for evidence in case.nodes if is_held(evidence.node)}
    status = worst("pass" if check["node"] in held else check["status"] for check in document["checks"])
    if status == document["status"]:
        return status, []
    warning = (
        f"The findings on {listed(sorted(held))} do not fail this run, because of the annotation gpufleet/hold. "
        "See the report."
    )
    return status, [warning]


def _idle_namespaces(document: Report) -> list[str]:
    checks = (check for check in document["checks"] if check["id"] == "attribution.namespace")
    return [f"{check['message']}. {check['remedy']}" for check in checks if check["remedy"]]


def verify(params: Params, fleet: Fleet, check_mode: bool) -> Result:
    settings = fleet.verification
    # First, since a wrong file should cost no wait, and this run may overwrite it.
    baseline = reader.read(fleet)
    path_of_evidence = settings.from_evidence
    case = _reopen(fleet, path_of_evidence) if path_of_evidence else gather(Client(params), fleet, check_mode)
    if case.scope.namespaces:
        case = view.of_team(case, case.scope.namespaces)
    document = _judge(case, fleet)
    if baseline:
        document["changes"] = changes.since(baseline, document)

    path = reports.save_pieces(fleet.report_dir, "verify.json", reports.pieces(document))
    reports.save(fleet.report_dir, "verify.junit.xml", junit.render(document))
    reports.save(fleet.report_dir, "gpus.csv", gpu_list.render(document))
    if settings.save_evidence:
        reports.save(fleet.report_dir, "evidence.json", saved.dump(case))

    status, warnings = _without_held(case, document) if params.get("excuse_held") else (document["status"], [])
    if case.scope.namespaces:
        warnings += _idle_namespaces(document)
    return {
        "summary": report.summary(document, path),
        "table": terminal.table(document),
        "verdict": f"{terminal.verdict(document)} Report: {path}",
        "acceptable": status not in settings.fail_on,
        "warnings": warnings,
    }
