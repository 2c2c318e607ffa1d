"""The fleet's own objects, cut down to the fields that the product reads back."""

SYSTEM = "gpufleet-system"
IMAGES = {"node-agent": "agent", "device-plugin": "device_plugin", "gpu-exporter": "exporter"}
SCOPES = {
    "node-agent": "gpufleet.node-agent",
    "device-plugin": "gpufleet.device-plugin",
    "gpu-exporter": "gpufleet.exporter",
}
UNLESS_PAUSED = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "gpufleet/paused", "operator": "DoesNotExist"}]}]}


def record(plan):
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SYSTEM}}
    metadata = {"name": "gpufleet", "namespace": SYSTEM}
    return [
        namespace,
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"fleet.json": plan["record"]}},
    ]


def _daemon_set(app, pool, image):
    labels = {"app.kubernetes.io/name": app, "app.kubernetes.io/managed-by": "gpufleet", "gpufleet/pool": pool["name"]}
    pod = {
        "nodeSelector": pool["selector"],
        "tolerations": [{"operator": "Exists"}],
        "containers": [{"name": app, "image": image}],
    }
    if app != "node-agent":
        pod["affinity"] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": UNLESS_PAUSED}}
    spec = {
        "selector": {"matchLabels": labels},
        "updateStrategy": {"type": "OnDelete" if app == "device-plugin" else "RollingUpdate"},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    metadata = {"name": f"{app}-{pool['name']}", "namespace": SYSTEM, "labels": labels}
    return {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": spec}


def daemon_sets(app, plan):
    def is_ours(pool):
        if app == "node-agent":
            return plan["agent"]
        return pool["owners"]["plugin" if app == "device-plugin" else "exporter"] == "gpufleet"

    return [_daemon_set(app, pool, plan["images"][IMAGES[app]]) for pool in plan["pools"] if is_ours(pool)]
