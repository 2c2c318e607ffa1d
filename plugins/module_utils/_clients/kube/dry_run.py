"""Asking the cluster's admission about a workload and its pod, by server-side dry run."""

from __future__ import annotations

import contextlib
import json
import re
from dataclasses import dataclass
from http import HTTPStatus

from ..._base.types import Json
from ..._model.kube.causes import Cause, has_cause
from ..._model.kube.objects import matches_selector, name_of
from .client import ApiError, Client

POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
BINDINGS = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"
POLICY_AND_BINDING = re.compile(r"ValidatingAdmissionPolicy '([^']+)' with binding '([^']+)'")
# Any valid uid will do: nothing is stored.
OWNER_UID = "00000000-0000-0000-0000-000000000000"
DENIALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)
# Where a refusal has several causes, the first of these counts.
BUILT_IN_CAUSES = (
    Cause.NO_RIGHT,
    Cause.NO_ACCOUNT,
    Cause.POD_SECURITY,
    Cause.SECURITY_CONTEXT_CONSTRAINT,
    Cause.PRIORITY_QUOTA,
    Cause.QUOTA_NOT_COUNTED,
    Cause.QUOTA_FULL,
)


@dataclass(frozen=True)
class Refusal:
    """Admission's answer. It has no cause where one of the cluster's own policies gave it."""

    cause: Cause | None
    text: str


def refusal_of(error: ApiError) -> Refusal:
    """Raises what is no answer of admission."""
    if error.status not in DENIALS and not has_cause(error, Cause.PRIORITY_QUOTA, Cause.WEBHOOK):
        raise error
    cause = next((cause for cause in BUILT_IN_CAUSES if cause in error.causes), None)
    return Refusal(cause, str(error).rstrip("."))


def _post(client: Client, item: Json, **options: int) -> Refusal | None:
    path = client.path(item["apiVersion"], item["kind"], item["metadata"]["namespace"])
    try:
        client.request("POST", path, item, dryRun="All", **options)
    except ApiError as error:
        refusal = refusal_of(error)
        # Quota is the last plugin to be asked, so all the others have agreed.
        return None if refusal.cause is Cause.QUOTA_NOT_COUNTED else refusal
    return None


def _create(client: Client, item: Json) -> Refusal | None:
    # A missing quota for a priority class is answered with 500, which the client would repeat for a long time.
    with contextlib.suppress(ApiError):
        return _post(client, item, tries=1)
    return _post(client, item)


def _pod_of(workload: Json, namespace: str) -> Json:
    template = workload["spec"]["template"]
    # Policies often tell a controller's pods from bare ones.
    kind = "ReplicaSet" if workload["kind"] == "Deployment" else workload["kind"]
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name_of(workload), "uid": OWNER_UID, "controller": True}
    metadata = {
        **template["metadata"],
        "generateName": f"{name_of(workload)}-",
        "namespace": namespace,
        "ownerReferences": [owner],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def try_workload(client: Client, workload: Json, namespace: str) -> Refusal | None:
    """A policy may judge the workload, its pod, or both."""
    metadata = {
        "generateName": f"{name_of(workload)}-",
        "namespace": namespace,
        "labels": workload["metadata"]["labels"],
    }
    of_workload = _create(client, {**workload, "metadata": metadata})
    if of_workload and of_workload.cause is not Cause.NO_RIGHT:
        return of_workload

    pod = _pod_of(workload, namespace)
    of_pod = _create(client, pod)
    if of_pod and of_pod.cause is Cause.NO_ACCOUNT:
        # The workload's own account is made with it.
        return _create(client, {**pod, "spec": {**pod["spec"], "serviceAccountName": "default"}})
    return of_pod


def holds_in(client: Client, refusal: Refusal, namespace: Json) -> bool:
    """Whether a refusal in another namespace is sure to hold in this one. Only a built-in policy can tell."""
    names = POLICY_AND_BINDING.search(refusal.text)
    if not names:
        return False
    try:
        policy = client.request("GET", f"{POLICIES}/{names[1]}")["spec"]
        binding = client.request("GET", f"{BINDINGS}/{names[2]}")["spec"]
    except ApiError:
        return False
    expressions = json.dumps([policy.get(part) for part in ("matchConditions", "variables", "validations")])
    if "paramKind" in policy or re.search(r"[.?']namespace|namespaceObject", expressions):
        return False
    scopes = (policy["matchConstraints"], binding.get("matchResources", {}))
    return all(matches_selector(namespace, scope.get("namespaceSelector", {})) for scope in scopes)
