"""AKS's admission webhook: what a node has from its pool changes only through the pool."""

import base64
from collections.abc import Iterator
from pathlib import Path

from ...azure.web import Json, Reply, Request
from . import kube
from .machine import PREFIX
from .scale_sets import Running, ScaleSets

NAME = "aks-node-validating-webhook"


def register(url: str, authority: Path) -> None:
    webhook = {
        "name": f"{NAME}.azmk8s.io",
        "clientConfig": {"url": url, "caBundle": base64.b64encode(authority.read_bytes()).decode()},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]}],
        "matchConditions": [kube.IS_A_USER],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    kube.call(
        "POST",
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
        {"metadata": {"name": NAME}, "webhooks": [webhook]},
    )


def _objections(running: Running, old: Json, new: Json) -> Iterator[str]:
    before, after = (node["metadata"].get("labels", {}) for node in (old, new))
    for key in sorted({*before, *after}):
        if before.get(key) != after.get(key) and (key in running.labels or key.startswith(PREFIX)):
            verb = "update/add" if key in after else "delete"
            yield (
                f'Label {verb} request "{key}:{after.get(key, before.get(key))}" refused. User is attempting to {verb}'
                " a label configured on node pool. Please change node pool label configuration through Azure."
            )
    for taint in running.taints:
        if taint in old["spec"].get("taints", []) and taint not in new["spec"].get("taints", []):
            text = f"{taint['key']}={taint.get('value', '')}:{taint['effect']}"
            yield (
                f'Taint delete request "{text}" refused. User is attempting to delete a taint configured on aks node'
                f' pool "{running.pool}".'
            )


def review(scale_sets: ScaleSets, request: Request) -> Reply:
    asked = request.body["request"]
    running = scale_sets.running.get(asked["name"])
    objection = next(_objections(running, asked["oldObject"], asked["object"]), None) if running else None
    verdict = (
        {"allowed": False, "status": {"message": f"(UID: {asked['uid']}) {objection}"}}
        if objection
        else {"allowed": True}
    )
    return Reply(
        200,
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": asked["uid"], **verdict}},
    )
