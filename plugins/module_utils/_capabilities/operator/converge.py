"""Installing the operators, and giving NVIDIA's its configuration: what `site` may do of that, and what only `upgrade` may."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.helm import Helm
from ..._clients.kube import apply, rollout
from ..._clients.kube.client import NODES, PODS, UNFINISHED, Client
from ..._description.charts import Chart
from ..._description.description import Fleet
from ..._model.kube import documents
from ..._model.kube.objects import annotations_of, labels_of, name_of, requested_gpus
from ..._model.names import SCOPE
from ..._model.records import notes, record
from ..._model.records.versioned import write_record
from ..._model.work import UPGRADE
from ..._plan import gpu_operator, survey
from ..._plan.gpu_operator import REPLACED, SKIP, UPGRADE_STATE, Operator
from . import driver, slices, taints
from .node_labels import POINTERS
from .settings import HOST_PID, TOLERATIONS, VERSION, Settings
from .teardown import OWN_SCOPE, nested, replaced_in

EXPORTER = "nvidia-dcgm-exporter"
# Its DaemonSets, and the settings that must show in each before it counts as up to date.
OPERANDS = {
    "nvidia-device-plugin-daemonset": "devicePlugin.config.name",
    EXPORTER: "dcgmExporter.config.name",
    "nvidia-mig-manager": "migManager.config.name",
}
RECONCILE_SECONDS = 60


@dataclass
class Operators:
    """With `may_disrupt`, nodes are held back from a change of the driver, and `pending` lists them for maintenance."""

    client: Client
    fleet: Fleet
    may_disrupt: bool
    check_mode: bool
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    diff: list[Json] = field(default_factory=list)
    changed: bool = False
    restarts_driver: bool = False
    is_new: bool = False
    chart_waits: bool = False

    def _detect(self) -> Operator | None:
        return gpu_operator.detect(self.client)

    def _hold(self, operator: Operator | None) -> None:
        """Also with the controller off, since a chart can turn it on."""
        if operator and operator.has_driver_objects:
            raise FleetError(
                f"{operator.title} has NVIDIADriver objects, whose nodes cannot be held back from a new driver. Make"
                " this change yourself."
            )
        if operator and driver.pods(self.client, operator):
            self.restarts_driver = True
            if not self.check_mode:
                driver.hold_all(self.client, operator)

    def _refuse_a_second(self, chart: Chart) -> None:
        present = self._detect()
        if present and [
            annotations_of(present.item).get(f"meta.helm.sh/release-{part}") for part in ("name", "namespace")
        ] != [chart.release, chart.namespace]:
            raise FleetError(
                f"gpufleet_operator would install a second operator beside {present.title}. Name its release and"
                " namespace, or remove it."
            )

    def _charts(self) -> None:
        helm = Helm(self.client) if self.fleet.operator else None
        for vendor, described in self.fleet.operator.items():
            chart = taints.for_discovery(described, self.fleet.pools) if vendor == "nvidia" else described
            step = helm and helm.plan(chart)
            if not helm or not step:
                continue
            if vendor == "nvidia" and not step.before:
                self._refuse_a_second(chart)
                self.is_new = not self._detect()
                if planned := gpu_operator.detect(self.client, chart):
                    slices.refuse_to_lose(self.client, planned)
            if step.before and not self.may_disrupt:
                self.chart_waits |= vendor == "nvidia"
                self.warnings.append(
                    f"{step.line}. That waits for the upgrade playbook, since a chart can bring another driver."
                )
                continue
            if step.before and vendor == "amd" and not self.fleet.upgrade.evict and self._has_amd_jobs():
                self.warnings.append(
                    f"{step.line}. That waits, since AMD's operator may evict the jobs that run. Set"
                    " gpufleet_upgrade_evict."
                )
                continue
            if vendor == "nvidia":
                self._hold(self._detect())
            self.lines.append(step.line)
            self.diff.append({"before": "", "after": f"{step.line}\n"})
            if not self.check_mode:
                helm.carry_out(step, self.fleet.rollout_timeout)

    def _has_amd_jobs(self) -> bool:
        return any(
            name.startswith("amd.com/")
            for pod in self.client.each(PODS, fields=UNFINISHED)
            if pod["spec"].get("nodeName")
            for name in requested_gpus(pod)
        )

    def _started(self) -> Operator | None:
        """It says where it lives once it runs."""
        for __ in attempts(0 if self.check_mode or "nvidia" not in self.fleet.operator else self.fleet.rollout_timeout):
            if (operator := self._detect()) and operator.namespace:
                return operator
        if self.check_mode and "nvidia" in self.fleet.operator:
            self.warnings.append("Check mode cannot show the configuration of a GPU Operator that does not run yet.")
        elif operator or "nvidia" in self.fleet.operator:
            raise FleetError(
                "The GPU Operator has not taken up its configuration, which names no namespace yet. Look at the"
                " operator's pod."
            )
        return None

    def _without_disruption(self, operator: Operator, values: Json) -> Json:
        """Tolerations and a version both restart the driver on every node. An operator that was just installed has no job to lose."""
        if self.is_new or not driver.pods(self.client, operator):
            return values
        if VERSION in values and not driver.has_controller(operator):
            raise FleetError(
                f"The upgrade controller of {operator.title} is off, so it takes no new driver. Set its"
                " driver.upgradePolicy.autoUpgrade."
            )
        if VERSION in values and not self.may_disrupt:
            # Even a node that is held back would get it at its next reboot.
            self.warnings.append(f"The GPU Operator's {VERSION} waits for the upgrade playbook.")
            values = {path: value for path, value in values.items() if path != VERSION}
        if values.keys() & {VERSION, TOLERATIONS}:
            self._hold(operator)
        return values

    def _patch(self, operator: Operator, values: Json, dry_run: bool) -> Operator:
        # The driver stays at a teardown, so its version is not recorded.
        replaced = {**{path: operator.setting(path) for path in values if path != VERSION}, **replaced_in(operator)}
        metadata = {"annotations": {REPLACED: write_record({"values": replaced})}} if replaced else {}
        options = {
            "kind": "application/merge-patch+json",
            "dryRun": "All" if dry_run else None,
            "fieldManager": "gpufleet",
        }
        return Operator(
            self.client.request(
                "PATCH", self.client.path_of(operator.item), {"metadata": metadata, "spec": nested(values)}, **options
            )
        )

    def _await_operands(self, operator: Operator, values: Json) -> None:
        def is_current(item: Json) -> bool:
            template = item["spec"]["template"]
            tolerated = all(entry in template["spec"].get("tolerations", []) for entry in values.get(TOLERATIONS, []))
            if name_of(item).startswith(driver.DAEMON_SET):
                return tolerated and driver.has_version(template, values.get(VERSION))
            if name_of(item) == EXPORTER and values.get(HOST_PID) and not template["spec"].get("hostPID"):
                return False
            return tolerated and (values.get(OPERANDS[name_of(item)]) or "") in str(template)

        items: list[Json] = []
        for __ in attempts(RECONCILE_SECONDS):
            listing = self.client.all_of("apps/v1", "DaemonSet", operator.namespace or "")
            items = [
                item for item in listing if name_of(item) in OPERANDS or name_of(item).startswith(driver.DAEMON_SET)
            ]
            if (
                items
                and all(map(is_current, items))
                and any(item.get("status", {}).get("desiredNumberScheduled") for item in items)
            ):
                break
        else:
            if stale := [name_of(item) for item in items if not is_current(item)]:
                raise FleetError(
                    f"The GPU Operator has not updated {listed(stale)} after {RECONCILE_SECONDS} s. Read its log."
                )
        self.warnings += rollout.wait(self.client, items, self.fleet.rollout_timeout)

    def _configure(self, operator: Operator) -> str | None:
        """Returns the described driver version, where the operator does not have it yet."""
        wanted = Settings(self.client, operator, survey.take(self.client, self.fleet)).work_out()
        self.warnings += wanted.warnings
        items = documents.prepare(wanted.config_maps, OWN_SCOPE)
        changes = apply.plan(self.client, items, self.check_mode)
        # An older operator's schema drops a field that it does not know.
        tried = self._patch(operator, wanted.values, dry_run=True) if wanted.values else operator
        values = self._without_disruption(
            operator,
            {path: value for path, value in wanted.values.items() if tried.setting(path) != operator.setting(path)},
        )
        if POINTERS["mig"] in values:
            slices.refuse_to_lose(self.client, operator)
        in_use = str([values.get(path, operator.setting(path)) for path in OPERANDS.values()])
        surplus = [
            item
            for item in apply.find_ours(self.client, ["v1/ConfigMap"], {SCOPE: OWN_SCOPE})
            if name_of(item) not in in_use
        ]
        self.changed |= bool(changes or values or surplus)
        self.diff += [documents.diff_of(change.before, change.after) for change in changes]
        if values:
            header = dict.fromkeys(("before_header", "after_header"), operator.title)
            self.diff.append({**header, "before": {path: operator.setting(path) for path in values}, "after": values})
        if not self.check_mode:
            apply.write(self.client, items, changes, [], None)
            if values:
                self._patch(operator, values, dry_run=False)
            if values or self.lines:
                self._await_operands(operator, values)
            if self.is_new and (fresh := self._detect()) and driver.has_controller(fresh):
                driver.await_all(self.client, fresh, self.fleet.rollout_timeout)
            concurrently(lambda item: self.client.delete(self.client.path_of(item)), surplus)
        version = wanted.values.get(VERSION)
        return version if self.check_mode or VERSION not in values else None

    def _pending(self, operator: Operator, pools: list[Json], next_version: str | None) -> list[str]:
        """The nodes in reach that the upgrade controller still has to do."""
        served, nodes = driver.pods(self.client, operator), {name_of(node): node for node in self.client.each(NODES)}
        versions = {
            name: pool["operator"]["driver"]
            for pool in pools
            if pool.get("operator")
            for name in pool["nodes"]
            if name in served
        }
        pending, outside = list[str](), list[str]()
        for name, node in ((name, nodes[name]) for name in served if name in nodes):
            pod, current = served[name]
            unfinished = record.is_own_work(node, UPGRADE) and bool(record.of(node).get("probe"))
            # An operator that is down leaves its old template standing.
            outdated = not current or not driver.has_version(pod, operator.setting(VERSION))
            expected = (driver.is_held(node) and (self.restarts_driver or outdated)) or (
                self.check_mode and self.restarts_driver
            )
            due = (expected and driver.has_controller(operator)) or unfinished
            waits = (
                versions.get(name)
                if (due or next_version) and not driver.has_version(pod, versions.get(name))
                else None
            )
            frees = driver.is_held(node) and not due and not self.chart_waits
            renotes = name in versions and not unfinished and bool(notes.patch(node, waits=waits))
            self.changed |= frees or renotes
            if frees and not self.check_mode:
                driver.release(self.client, node)
            if renotes and not self.check_mode:
                driver.note_waits(self.client, node, waits)
            if due:
                (
                    pending if name in versions and (driver.is_held(node) or SKIP not in labels_of(node)) else outside
                ).append(name)
        if pending and not self.may_disrupt:
            self.warnings.append(
                f"The GPU Operator is held back from restarting the driver of {listed(pending)}. Run the upgrade"
                " playbook."
            )
        if outside:
            self.warnings.append(
                f"{listed(outside)} keeps its driver, since this run does not reach it. Removing its label {SKIP} lets"
                " the operator evict its jobs."
            )
        self.lines += [
            f"{name}: the GPU Operator's driver, now {labels_of(nodes[name]).get(UPGRADE_STATE, 'in no state')}"
            for name in pending
            if self.may_disrupt
        ]
        return pending

    def converge(self, pools: list[Json]) -> Json:
        self._charts()
        self.changed |= bool(self.lines)
        operator = self._started()
        next_version = self._configure(operator) if operator else None
        pending = self._pending(self._detect() or operator, pools, next_version) if operator else []
        return {
            "changed": self.changed,
            "lines": self.lines,
            "nodes": pending,
            "warnings": self.warnings,
            "diff": self.diff,
        }
