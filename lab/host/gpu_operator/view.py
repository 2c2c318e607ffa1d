"""What the operator sees of the cluster in one round."""

from dataclasses import dataclass
from typing import Any

from ..aks.kube import NODES, call

Json = dict[str, Any]
POLICIES = "/apis/nvidia.com/v1/clusterpolicies"
HASH = "nvidia.com/last-applied-hash"


@dataclass(frozen=True)
class View:
    policy: Json
    namespace: str
    nodes: dict[str, Json]
    daemon_sets: dict[str, Json]
    pods: list[Json]

    def settings(self, part: str) -> Json:
        return dict(self.policy["spec"].get(part, {}))

    def enabled(self, part: str) -> bool:
        return bool(self.settings(part).get("enabled", True))

    def labels(self, node: str) -> dict[str, str]:
        return dict(self.nodes[node]["metadata"]["labels"])

    def pod(self, app: str, node: str) -> Json | None:
        living = (pod for pod in self.pods if "deletionTimestamp" not in pod["metadata"])
        return next(
            (
                pod
                for pod in living
                if (pod["metadata"].get("labels", {}).get("app"), pod["spec"].get("nodeName")) == (app, node)
            ),
            None,
        )

    def container(self, app: str, node: str) -> str | None:
        """The id of the running container. A new pod and a reboot both change it."""
        statuses = (self.pod(app, node) or {}).get("status", {}).get("containerStatuses", [])
        return next((status["containerID"] for status in statuses if "running" in status["state"]), None)


def read() -> View | None:
    listing = call("GET", POLICIES, tolerate=(404,))
    if not listing or not listing["items"]:
        return None
    policy = min(listing["items"], key=lambda one: one["metadata"]["creationTimestamp"])
    namespace = policy["metadata"].get("annotations", {}).get("meta.helm.sh/release-namespace", "gpu-operator")
    nodes, daemon_sets = (
        {item["metadata"]["name"]: item for item in call("GET", path)["items"]}
        for path in (NODES, f"/apis/apps/v1/namespaces/{namespace}/daemonsets")
    )
    return View(policy, namespace, nodes, daemon_sets, call("GET", f"/api/v1/namespaces/{namespace}/pods")["items"])
