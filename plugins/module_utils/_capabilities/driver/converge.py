"""The driver across the fleet: what `site` does at once, and what `upgrade` prepares, records and reports."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, NotRequired, TypedDict

from ..._base.errors import FleetError
from ..._base.text import by_reason, listed
from ..._base.threads import concurrently
from ..._base.types import Json, Outcome
from ..._clients.kube import dra, node_job
from ..._clients.kube.client import ApiError, Client
from ..._clients.kube.readings import Readings
from ..._description import driver
from ..._description.description import Fleet
from ..._maintenance import departure
from ..._model import driver_notes, predictions
from ..._model.kube.objects import holds_gpu, labels_of
from ..._model.node.driver import DriverResult, DriverSettings, Held, PackagePlan
from ..._model.node.partition import DesiredPartition
from ..._model.predictions import Prediction
from ..._model.records import driver_record
from ..._plan.model import PoolPlan
from . import branches, forecast, states, table
from .states import State

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


class Change(TypedDict):
    """The arguments of the module node_driver for one node."""

    settings: DriverSettings
    upgrade_os: bool
    partition: DesiredPartition


class NeedsDiff(TypedDict):
    """By node, the driver that is loaded, and the lines of its needs."""

    before: dict[str, str | None]
    after: dict[str, list[str]]


class Result(TypedDict):
    """What the module fleet_driver returns. Its documentation says when each key is there."""

    changed: bool
    changes: NotRequired[dict[str, Change]]
    rollback: NotRequired[bool]
    warnings: NotRequired[list[str]]
    diff: NotRequired[NeedsDiff]
    reboots: NotRequired[list[str]]
    lines: NotRequired[list[str]]
    versions: NotRequired[table.Versions]
    predictions: NotRequired[list[Prediction]]


def _steps(state: State) -> str:
    return "; ".join(state.needs.values())


@dataclass
class Drivers:
    """One step of the module fleet_driver, with the warnings and the changes that it has gathered."""

    client: Client
    fleet: Fleet
    pools: list[PoolPlan]
    check_mode: bool
    readings: str | None = None
    warnings: list[str] = field(default_factory=list)
    changed: bool = False
    predicted: list[Prediction] = field(default_factory=list)

    def _patch(self, node: Json, patch_of: Callable[[Json], Json | None]) -> None:
        patch = patch_of(node)
        if not patch:
            return
        self.changed = True
        if self.check_mode:
            self.predicted.append(driver_notes.predicted(node, patch))
            return
        try:
            self.client.update_node(node, patch_of)
        except ApiError as error:
            # A node may leave the cluster at any time.
            if error.status != 404:
                raise

    def _each(self, chosen: list[State], work: Callable[[State], Outcome], consequence: str) -> dict[str, Outcome]:
        """The results by node. A node that has left the cluster has none."""
        by_name = {state.name: state for state in chosen}
        results, failures = node_job.on_each(by_name, lambda name: work(by_name[name]))
        failures = {name: why for name, why in failures.items() if departure.find(self.client, name)}
        if failures:
            raise FleetError(f"{consequence} {by_reason(failures)}")
        return results

    def _read(self, upgrade_os: bool) -> list[State]:
        return states.read(Readings(self.client, self.readings), self.fleet, self.pools, upgrade_os)

    def _update_record(self, state: State) -> None:
        """Writes on the Node which version waits and which have failed, and pauses it while it has no driver."""
        if state.unread:
            return
        wanted = state.settings.get("version")
        waits = wanted if "driver" in state.needs else None

        def while_in_maintenance(node: Json) -> Json | None:
            # A version that is installed and has not passed its checks still waits.
            return None if driver_record.read(node)["waits"] == wanted else driver_record.patch(node, waits=waits)

        if state.in_maintenance:
            self._patch(state.node, while_in_maintenance)
            return
        # A version that runs on a node in service has passed its checks there.
        failed = {
            version: reason
            for version, reason in driver_record.read(state.node)["failed"].items()
            if not driver.satisfies(state.loaded, version)
        }
        self._patch(state.node, lambda node: driver_record.patch(node, waits=waits, failed=failed))
        self._patch(state.node, lambda node: driver_record.keep_clients_off(node, state.lacks_driver))

    def _warn(self, found: list[State], upgrade_os: bool) -> None:
        for pool in self.pools:
            if pool.driver and (warning := branches.warning(pool.name, pool.driver["version"], date.today())):
                self.warnings.append(warning)
        if unread := [state for state in found if state.unread]:
            names = listed(state.name for state in unread)
            self.warnings.append(f"The driver of {names} cannot be planned yet: {unread[0].unread}.")
        if managed := [state.name for state in found if upgrade_os and not state.upgrade_os]:
            self.warnings.append(
                f"The OS of {listed(managed)} comes with the provider's node image, and is not upgraded from here."
            )

    def _hold_packages(self, found: list[State]) -> None:
        def hold(state: State) -> Held:
            desired = state.desired(self.fleet.upgrade.rollback)
            return node_job.run(
                self.client, state.name, "driver", self.fleet.rollout_timeout, step="hold", wish=desired
            )

        unheld = [state for state in found if state.has_unheld_packages and not state.in_maintenance]
        self.changed |= bool(unheld)
        if self.check_mode:
            self.predicted += [predictions.on_node("package holds", state.name, action="add") for state in unheld]
            return
        try:
            self._each(unheld, hold, "The driver's packages could not be put on hold.")
        except FleetError as error:
            self.warnings.append(str(error))

    def _survey(self, upgrade_os: bool) -> list[State]:
        """Reads every node, and makes the changes that disturb none. One refusal stops the whole run."""
        found = self._read(upgrade_os)
        if refusals := {state.name: state.refusal for state in found if state.refusal}:
            raise FleetError(f"No driver was changed. {by_reason(refusals)}")
        self._warn(found, upgrade_os)
        self.predicted += [predictions.unknown("driver", state.name, state.unread) for state in found if state.unread]
        concurrently(self._update_record, found)
        self._hold_packages(found)
        return found

    def _download(self, chosen: list[State]) -> dict[str, PackagePlan]:
        """Has the nodes resolve their packages and, unless in check mode, download them."""
        step: Literal["predict", "prepare"] = "predict" if self.check_mode else "prepare"

        def download(state: State) -> PackagePlan:
            desired = state.desired(self.fleet.upgrade.rollback)
            return node_job.run(self.client, state.name, "driver", self.fleet.rollout_timeout, step=step, wish=desired)

        return self._each(chosen, download, "The packages could not be downloaded, so no node was touched.")

    def _result(self, pending: list[State], planned: list[State]) -> Result:
        """The result, with the `pending` nodes left to the maintenance role, and the `planned` ones in the diff."""
        needy = [state for state in planned if state.needs]
        changes = {
            state.name: Change(settings=state.settings, upgrade_os=state.upgrade_os, partition=state.pool.partition)
            for state in pending
        }
        return {
            "changed": self.changed,
            "changes": changes,
            "rollback": self.fleet.upgrade.rollback,
            "warnings": self.warnings,
            "predictions": self.predicted,
            "diff": {
                "before": {state.name: state.loaded for state in needy},
                "after": {state.name: list(state.needs.values()) for state in needy},
            },
        }

    def _blocker(self, state: State, failures: dict[str, dict[str, str]]) -> str | None:
        """Why `site` leaves the node to `upgrade`."""
        if "nouveau" in state.needs or state.reboot_due:
            return "it needs a reboot"
        if not state.lacks_driver:
            return "the driver must be reloaded" if state.needs_reload else None
        if failed := failures.get(state.settings["version"]):
            return f"that version failed on {listed(failed)}"
        if state.in_maintenance or state.is_on_hold:
            return "it is on hold or in maintenance"
        if any(map(holds_gpu, dra.pods_on(self.client, state.name))):
            return "a pod there asks for a GPU"
        return None

    def _install(self, state: State) -> DriverResult:
        result = node_job.run(
            self.client,
            state.name,
            "driver",
            self.fleet.rollout_timeout,
            step="change",
            wish=state.desired(self.fleet.upgrade.rollback),
            change_id=uuid.uuid4().hex,
        )
        if result["reboot_required"]:
            raise FleetError(f"{result['msg']}. Run the upgrade playbook")
        self._patch(self.client.node(state.name), lambda node: driver_record.patch(node, waits=None))
        self._patch(self.client.node(state.name), lambda node: driver_record.keep_clients_off(node, False))
        return result

    def _install_all(self, bare: list[State]) -> None:
        """Installs on each pool's first node and on the control plane one at a time, and then on the rest at once."""
        pools_tried = set()
        rest = []
        for state in bare:
            # On k3s and RKE2 the restart takes a server's API and etcd with it.
            if state.pool.name not in pools_tried or CONTROL_PLANE in labels_of(state.node):
                self._each([state], self._install, "The installation failed, so no further node was tried.")
                pools_tried.add(state.pool.name)
            else:
                rest.append(state)
        self._each(rest, self._install, "The driver could not be installed.")

    def converge(self) -> Result:
        """The step of `site`: installs the driver on the nodes that have none, and lists what waits.

        A node without a driver runs no GPU job, so it needs neither a cordon nor a slot of the budget.
        """
        found = self._survey(upgrade_os=False)
        needy = [state for state in found if state.needs or (state.settings and state.survey and state.unfinished)]
        failures = states.failures(self.client) if needy else {}
        blockers = {state.name: why for state in needy if (why := self._blocker(state, failures))}
        free = [state for state in needy if state.name not in blockers]
        bare = [state for state in free if state.lacks_driver]
        pending = [state for state in free if not state.lacks_driver]
        self._download([state for state in free if state.needs and state.needs_packages and not state.in_maintenance])
        # Whether a pending node changes is for its maintenance to say: it may be busy.
        self.changed |= bool(bare)
        if not self.check_mode:
            self._install_all(bare)
        lines = [f"{state.name}: {_steps(state)}" for state in bare]
        lines += [
            f"{state.name} waits for upgrade, since {blockers[state.name]}: {_steps(state) or 'the OS'}"
            for state in needy
            if state.name in blockers
        ]
        blocked = [(state, blockers[state.name]) for state in needy if state.name in blockers]
        self.predicted += forecast.of_site(bare, pending, blocked)
        return {**self._result(pending, free), "lines": lines}

    def _guard_against_failed_versions(self, found: list[State]) -> None:
        """Refuses a version that has failed, unless the run tries it first where it did. So it costs no second node."""
        moving = [state for state in found if "driver" in state.needs]
        going_first = {state.name for state in found if state.unfinished and not state.is_on_hold}
        for version, reasons in states.failures(self.client).items():
            takers = {state.name for state in moving if state.settings["version"] == version}
            failed_on = set(reasons)
            if takers - failed_on and not going_first & failed_on:
                name, reason = min(reasons.items())
                raise FleetError(
                    f"Driver {version} failed on {name}: {reason}."
                    f" Choose another version, or try it there again with -e gpufleet_only_nodes={name}."
                )

    def prepare(self) -> Result:
        """The first step of `upgrade`: plans every node, and downloads its packages."""
        found = self._survey(self.fleet.upgrade.os)
        self._guard_against_failed_versions(found)
        # A node that is half changed has its downloads, and may be in another run's hands.
        unfinished = [state for state in found if state.unfinished]
        fresh = [
            state for state in found if state.survey and (state.needs or state.upgrade_os) and not state.unfinished
        ]
        plans = self._download([state for state in fresh if state.needs_packages])

        def plan_of(state: State) -> PackagePlan:
            return plans.get(state.name, PackagePlan())

        pending = [state for state in fresh if state.needs or plan_of(state).get("updates")] + unfinished
        self.changed |= bool(pending)
        reboots = {state.name: why for state in pending if (why := table.reason_to_reboot(state, plan_of(state)))}
        for state in pending:
            self.predicted += forecast.of_upgrade(state, plan_of(state), reboots.get(state.name))
        return {
            **self._result(pending, pending),
            "reboots": sorted(reboots),
            "lines": [table.plan_line(state, plan_of(state), reboots.get(state.name)) for state in pending],
            "versions": table.versions(found),
        }

    def record_failure(self, name: str, reason: str) -> Result:
        """Records that the version which a node was to get has failed there."""
        node = departure.find(self.client, name)
        version = driver_record.read(node)["waits"] if node else None
        if not node or not version:
            return {"changed": self.changed}

        def with_failure(fresh: Json) -> Json | None:
            return driver_record.patch(fresh, failed={**driver_record.read(fresh)["failed"], version: reason[:300]})

        self._patch(node, with_failure)
        return {"changed": self.changed, "predictions": self.predicted}

    def report(self, before: table.Versions) -> Result:
        """The last step of `upgrade`: the versions before and after it."""
        found = self._read(self.fleet.upgrade.os)
        concurrently(self._update_record, found)
        return {
            "changed": self.changed,
            "lines": table.lines(before, found),
            "versions": table.versions(found),
            "predictions": self.predicted,
        }
