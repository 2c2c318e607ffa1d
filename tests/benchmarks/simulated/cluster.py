"""A real API server, controller manager and Prometheus around simulated nodes.

It needs a network namespace of its own.
"""

import contextlib
import json
import secrets
import subprocess
import threading

from ansible_collections.gpufleet.cluster.plugins.module_utils._base.threads import concurrently
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import NODES, PODS, Client, pod_path
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.names import (
    MONITORING_NAMESPACE,
    SYSTEM_NAMESPACE,
)

from lab.host import api_server, build
from lab.host.control_plane import command
from lab.host.system import run, wait_until
from tests.benchmarks.simulated import machine
from tests.support import prometheus

CONTROLLERS = "daemonset,deployment,replicaset,endpoint,endpointslice,serviceaccount,resourcequota"
MERGE = {"kind": "application/merge-patch+json"}


def make_network():
    assert run("ip", "-brief", "link").split()[::4] == ["lo"], "this is not an empty network namespace"
    run("ip", "link", "set", "lo", "up")
    # The API server proxies to no loopback address. On this device, a whole network is local.
    run("ip", "address", "add", f"{machine.NETWORK[1]}/{machine.NETWORK.prefixlen}", "dev", "lo")


@contextlib.contextmanager
def _process(arguments, folder):
    with (
        (folder / "programs.log").open("a") as log,
        subprocess.Popen(arguments, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            yield
        finally:
            process.kill()


class Cluster:
    def __init__(self, folder, kubeconfig, size):
        self.folder, self.kubeconfig, self.size = folder, kubeconfig, size
        self.client = Client({"kubeconfig": str(kubeconfig)})

    def add_node(self, number):
        self.client.request("POST", NODES, machine.node(number))
        # The node controller would lift the taint that a new node gets.
        self.client.request("PATCH", f"{NODES}/{machine.name(number)}", {"spec": {"taints": None}}, **MERGE)

    def _start(self, pod):
        affinity = (
            pod["spec"]
            .get("affinity", {})
            .get("nodeAffinity", {})
            .get("requiredDuringSchedulingIgnoredDuringExecution", {})
        )
        pinned = [
            field["values"][0]
            for term in affinity.get("nodeSelectorTerms", [])
            for field in term.get("matchFields", [])
        ]
        node = pod["spec"].get("nodeName") or next(iter(pinned), machine.name(0))
        if "nodeName" not in pod["spec"]:
            self.client.request(
                "POST",
                f"{pod_path(pod)}/binding",
                {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node}},
            )
        address = machine.address(int(node.rpartition("-")[2]))
        states = [
            {
                "name": entry["name"],
                "image": entry["image"],
                "containerID": f"containerd://{secrets.token_hex(32)}",
                "ready": True,
                "state": {"running": {}},
            }
            for entry in pod["spec"]["containers"]
        ]
        conditions = [
            {"type": kind, "status": "True"} for kind in ("PodScheduled", "Initialized", "ContainersReady", "Ready")
        ]
        status = {
            "phase": "Running",
            "podIP": address,
            "hostIP": address,
            "conditions": conditions,
            "containerStatuses": states,
        }
        self.client.request("PATCH", f"{pod_path(pod)}/status", {"status": status}, **MERGE)
        if pod["metadata"]["name"].startswith("device-plugin"):
            gpus = {"nvidia.com/gpu": len(machine.GPUS) * len(machine.SLICES)}
            self.client.request(
                "PATCH", f"{NODES}/{node}/status", {"status": {"capacity": gpus, "allocatable": gpus}}, **MERGE
            )

    @contextlib.contextmanager
    def starting_pods(self):
        """In place of the scheduler and the kubelets. It is off while anything is timed."""
        done = threading.Event()

        def work():
            while not done.wait(0.5):
                concurrently(self._start, self.client.each(PODS, fields="status.phase=Pending"))

        thread = threading.Thread(target=work)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def start_jobs(self):
        """Their uids by name."""

        def start(place):
            pod = self.client.request("POST", "/api/v1/namespaces/jobs/pods", machine.job(*place))
            self._start(pod)
            return pod["metadata"]["name"], pod["metadata"]["uid"]

        self.client.request("POST", "/api/v1/namespaces", {"metadata": {"name": "jobs"}})
        return dict(concurrently(start, [(number, gpu) for number in range(self.size) for gpu in machine.GPUS]))

    def remove_workloads(self):
        """Those that site made, with their pods. No kubelet would end one in a roll-out."""
        for namespace in (SYSTEM_NAMESPACE, MONITORING_NAMESPACE):
            for kind in ("daemonsets", "deployments", "replicasets", "controllerrevisions"):
                self.client.request("DELETE", f"/apis/apps/v1/namespaces/{namespace}/{kind}")
            pods = self.client.each(f"/api/v1/namespaces/{namespace}/pods")
            concurrently(lambda pod: self.client.request("DELETE", pod_path(pod), gracePeriodSeconds=0), pods)

    def controllers(self):
        flags = {
            "kubeconfig": self.kubeconfig,
            "controllers": CONTROLLERS,
            "leader_elect": "false",
            "secure_port": 0,
            "kube_api_qps": 500,
        }
        return _process(command("kube-controller-manager", build.programs(), **flags), self.folder)

    def prometheus(self):
        """It stores only the families that verify asks for, and evaluates only the rule that says that rules are
        loaded.
        """
        targets = [
            {"targets": [f"{machine.address(number)}:9400"], "labels": {"node": machine.name(number)}}
            for number in range(self.size)
        ]
        rules = [
            {
                "name": "gpufleet-series",
                "interval": "5s",
                "rules": [{"record": "gpufleet:rules:info", "expr": "vector(1)"}],
            }
        ]
        (self.folder / "rules.yml").write_text(json.dumps({"groups": rules}))
        job = {"job_name": "gpu-exporter", "metrics_path": "/stored", "scrape_interval": "60s"}
        config = {"scrape_configs": [{**job, "static_configs": targets}], "rule_files": ["rules.yml"]}
        (self.folder / "prometheus.yml").write_text(json.dumps(config))
        return _process(prometheus.server(), self.folder)

    def await_scrapes(self):
        def scraped():
            path = "/api/v1/namespaces/gpufleet-monitoring/services/prometheus:http/proxy/api/v1/query"
            rows = self.client.request("GET", path, query="sum(up)")["data"]["result"]
            return [row["value"][1] for row in rows] == [str(self.size)]

        wait_until(scraped, "Prometheus to scrape every node", 300, 2)


@contextlib.contextmanager
def running(folder, size):
    with api_server.running(folder) as server:
        cluster = Cluster(folder, server.kubeconfig, size)
        concurrently(cluster.add_node, range(size))
        yield cluster
