"""Asking the cluster's admission about a workload and its pod, by server-side dry run."""

from __future__ import annotations

import contextlib
import json
import re
from dataclasses import dataclass
from enum import Enum
from http import HTTPStatus

from .._common import Json
from .client import ApiError, Client
from .objects import matches_selector, name_of

POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
BINDINGS = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"
POLICY_AND_BINDING = re.compile(r"ValidatingAdmissionPolicy '([^']+)' with binding '([^']+)'")
# Any valid uid will do: nothing is stored.
OWNER_UID = "00000000-0000-0000-0000-000000000000"


class Cause(Enum):
    """The API server tells its admission plugins apart only by their words."""

    NO_RIGHT = r"cannot (create|patch) resource"
    NO_ACCOUNT = r'serviceaccount "[^"]+" not found'
    # Kyverno quotes these words in the middle of its own.
    POD_SECURITY = r"is forbidden: violates PodSecurity"
    SECURITY_CONTEXT_CONSTRAINT = r"unable to validate against any security context constraint"
    PRIORITY_QUOTA = r"insufficient quota to match these scopes"
    QUOTA_NOT_COUNTED = r"status unknown for quota"
    QUOTA_FULL = r"exceeded quota"
    POLICY = r""


@dataclass(frozen=True)
class Refusal:
    cause: Cause
    text: str


def _cause(error: ApiError) -> Cause:
    return next(cause for cause in Cause if re.search(cause.value, str(error)))


def refusal_of(error: ApiError) -> Refusal:
    """Raises what is no answer of admission."""
    is_denial = error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)
    if not (is_denial or _cause(error) is Cause.PRIORITY_QUOTA or "admission webhook" in str(error)):
        raise error
    return Refusal(_cause(error), str(error).rstrip("."))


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
    metadata = {"generateName": f"{name_of(workload)}-", "namespace": namespace, "labels": workload["metadata"]["labels"]}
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
    """Whether a refusal in another namespace is sure to hold in this one. Only a built-in policy can be read to tell."""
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
