"""The driver's upgrade controller. Each round moves a node by one state at most."""

from ..aks.kube import NODES, call
from ..layout import BROKEN_DRIVER
from . import driver, labels
from .view import HASH, Json, View

STATE = "nvidia.com/gpu-driver-upgrade-state"
SKIP = "nvidia.com/gpu-driver-upgrade.skip"
WAS_CORDONED = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
AT_REST = (None, "upgrade-done", "upgrade-required")


def _uses_gpu(pod: Json) -> bool:
    resources = (
        name for container in pod["spec"]["containers"] for name in container.get("resources", {}).get("limits", {})
    )
    return pod["status"]["phase"] in ("Running", "Pending") and any(
        name.startswith(("nvidia.com/gpu", "nvidia.com/mig-")) for name in resources
    )


def _delete(pod: Json) -> None:
    if "deletionTimestamp" not in pod["metadata"]:
        call("DELETE", "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"]), tolerate=(404,))


class Upgrades:
    def reconcile(self, view: View, loaded: set[str]) -> None:
        """`loaded` has the nodes whose driver pod has done its work."""
        states = {node: view.labels(node).get(STATE) for node in view.nodes}
        automatic = view.enabled("driver") and view.settings("driver").get("upgradePolicy", {}).get("autoUpgrade")
        for node, state in states.items():
            # A failed node keeps its turn, and so stops the others.
            free = all(other in AT_REST for other in states.values())
            states[node] = (self._next(view, node, state, node in loaded, free) or state) if automatic else None
            if states[node] != state:
                labels.put(node, {STATE: states[node]})

    def _next(self, view: View, node: str, state: str | None, loaded: bool, free: bool) -> str | None:
        pod = view.pod(driver.APP, node)
        if not pod or driver.APP not in view.daemon_sets:
            return None
        current = pod["metadata"]["annotations"][HASH] == view.daemon_sets[driver.APP]["metadata"]["annotations"][HASH]
        works = driver.version_of(pod) != BROKEN_DRIVER
        match state:
            case None | "upgrade-done":
                # Only now does the real one look for an earlier cordon.
                if not current and view.nodes[node]["spec"].get("unschedulable"):
                    call("PATCH", f"{NODES}/{node}", {"metadata": {"annotations": {WAS_CORDONED: "true"}}})
                return "upgrade-done" if current else "upgrade-required"
            case "upgrade-required" if free and view.labels(node).get(SKIP) != "true":
                return "cordon-required"
            case "cordon-required":
                call("PATCH", f"{NODES}/{node}", {"spec": {"unschedulable": True}})
                return "wait-for-jobs-required"
            case "wait-for-jobs-required":
                return "pod-deletion-required"
            case "pod-deletion-required":
                users = list(
                    filter(_uses_gpu, call("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={node}")["items"])
                )
                for user in users:
                    _delete(user)
                return None if users else "drain-required"
            case "drain-required":
                return "pod-restart-required"
            case "pod-restart-required" if not current:
                _delete(pod)
            case "pod-restart-required" if loaded:
                return "validation-required"
            case "validation-required":
                return "uncordon-required" if works else "upgrade-failed"
            case "upgrade-failed" if current and loaded and works:
                return "uncordon-required"
            case "uncordon-required":
                keeps = WAS_CORDONED in view.nodes[node]["metadata"].get("annotations", {})
                call(
                    "PATCH",
                    f"{NODES}/{node}",
                    {"metadata": {"annotations": {WAS_CORDONED: None}}} if keeps else {"spec": {"unschedulable": None}},
                )
                return "upgrade-done"
        return None
