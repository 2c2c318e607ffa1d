"""Driving the lab and the collection as a user does: with lab/ctl, kubectl and ansible-playbook."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pytest
import yaml

from lab.host import layout, preflight
from lab.host.system import wait_until

CHECKOUT = layout.SOURCE.parent
INVENTORY = CHECKOUT / "inventories/lab"
BIN = Path(sys.executable).parent
LOAD = ["cuda-job", "3600"]
GPU_NODES = ["a100-1", "h100-1", "h100-2"]


def require_lab():
    reason = preflight.obstacle()
    if reason and os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    if reason:
        pytest.skip(reason)


def start(*command, env=None, cwd=CHECKOUT, **options):
    environment = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "ANSIBLE_NOCOLOR": "1", **(env or {})}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(list(map(str, command)), env=environment, cwd=cwd, text=True, **pipes, **options)


@dataclass(repr=False)
class Finished:
    status: int
    raw: str

    @property
    def text(self):
        """Ansible folds long lines."""
        return " ".join(self.raw.split())

    def __repr__(self):
        return f"status {self.status}"


def finish(process, ok=True, quiet=False):
    try:
        output = process.communicate(timeout=900)[0]
    finally:
        process.kill()
    print(output[-15000:] if not quiet or process.returncode else "", end="")
    assert ok is None or (process.returncode == 0) == ok, f"{process.args[:5]} ended with {process.returncode}"
    return Finished(process.returncode, output)


def run(*command, ok=True, quiet=False, **options):
    return finish(start(*command, **options), ok, quiet)


def kill_tree(pid):
    """Ansible's workers leave the playbook's process group."""
    os.kill(pid, signal.SIGSTOP)
    for child in run("ps", "-o", "pid=", "--ppid", pid, ok=None).raw.split():
        kill_tree(int(child))
    os.kill(pid, signal.SIGKILL)


def ctl(*arguments, ok=True):
    return run(CHECKOUT / "lab/ctl", *arguments, ok=ok).raw


@contextlib.contextmanager
def running(shape):
    require_lab()
    keep = os.environ.get("GPUFLEET_KEEP_LAB")
    if not keep:
        ctl("down")
    try:
        ctl("up", "--shape", layout.SOURCE / f"shapes/{shape}.yml")
        yield
    finally:
        if not keep:
            ctl("down")


def kubectl(*arguments, ok=True):
    return run(
        layout.PROGRAMS / "kubectl",
        f"--kubeconfig={layout.KUBECONFIG}",
        f"--cache-dir={layout.RUN}/kubectl",
        *arguments,
        ok=ok,
        quiet=True,
    ).raw


def get(*arguments):
    return json.loads(kubectl("get", *arguments, "--output=json"))


def apply(*items):
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump({"apiVersion": "v1", "kind": "List", "items": items}, file)
        file.flush()
        kubectl("apply", "--filename", file.name)


def query(promql, namespace, port="http"):
    """The labels of the series that the namespace's Prometheus answers with."""
    path = f"/api/v1/namespaces/{namespace}/services/prometheus:{port}/proxy/api/v1/query?query={quote(promql)}"
    return [row["metric"] for row in json.loads(kubectl("get", "--raw", path))["data"]["result"]]


def cordoned():
    return sorted(node["metadata"]["name"] for node in get("nodes")["items"] if node["spec"].get("unschedulable"))


def writes():
    """What the lab's user has written so far, dry runs aside."""
    events = map(json.loads, (layout.LOGS / "audit.log").read_text().splitlines())
    return [f"{event['verb']} {event['requestURI']}" for event in events if "dryRun=All" not in event["requestURI"]]


def pools(**changes):
    """The lab's pools, with some keys of some of them replaced."""
    described = yaml.safe_load((INVENTORY / "group_vars/all.yml").read_text())["gpufleet_pools"]
    return [{**pool, **changes.get(pool["name"], {})} for pool in described]


def images(**changes):
    return {**yaml.safe_load((INVENTORY / "group_vars/all.yml").read_text())["gpufleet_images"], **changes}


def job_spec(node, gpus=1, resource="nvidia.com/gpu", **more):
    limits = {resource: gpus} if gpus else {}
    return {
        "nodeSelector": {"kubernetes.io/hostname": node},
        "runtimeClassName": "nvidia",
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
        "terminationGracePeriodSeconds": 1,
        "containers": [
            {"name": "job", "image": "lab.invalid/cuda-job:1", "command": LOAD, "resources": {"limits": limits}}
        ],
        **more,
    }


def start_job(name, node, **options):
    apply(
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "jobs"},
            "spec": job_spec(node, **options),
        }
    )
    kubectl("wait", "--namespace=jobs", "--for=condition=Ready", f"pod/{name}", "--timeout=90s")


def workload(kind, name, pod_spec, namespace="jobs"):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
    }


def set_exporter_env(pool, setting):
    kubectl(
        "set", "env", "--namespace=gpufleet-system", f"daemonset/gpu-exporter-{pool}", "--containers=exporter", setting
    )
    kubectl("rollout", "status", "--namespace=gpufleet-system", f"daemonset/gpu-exporter-{pool}")


def await_allocatable(node, count):
    wait_until(
        lambda: get("node", node)["status"]["allocatable"].get("nvidia.com/gpu") == str(count),
        f"{count} GPUs on {node}",
    )


def description_of(scenario):
    text = (CHECKOUT / f"extensions/molecule/{scenario}/vars/description.yml").read_text()
    return {name.removeprefix("gpufleet_"): value for name, value in yaml.safe_load(text).items()}


class Ansible:
    """Each run has the lab's inventory and a short metrics interval, and neither placement nor tenants unless a test
    or the `description` asks.
    """

    def __init__(self, folder, description=None):
        self.folder, self.description = folder, description or {}

    def start(self, playbook, *arguments, env=None, inventory=INVENTORY, **variables):
        settings = {
            "monitoring": {"interval": 2, "scrape_namespaces": "jobs"},
            "admission": {"mode": "disabled"},
            "tenants": [],
            "report_dir": str(self.folder),
            **self.description,
            **variables,
        }
        extra = {
            name if name.startswith("maintenance_") else f"gpufleet_{name}": value for name, value in settings.items()
        }
        path = playbook if isinstance(playbook, Path) else f"gpufleet.cluster.{playbook}"
        return start(
            "ansible-playbook",
            "-i",
            inventory,
            path,
            "-e",
            json.dumps(extra),
            *arguments,
            env=env,
            start_new_session=True,
        )

    def play(self, playbook, *arguments, ok=True, **variables):
        return finish(self.start(playbook, *arguments, **variables), ok)

    def file(self, name, content):
        (self.folder / name).write_text(yaml.safe_dump(content))
        return self.folder / name

    def tasks(self, tasks, *arguments, hosts="localhost", **options):
        return self.play(
            self.file("play.yml", [{"hosts": hosts, "gather_facts": False, "tasks": tasks}]), *arguments, **options
        )

    def module(self, name, parameters, *arguments, hosts="localhost", keywords=None, **options):
        """The module's result, also where it failed."""
        result = self.folder / "result.json"
        keep = {
            "copy": {"content": "{{ result | to_json }}", "dest": str(result)},
            "delegate_to": "localhost",
            "check_mode": False,
            "diff": False,
        }
        call = {f"gpufleet.cluster.{name}": parameters, "register": "result", "ignore_errors": True, **(keywords or {})}
        self.tasks([call, keep], *arguments, hosts=hosts, **options)
        return json.loads(result.read_text())

    def report(self):
        return json.loads((self.folder / "verify.json").read_text())

    def planned(self):
        """The last plan's changes, as their details by action, kind and name."""
        plan = json.loads((self.folder / "plan.json").read_text())
        return {(change["action"], change["kind"], change["name"]): change["details"] for change in plan["changes"]}

    def findings(self, *statuses):
        return [
            check
            for check in self.report()["checks"]
            if check["status"] in (statuses or ("warn", "unknown", "fail")) and not check["behind"]
        ]
