"""The check acceptance.gate: the node is not held back. No I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ..._base.text import listed
from ..._model.acceptance.gate import TAINT, has_gate, has_taint
from ..._model.checks.check import Check
from ..._model.node.gate import Finding, GateState, SelfTest
from ..._model.status import Status
from ..._verify.checks.remedies import RUN_SITE
from ..._verify.model import Evidence, Gap
from .gate import is_held

UNKNOWN_STATE: GateState = {"opened": None, "test": None}


def _check(pool: str, node: str, status: Status, text: str, remedy: str | None, device: str | None = None) -> Check:
    return Check("acceptance.gate", status, text, remedy, pool, node, device)


def _accept(node: str) -> str:
    return f"the accept playbook with gpufleet_only_nodes={node}"


def _by_device(findings: list[Finding]) -> dict[str | None, list[str]]:
    texts = defaultdict(list)
    for finding in findings:
        texts[finding["device"]].append(finding["text"])
    return texts


def of_held(pool: str, node: str, test: SelfTest | None) -> list[Check]:
    """Why a node whose gate is closed is held back."""
    if not test or test["outcome"] == "pending":
        text = "the node is held back, and has not run its self-test yet"
        remedy = (
            "The self-test starts once the node has a driver, "
            "and the node agent and the device plugin's pod are running. Run the site playbook."
        )
        return [_check(pool, node, "unknown", text, remedy)]
    if test["outcome"] == "failed":
        remedy = f"Repair the node and run {_accept(node)}, or waive acceptance.gate and run the site playbook."
        return [
            _check(pool, node, "fail", f"the node is held back: {'; '.join(texts)}", remedy, device)
            for device, texts in _by_device(test["findings"]).items()
        ]
    if test["outcome"] == "untested":
        text = f"the node is held back, since its self-test could not run: {test['findings'][0]['text']}"
        remedy = (
            "Fix the cause, and the node retries its self-test. Or waive acceptance.gate, and run the site playbook."
        )
        return [_check(pool, node, "unknown", text, remedy)]
    return [_check(pool, node, "unknown", "the node is held back while its self-test runs", "Run verify again.")]


def _of_unread(evidence: Evidence, gap: Gap) -> Check:
    text = f"the node is held back, and its self-test result cannot be read: {gap.reason}"
    remedy = gap.remedy or "Fix the cause, or waive acceptance.gate and run the site playbook."
    return evidence.check("acceptance.gate", "unknown", text, remedy)


def _of_open(evidence: Evidence, state: GateState) -> Check:
    test = state["test"]
    if state["opened"] == "waived":
        findings = listed(finding["text"] for finding in test["findings"]) if test else ""
        text = f"the node was admitted by a waiver: {findings or 'it was not tested'}"
        return evidence.check("acceptance.gate", "warn", text, f"Run {_accept(evidence.name)}.")
    if state["opened"] == "accepted":
        return evidence.check("acceptance.gate", "pass", "the node was admitted by the accept playbook")
    if state["opened"] == "passed":
        unjudged = "" if test and test.get("speed_judged") else ", but there were no results to compare its speed with"
        return evidence.check("acceptance.gate", "pass", f"the node has passed its self-test{unjudged}")
    return evidence.check(
        "acceptance.gate", "skipped", "the node was in service before the gate was enabled, and was not tested"
    )


def _of_ungated(evidence: Evidence) -> Check:
    """The check of a node in a gated pool, of which no gate says anything."""
    if not evidence.own_plugin:
        text = f"the collection's device plugin does not run here, and the node has no taint {TAINT}"
        return evidence.check("acceptance.gate", "skipped", text)
    if not any(map(has_gate, evidence.pods)):
        return evidence.check("acceptance.gate", "warn", "the plugin's pod does not have the gate yet", RUN_SITE)
    reason = evidence.host.reason if isinstance(evidence.host, Gap) else "it has no record"
    return evidence.check("acceptance.gate", "skipped", f"no self-test result was found: {reason}")


def of_taint(pool: str, node: str) -> Check:
    return _check(pool, node, "unknown", f"the node is held back by the taint {TAINT}", f"Run {_accept(node)}.")


def of_node(evidence: Evidence) -> Iterator[Check]:
    state = evidence.answer.get("gate", UNKNOWN_STATE) if evidence.answer else UNKNOWN_STATE
    if has_taint(evidence.node):
        yield of_taint(evidence.pool.name, evidence.name)
    if is_held(evidence) and isinstance(evidence.host, Gap):
        yield _of_unread(evidence, evidence.host)
    elif is_held(evidence):
        for check in of_held(evidence.pool.name, evidence.name, state["test"]):
            lacks_driver = evidence.gpus is None and check.status == "unknown"
            yield replace(check, remedy=None, behind="driver.nvml") if lacks_driver else check
    elif evidence.pool.acceptance["gate"] and not has_taint(evidence.node):
        yield _of_open(evidence, state) if state["opened"] else _of_ungated(evidence)
