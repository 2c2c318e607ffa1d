"""Installing and upgrading a chart with the helm program."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from dataclasses import dataclass

from .._base.errors import FleetError
from .._base.progress import Wait, showing
from .._base.text import listed
from .._base.types import Json
from .._description.charts import Chart
from .kube.client import Client


@dataclass(frozen=True)
class Step:
    """An install or an upgrade of a chart. `before` is the installed version, and None where there is none."""

    chart: Chart
    before: str | None
    after: str
    changed_values: list[str]

    @property
    def line(self) -> str:
        values = f", with other values of {listed(self.changed_values)}" if self.before and self.changed_values else ""
        move = f"upgrade from {self.before} to" if self.before else "install"
        return f"Helm release {self.chart.namespace}/{self.chart.release}: {move} {self.after}{values}"


class Helm:
    def __init__(self, client: Client) -> None:
        program = shutil.which("helm")
        if not program:
            raise FleetError(
                "gpufleet_operator needs the helm program, which is not on the controller's PATH."
                " Install it, or install the operator yourself."
            )
        self.client = client
        self.program = program

    def _environment(self) -> dict[str, str]:
        """Variables that point helm at this run's cluster, whatever its own variables say."""
        credentials = self.client.credentials
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HELM_KUBE")}
        if credentials.kubeconfig:
            paths = os.pathsep.join(map(os.path.expanduser, credentials.kubeconfig.split(os.pathsep)))
            return {**inherited, "KUBECONFIG": paths, "HELM_KUBECONTEXT": credentials.context or ""}
        token = credentials.headers().get("Authorization", "").removeprefix("Bearer ")
        if not token:
            raise FleetError("helm cannot take a client certificate from K8S_AUTH_*. Give a token, or a kubeconfig.")
        trust = {
            "HELM_KUBECAFILE": credentials.configuration.ssl_ca_cert or "",
            "HELM_KUBEINSECURE_SKIP_TLS_VERIFY": str(not credentials.configuration.verify_ssl),
        }
        return {
            **inherited,
            **trust,
            "KUBECONFIG": os.devnull,
            "HELM_KUBEAPISERVER": self.client.host,
            "HELM_KUBETOKEN": token,
        }

    def _run(self, chart: Chart, *arguments: str, stdin: str = "", unless: str | None = None) -> str:
        """Helm's output. A failure raises, unless helm's message contains `unless`."""
        command = [self.program, *arguments, f"--namespace={chart.namespace}"]
        with showing(Wait(f"helm {arguments[0]} of {chart.release}")):
            # AnsibleModule.run_command cannot take a variable out of the environment.
            # pylint: disable-next=ansible-bad-function
            done = subprocess.run(
                command, input=stdin, capture_output=True, text=True, env=self._environment(), check=False
            )
        if done.returncode and not (unless and unless in done.stderr):
            said = done.stderr.partition("Error: ")[2] or done.stderr
            raise FleetError(f"helm {arguments[0]} failed for {chart.release}: {' '.join(said.split())[:500]}")
        return done.stdout

    def _source(self, chart: Chart) -> list[str]:
        arguments = [chart.chart]
        if chart.version:
            arguments.append(f"--version={chart.version}")
        if chart.repository:
            arguments.append(f"--repo={chart.repository}")
        return arguments

    def _version_of(self, chart: Chart) -> str:
        import yaml

        version = str(yaml.safe_load(self._run(chart, "show", "chart", *self._source(chart)))["version"])
        if chart.version and chart.version.lstrip("v") != version.lstrip("v"):
            raise FleetError(
                f"The chart {chart.chart} has the version {version}, and {chart.version} is described. Correct one."
            )
        return version

    def _release_of(self, chart: Chart) -> Json:
        """The release's metadata, which is empty where there is no release."""
        text = self._run(chart, "get", "metadata", chart.release, "--output=json", unless="release: not found")
        release: Json = json.loads(text or "{}")
        if str(release.get("status")).startswith("pending"):
            raise FleetError(
                f"The Helm release {chart.release} is {release['status']}. Wait for the running helm command. "
                "If it was killed, run helm rollback or uninstall."
            )
        return release

    def plan(self, chart: Chart) -> Step | None:
        """The step that brings the release to the described chart and values, if it needs one."""
        version = self._version_of(chart)
        release = self._release_of(chart)
        if not release or (release["status"] != "deployed" and release["revision"] == 1):
            return Step(chart, None, version, [])
        given = json.loads(self._run(chart, "get", "values", chart.release, "--output=json")) or {}
        changed = sorted(key for key in {*given, *chart.values} if given.get(key) != chart.values.get(key))
        if not changed and release["version"] == version and release["status"] == "deployed":
            return None
        return Step(chart, release["version"], version, changed)

    def carry_out(self, step: Step, seconds: float) -> None:
        chart = step.chart
        if not self.client.get(f"/api/v1/namespaces/{chart.namespace}"):
            labels = {"pod-security.kubernetes.io/enforce": "privileged"}
            self.client.request("POST", "/api/v1/namespaces", {"metadata": {"name": chart.namespace, "labels": labels}})
        options = ["--install", "--reset-values", "--values=-", f"--timeout={seconds:.0f}s"]
        if self._run(chart, "version", "--short").startswith("v3"):
            options.append("--wait")
        else:
            # Helm 4 applies on the server, and would stop at the fields that we have set since.
            # It would also wait for the ClusterPolicy, which is not ready while a node is held back.
            options += ["--server-side=false", "--wait=legacy"]
        self._run(chart, "upgrade", chart.release, *self._source(chart), *options, stdin=json.dumps(chart.values))
