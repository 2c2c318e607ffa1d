"""What enforced Deployment Safeguards refuse.

That is pods that reach into their host, and edits of one node's labels or taints.
"""

from ...azure.web import Json
from . import kube

API = "/apis/admissionregistration.k8s.io/v1"
POD = "(has(object.spec.template) ? object.spec.template.spec : object.spec)"
BASELINE = {
    "Host PID namespaces are disallowed": f"!{POD}.?hostPID.orValue(false)",
    "Privileged containers are disallowed": (
        f"!{POD}.containers.exists(c, c.?securityContext.?privileged.orValue(false))"
    ),
    "HostPath volumes are forbidden": f"!{POD}.?volumes.orValue([]).exists(v, has(v.hostPath))",
}
NODE_EDITS = {
    "Tainting or labeling individual nodes is not recommended": (
        "object.metadata.labels == oldObject.metadata.labels && object.spec.?taints == oldObject.spec.?taints"
    )
}


def _policy(resources: list[str], operations: list[str], rules: dict[str, str]) -> Json:
    rule = {"apiGroups": ["", "apps"], "apiVersions": ["v1"], "operations": operations, "resources": resources}
    validations = [{"expression": expression, "message": message} for message, expression in rules.items()]
    return {"matchConstraints": {"resourceRules": [rule]}, "validations": validations}


def enforce(enforced: bool, excluded: list[str]) -> None:
    """A node has no namespace, so no exclusion covers it."""
    pods = _policy(["pods", "daemonsets", "deployments", "statefulsets"], ["CREATE", "UPDATE"], BASELINE)
    outside = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": excluded}
    pods["matchConstraints"]["namespaceSelector"] = {"matchExpressions": [outside]}
    nodes = {**_policy(["nodes"], ["UPDATE"], NODE_EDITS), "matchConditions": [kube.IS_A_USER]}
    for name, policy in (("aks-managed-baseline", pods), ("aks-managed-node-edits", nodes)):
        binding = {"policyName": name, "validationActions": ["Deny"]}
        for kind, spec in (("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)):
            kube.call("DELETE", f"{API}/{kind}/{name}", tolerate=(404,))
            if enforced:
                kube.call("POST", f"{API}/{kind}", {"metadata": {"name": name}, "spec": spec})
