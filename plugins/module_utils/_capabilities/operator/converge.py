"""Installing the vendors' operators, and giving NVIDIA's its configuration.

`site` makes only the changes that restart no driver. The others wait for `upgrade`.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Diff, Json, ModuleResult
from ..._clients.helm import Helm, Step
from ..._clients.kube import apply
from ..._clients.kube.client import NODES, PODS, UNFINISHED, Client
from ..._description.charts import Chart
from ..._description.description import Fleet
from ..._model import driver_notes, predictions
from ..._model.kube import documents
from ..._model.kube.objects import annotations_of, labels_of, name_of, requested_gpus
from ..._model.names import SCOPE
from ..._model.owners import Vendor
from ..._model.predictions import Prediction
from ..._model.records import driver_record, maintenance_record
from ..._model.records.versioned import write_record
from ..._model.work import UPGRADE
from ..._plan import gpu_operator, survey
from ..._plan.gpu_operator import REPLACED, SKIP, UPGRADE_STATE, Operator
from ..._plan.model import PoolPlan
from . import driver, operands, slices, taints
from .settings import Settings
from .spec import LAYOUTS_CONFIG, OWN_SCOPE, TOLERATIONS, VERSION, nested, replaced_in

HOLD = "hold on the GPU Operator's driver"


def _is_release_of(operator: Operator, chart: Chart) -> bool:
    annotations = annotations_of(operator.item)
    release = annotations.get("meta.helm.sh/release-name")
    namespace = annotations.get("meta.helm.sh/release-namespace")
    return (release, namespace) == (chart.release, chart.namespace)


def _diff_of(operator: Operator, values: Json) -> Diff:
    before = {path: operator.setting(path) for path in values}
    return {"before_header": operator.title, "after_header": operator.title, "before": before, "after": values}


def _release_name(chart: Chart) -> str:
    return f"{chart.namespace}/{chart.release}"


def _predict_chart(step: Step) -> list[Prediction]:
    name = _release_name(step.chart)
    unknown = predictions.unknown("the objects and pods of the Helm release", name, "Helm and the operator make them")
    if not step.before:
        return [predictions.change("add", "cluster", "Helm release", name, [step.after]), unknown]
    details = [f"{step.before} -> {step.after}", *step.changed_values]
    return [predictions.change("change", "cluster", "Helm release", name, details), unknown]


def _has_unfinished_upgrade(node: Json) -> bool:
    return maintenance_record.is_own_work(node, UPGRADE) and maintenance_record.needs_probe(node)


def _is_skipped_by_another(node: Json) -> bool:
    return not driver.is_held(node) and SKIP in labels_of(node)


@dataclass
class Operators:
    """One run over the operators, and what it has to report.

    With `may_disrupt` it also makes the changes that restart the driver. Every node is held back from those first,
    and the result's `nodes` lists them for maintenance.
    """

    client: Client
    fleet: Fleet
    may_disrupt: bool
    check_mode: bool
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    diff: list[Diff] = field(default_factory=list)
    predicted: list[Prediction] = field(default_factory=list)
    changed: bool = False
    restarts_driver: bool = False
    # This run installs NVIDIA's operator.
    is_new: bool = False
    # An upgrade of NVIDIA's chart is left to the upgrade playbook.
    chart_waits: bool = False

    def _detect(self) -> Operator | None:
        return gpu_operator.detect(self.client)

    def _hold(self, operator: Operator | None) -> None:
        """Holds every node back from a new driver. Also with the upgrade controller off: a chart can turn it on."""
        if operator and operator.has_driver_objects:
            raise FleetError(
                f"{operator.title} has NVIDIADriver objects, "
                "so a new driver cannot be rolled out one node at a time from here. Make this change yourself."
            )
        if operator and (served := driver.pods(self.client, operator)):
            self.restarts_driver = True
            self.predicted += [predictions.on_node(HOLD, name, action="add") for name in served]
            if not self.check_mode:
                driver.hold_all(self.client, operator)

    def _prepare_install(self, chart: Chart) -> None:
        """Refuses to install NVIDIA's operator beside another, or where it would remove MIG slices."""
        present = self._detect()
        if present and not _is_release_of(present, chart):
            raise FleetError(
                f"gpufleet_operator would install a second operator beside {present.title}."
                " Name its release and namespace, or remove it."
            )
        self.is_new = not self._detect()
        if planned := gpu_operator.detect(self.client, chart):
            slices.refuse_to_lose(self.client, planned)

    def _why_chart_waits(self, vendor: Vendor, step: Step) -> str | None:
        if not step.before:
            return None
        if not self.may_disrupt:
            return "This change waits for the upgrade playbook, since a new chart can change the driver."
        if vendor == "amd" and not self.fleet.upgrade.evict and self._has_amd_jobs():
            return (
                "This change was not made, since AMD's operator may evict running jobs. "
                "To allow that, set gpufleet_upgrade_evict."
            )
        return None

    def _converge_chart(self, helm: Helm, vendor: Vendor, described: Chart) -> None:
        is_nvidia = vendor == "nvidia"
        chart = taints.for_discovery(described, self.fleet.pools) if is_nvidia else described
        step = helm.plan(chart)
        if not step:
            return
        if is_nvidia and not step.before:
            self._prepare_install(chart)
        if reason := self._why_chart_waits(vendor, step):
            self.chart_waits |= is_nvidia
            self.warnings.append(f"{step.line}. {reason}")
            self.predicted.append(predictions.skipped("Helm release", _release_name(chart), reason))
            return
        if is_nvidia:
            self._hold(self._detect())
        self.changed = True
        self.lines.append(step.line)
        self.predicted += _predict_chart(step)
        self.diff.append({"before": "", "after": f"{step.line}\n"})
        if not self.check_mode:
            helm.carry_out(step, self.fleet.rollout_timeout)

    def _converge_charts(self) -> None:
        if not self.fleet.operator:
            return
        helm = Helm(self.client)
        for vendor, chart in self.fleet.operator.items():
            self._converge_chart(helm, vendor, chart)

    def _has_amd_jobs(self) -> bool:
        return any(
            name.startswith("amd.com/")
            for pod in self.client.each(PODS, fields=UNFINISHED)
            if pod["spec"].get("nodeName")
            for name in requested_gpus(pod)
        )

    def _started(self) -> Operator | None:
        """NVIDIA's operator once it runs, which is when it names its namespace."""
        is_described = "nvidia" in self.fleet.operator
        seconds = self.fleet.rollout_timeout if is_described and not self.check_mode else 0
        for __ in attempts(seconds, waiting_for="the GPU Operator to start"):
            operator = self._detect()
            if operator and operator.namespace:
                return operator
        if self.check_mode and is_described:
            self.warnings.append("Check mode cannot show the configuration of a GPU Operator that does not run yet.")
            self.predicted.append(predictions.unknown("the GPU Operator's settings", "", "it does not run yet"))
        elif operator or is_described:
            raise FleetError(
                "The GPU Operator has not processed its configuration yet: the status names no namespace. "
                "Look at the operator's pod."
            )
        return None

    def _without_disruption(self, operator: Operator, values: Json) -> Json:
        """The values that this run may set. Nodes are held back from those that restart the driver."""
        # An operator that was just installed has no job to lose.
        if self.is_new or not driver.pods(self.client, operator):
            return values
        if VERSION in values and not driver.has_controller(operator):
            raise FleetError(
                f"The upgrade controller of {operator.title} is off, so it will not roll out a new driver. "
                "Set its driver.upgradePolicy.autoUpgrade."
            )
        if VERSION in values and not self.may_disrupt:
            # Even a node that is held back would get it at its next reboot.
            self.warnings.append(f"The GPU Operator's {VERSION} waits for the upgrade playbook.")
            self.predicted.append(predictions.skipped(VERSION, operator.title, "it waits for the upgrade playbook"))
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
        patch = {"metadata": metadata, "spec": nested(values)}
        return Operator(self.client.request("PATCH", self.client.path_of(operator.item), patch, **options))

    def _accepted(self, operator: Operator, values: Json) -> Json:
        """The values that would change its spec. An older operator's schema drops a field that it does not know."""
        if not values:
            return {}
        tried = self._patch(operator, values, dry_run=True)
        return {path: value for path, value in values.items() if tried.setting(path) != operator.setting(path)}

    def _unused_config_maps(self, operator: Operator, values: Json) -> list[Json]:
        in_use = str([values.get(path, operator.setting(path)) for path in operands.CONFIG_OF.values()])
        ours = apply.find_ours(self.client, ["v1/ConfigMap"], {SCOPE: OWN_SCOPE})
        return [item for item in ours if name_of(item) not in in_use]

    def _roll_out(self, operator: Operator, values: Json) -> None:
        if values:
            self._patch(operator, values, dry_run=False)
        if values or self.lines:
            self.warnings += operands.wait(self.client, operator, values, self.fleet.rollout_timeout)
        if self.is_new and (fresh := self._detect()) and driver.has_controller(fresh):
            driver.await_all(self.client, fresh, self.fleet.rollout_timeout)

    def _configure(self, operator: Operator) -> str | None:
        """Gives the operator its settings. Returns the described driver version, if it does not have that yet."""
        wanted = Settings(self.client, operator, survey.take(self.client, self.fleet)).work_out()
        self.warnings += wanted.warnings
        items = documents.prepare(wanted.config_maps, OWN_SCOPE)
        changes = apply.plan(self.client, items, self.check_mode)
        values = self._without_disruption(operator, self._accepted(operator, wanted.values))
        if LAYOUTS_CONFIG in values:
            slices.refuse_to_lose(self.client, operator)
        surplus = self._unused_config_maps(operator, values)
        self.changed |= bool(changes or values or surplus)
        self.diff += [documents.diff_of(change.before, change.after) for change in changes]
        self.predicted += apply.predict(changes, surplus)
        if values:
            self.diff.append(_diff_of(operator, values))
            kind, name = operator.item["kind"], name_of(operator.item)
            self.predicted.append(predictions.change("change", "cluster", kind, name, sorted(values)))
            self.predicted.append(predictions.unknown("which of its pods restart", operator.title, "it decides"))
        if not self.check_mode:
            apply.write(self.client, items, changes, [], None)
            self._roll_out(operator, values)
            concurrently(lambda item: self.client.delete(self.client.path_of(item)), surplus)
        version = wanted.values.get(VERSION)
        return version if self.check_mode or VERSION not in values else None

    def _awaits_restart(self, operator: Operator, node: Json, running: driver.Pod) -> bool:
        """Whether the upgrade controller restarts the node's driver once the node is let go."""
        if not driver.has_controller(operator):
            return False
        if self.restarts_driver:
            # Check mode has held no node back.
            return self.check_mode or driver.is_held(node)
        # An operator that is down leaves its old template standing.
        is_outdated = not running.is_current or not driver.has_version(running.item, operator.setting(VERSION))
        return is_outdated and driver.is_held(node)

    def _release(self, node: Json) -> None:
        self.changed = True
        self.predicted.append(predictions.on_node(HOLD, name_of(node), action="remove"))
        if not self.check_mode:
            driver.release(self.client, node)

    def _note_waits(self, node: Json, version: str | None) -> None:
        patch = driver_record.patch(node, waits=version)
        if not patch:
            return
        self.changed = True
        self.predicted.append(driver_notes.predicted(node, patch))
        if not self.check_mode:
            driver.note_waits(self.client, node, version)

    def _settle_nodes(self, operator: Operator, pools: list[PoolPlan], next_version: str | None) -> list[str]:
        """Releases the nodes that need no new driver, and notes the version for which each of the others waits.

        Returns the nodes in scope that the upgrade controller still has to do.
        """
        served = driver.pods(self.client, operator)
        nodes = {name_of(node): node for node in self.client.each(NODES)}
        # Only the nodes in scope.
        versions = {name: pool.operator["driver"] for pool in pools if pool.operator for name in pool.nodes}
        pending: list[Json] = []
        left_out: list[Json] = []
        for name, running in served.items():
            if name not in nodes:
                continue
            node = nodes[name]
            is_unfinished = _has_unfinished_upgrade(node)
            is_due = is_unfinished or self._awaits_restart(operator, node, running)
            if driver.is_held(node) and not is_due and not self.chart_waits:
                self._release(node)
            if name in versions and not is_unfinished:
                waits = (is_due or next_version) and not driver.has_version(running.item, versions[name])
                self._note_waits(node, versions[name] if waits else None)
            if not is_due:
                continue
            if name in versions and not _is_skipped_by_another(node):
                pending.append(node)
            else:
                left_out.append(node)
        self._report(pending, left_out)
        return list(map(name_of, pending))

    def _report(self, pending: list[Json], left_out: list[Json]) -> None:
        if self.may_disrupt:
            for node in pending:
                state = labels_of(node).get(UPGRADE_STATE, "in no state")
                self.lines.append(f"{name_of(node)}: the GPU Operator's driver, now {state}")
        elif pending:
            why = "its restart waits for the upgrade playbook"
            self.predicted += [predictions.skipped("GPU Operator's driver", name_of(node), why) for node in pending]
            self.warnings.append(
                f"The GPU Operator's driver restart is paused on {listed(map(name_of, pending))}, "
                "to protect running jobs. Run the upgrade playbook to apply it."
            )
        if left_out:
            self.warnings.append(
                f"{listed(map(name_of, left_out))} keeps its driver, since it is outside this run's scope. "
                f"Removing its label {SKIP} lets the operator evict its jobs."
            )

    def converge(self, pools: list[PoolPlan]) -> ModuleResult:
        self._converge_charts()
        pending: list[str] = []
        if operator := self._started():
            next_version = self._configure(operator)
            pending = self._settle_nodes(self._detect() or operator, pools, next_version)
        return {
            "changed": self.changed,
            "lines": self.lines,
            "nodes": pending,
            "warnings": self.warnings,
            "diff": self.diff,
            "predictions": self.predicted,
        }
