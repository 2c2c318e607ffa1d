"""The process that keeps each pod's rules current. It exists only while enforcement is on."""

import http.client
import sys
import time

from ...azure.web import Json
from .. import cgroups, power
from ..aks import kube
from ..layout import LOGS, RUN, SOURCE, LabError
from ..system import say, wait_until
from . import rules, sandboxes

ENFORCING = RUN / "network-policy"
PATHS = (
    "api/v1/namespaces",
    "api/v1/pods",
    "apis/networking.k8s.io/v1/networkpolicies",
    "api/v1/services",
    "apis/discovery.k8s.io/v1/endpointslices",
)
Applied = dict[str, tuple[list[str], list[str]]]


def _pod(item: Json, address: str) -> rules.Pod:
    sidecars = [
        container for container in item["spec"].get("initContainers", []) if container.get("restartPolicy") == "Always"
    ]
    ports = [port for container in item["spec"]["containers"] + sidecars for port in container.get("ports", [])]
    return rules.Pod(item["metadata"]["namespace"], address, item["metadata"].get("labels", {}), ports)


def _reconcile(before: Applied) -> Applied:
    found = sandboxes.find()
    namespaces, items, policies, services, slices = (kube.call("GET", f"/{path}")["items"] for path in PATHS)
    by_uid = {item["metadata"]["uid"]: item for item in items}
    pods = [(sandbox, _pod(by_uid[sandbox.pod_uid], sandbox.address)) for sandbox in found if sandbox.pod_uid in by_uid]
    cluster = rules.Cluster(
        {item["metadata"]["name"]: item["metadata"]["labels"] for item in namespaces},
        [pod for _, pod in pods],
        policies,
    )
    translations = list(rules.translations(services, slices))
    applied = {}
    for sandbox, pod in pods:
        wanted = list(rules.filters(cluster, pod, [sandbox.node.address, sandbox.bridge])), translations
        if before.get(sandbox.name) == wanted or sandbox.program(*wanted):
            applied[sandbox.name] = wanted
    return applied


def switch(on: bool) -> None:
    cgroup = cgroups.of_lab() / "network-policy"
    cgroups.remove(cgroup)
    ENFORCING.unlink(missing_ok=True)
    if on:
        inside = ["nsenter", f"--target={cgroups.processes(cgroups.of_lab() / 'control-plane')[0]}", "--net"]
        power.start(
            "network-policy",
            [
                *cgroups.entering(cgroup),
                "setsid",
                *inside,
                "env",
                f"PYTHONPATH={SOURCE.parent}",
                sys.executable,
                "-Pm",
                __name__,
            ],
        )
        wait_until(ENFORCING.exists, f"the enforcer. Its log is in {LOGS}", 30, 0.05)
    elif kept := [sandbox.address for sandbox in sandboxes.find() if not sandbox.program()]:
        raise LabError(f"The pods at {', '.join(kept)} may still have rules. Run this again.")


def main() -> None:
    applied: Applied = {}
    while True:
        try:
            applied = _reconcile(applied)
            ENFORCING.touch()
        except (LabError, OSError, http.client.HTTPException) as error:
            say(str(error))
        time.sleep(0.3)


if __name__ == "__main__":
    main()
