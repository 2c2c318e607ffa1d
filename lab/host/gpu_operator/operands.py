"""The operator's DaemonSets, and what they need."""

import hashlib
import json
from collections.abc import Callable

from ..aks.kube import call
from .labels import APPS, DEPLOY
from .view import HASH, Json, View

COUNTERS = "/etc/dcgm-exporter/dcgm-metrics.csv"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
GPU_TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}


def mig_config_map(view: View) -> str:
    return str(view.settings("migManager").get("config", {}).get("name") or "default-mig-parted-config")


def _pod(
    settings: Json,
    name: str,
    environment: dict[str, str],
    mounts: dict[str, Json],
    tag_suffix: str = "",
    **container: object,
) -> Json:
    """`mounts` has a volume's source by its path in the container."""
    variables: Json = {"NODE_NAME": {"valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}} | {
        key: {"value": text} for key, text in environment.items()
    }
    variables |= {entry["name"]: {"value": entry.get("value", "")} for entry in settings.get("env", [])}
    container |= {
        "name": name,
        "image": f"{settings.get('repository')}/{settings.get('image')}:{settings.get('version')}{tag_suffix}",
        "env": [{"name": key, **source} for key, source in variables.items()],
        "securityContext": {"privileged": True},
        "volumeMounts": [
            {
                "name": f"volume-{number}",
                "mountPath": path,
                "subPath": path.rpartition("/")[2] if path == COUNTERS else "",
            }
            for number, path in enumerate(mounts)
        ],
    }
    return {
        "containers": [container],
        "volumes": [{"name": f"volume-{number}", **source} for number, source in enumerate(mounts.values())],
    }


def _from_host(path: str) -> dict[str, Json]:
    return {path: {"hostPath": {"path": path}}}


def _with_gpus(view: View, account: str) -> Json:
    return {"runtimeClassName": view.settings("operator").get("runtimeClass", "nvidia"), "serviceAccountName": account}


def _driver(view: View) -> Json:
    return _pod(view.settings("driver"), "nvidia-driver-ctr", {}, {}, tag_suffix="-debian12")


def _mig_manager(view: View) -> Json:
    return _pod(
        view.settings("migManager"),
        "nvidia-mig-manager",
        {},
        {"/mig-parted-config": {"configMap": {"name": mig_config_map(view)}}},
    )


def _device_plugin(view: View) -> Json:
    settings, mounts, command = (
        view.settings("devicePlugin"),
        _from_host("/var/lib/kubelet/device-plugins"),
        "nvidia-device-plugin",
    )
    environment = {"MIG_STRATEGY": view.settings("mig").get("strategy", "none"), "NVIDIA_MIG_MONITOR_DEVICES": "all"}
    if name := settings.get("config", {}).get("name"):
        command, mounts["/available-configs"] = "config-manager", {"configMap": {"name": name}}
        environment["DEFAULT_CONFIG"] = settings["config"].get("default", "")
    return _pod(settings, "nvidia-device-plugin", environment, mounts, command=[command]) | _with_gpus(
        view, "nvidia-device-plugin"
    )


def _exporter(view: View) -> Json:
    settings, mounts = view.settings("dcgmExporter"), _from_host("/var/lib/kubelet/pod-resources")
    environment = {"LISTEN": ":9400", "KUBERNETES": "true", "COLLECTORS": "/etc/dcgm-exporter/dcp-metrics-included.csv"}
    if name := settings.get("config", {}).get("name"):
        environment["COLLECTORS"], mounts[COUNTERS] = (
            COUNTERS,
            {"configMap": {"name": name, "items": [dict.fromkeys(("key", "path"), "dcgm-metrics.csv")]}},
        )
    if settings.get("enablePodLabels"):
        environment["KUBERNETES_ENABLE_POD_LABELS"] = "true"
    if patterns := settings.get("podLabelAllowlistRegex"):
        environment["KUBERNETES_POD_LABEL_ALLOWLIST_REGEX"] = ",".join(patterns)
    environment = {f"DCGM_EXPORTER_{key}": value for key, value in environment.items()}
    pod = _pod(
        settings, "nvidia-dcgm-exporter", environment, mounts, ports=[{"name": "metrics", "containerPort": 9400}]
    )
    # The variables alone do not give it a token.
    access = {
        "automountServiceAccountToken": bool(settings.get("enablePodLabels") or settings.get("enablePodUID")),
        "hostPID": settings.get("hostPID", False),
    }
    return pod | access | _with_gpus(view, "nvidia-dcgm-exporter")


PARTS: dict[str, tuple[str, Callable[[View], Json]]] = {
    "driver": ("driver", _driver),
    "mig-manager": ("migManager", _mig_manager),
    "device-plugin": ("devicePlugin", _device_plugin),
    "dcgm-exporter": ("dcgmExporter", _exporter),
}


def _metadata(view: View, name: str, annotations: dict[str, str] | None = None) -> Json:
    owner = {"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "controller": True} | {
        key: view.policy["metadata"][key] for key in ("name", "uid")
    }
    return {
        "name": name,
        "labels": {"app": name, "app.kubernetes.io/managed-by": "gpu-operator"},
        "annotations": annotations,
        "ownerReferences": [owner],
    }


def _daemon_set(view: View, operand: str, pod: Json) -> Json:
    common, app = view.settings("daemonsets"), APPS[operand]
    pod |= {"nodeSelector": {DEPLOY + operand: "true"}, "tolerations": common.get("tolerations") or [GPU_TOLERATION]}
    pod |= {"priorityClassName": common.get("priorityClassName", "system-node-critical")}
    labels = common.get("labels", {}) | _metadata(view, app)["labels"]
    annotations = common.get("annotations", {}) | view.settings(PARTS[operand][0]).get("annotations", {})
    strategy = "OnDelete" if operand == "driver" else common.get("updateStrategy", "RollingUpdate")
    digest = {
        HASH: hashlib.sha256(json.dumps([pod, labels, annotations, strategy], sort_keys=True).encode()).hexdigest()[:10]
    }
    template = {"metadata": {"labels": labels, "annotations": annotations | digest}, "spec": pod}
    spec = {"selector": {"matchLabels": {"app": app}}, "updateStrategy": {"type": strategy}, "template": template}
    return {"metadata": _metadata(view, app, digest), "spec": spec}


def _companions(view: View, operand: str) -> dict[str, Json]:
    """By the path of their collection. Each is named after the operand."""
    if not (readable := {"device-plugin": "nodes", "dcgm-exporter": "pods"}.get(operand)):
        return {}
    name, core = f"nvidia-{operand}", f"/api/v1/namespaces/{view.namespace}"
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": view.namespace}],
    }
    objects: dict[str, Json] = {
        f"{core}/serviceaccounts": {},
        f"{RBAC}/clusterroles": {
            "rules": [{"apiGroups": [""], "resources": [readable], "verbs": ["get", "list", "watch"]}]
        },
        f"{RBAC}/clusterrolebindings": binding,
    }
    if operand == "dcgm-exporter":
        objects[f"{core}/services"] = {
            "metadata": _metadata(view, name, {"prometheus.io/scrape": "true"}),
            "spec": {"selector": {"app": name}, "ports": [{"name": "gpu-metrics", "port": 9400}]},
        }
    return {path: {"metadata": _metadata(view, name)} | body for path, body in objects.items()}


def _is_ready(daemon_set: Json) -> bool:
    status = daemon_set["status"]
    counts = {status.get(key, 0) for key in ("desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable")}
    return len(counts) == 1 and status.get("observedGeneration") == daemon_set["metadata"]["generation"]


def _reconcile(view: View, operand: str) -> bool:
    (part, make_pod), app = PARTS[operand], APPS[operand]
    collection, existing = f"/apis/apps/v1/namespaces/{view.namespace}/daemonsets", view.daemon_sets.get(app)
    if not view.enabled(part):
        if existing:
            for path in (*(f"{path}/nvidia-{operand}" for path in _companions(view, operand)), f"{collection}/{app}"):
                call("DELETE", path, tolerate=(404,))
        return not existing
    wanted = _daemon_set(view, operand, make_pod(view))
    # Like the original, it compares hashes: an edit by hand lasts until the policy changes.
    if existing and existing["metadata"].get("annotations", {}).get(HASH) == wanted["metadata"]["annotations"][HASH]:
        return _is_ready(existing)
    for path, body in _companions(view, operand).items():
        call("POST", path, body, tolerate=(409,))
    call(*(("PUT", f"{collection}/{app}") if existing else ("POST", collection)), wanted)
    return False


def reconcile(view: View) -> bool:
    """Whether all are as the policy asks, and ready."""
    ready = [_reconcile(view, operand) for operand in PARTS]
    return all(ready)
