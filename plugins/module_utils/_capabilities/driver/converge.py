"""The driver across the fleet: what `site` does at once, and what `upgrade` prepares, records and reports."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date

from ..._base.errors import FleetError
from ..._base.text import by_reason, listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import node_job
from ..._clients.kube.client import ApiError, Client
from ..._clients.kube.readings import Readings
from ..._description import driver
from ..._description.description import Fleet
from ..._maintenance import departure
from ..._model.kube.objects import annotations_of, holds_gpu, labels_of
from ..._model.records import notes, record
from . import branches, states, table
from .states import RELOADS, State

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


@dataclass
class Drivers:
    client: Client
    fleet: Fleet
    pools: list[Json]
    check_mode: bool
    readings: str | None = None
    warnings: list[str] = field(default_factory=list)
    changed: bool = False

    def _patch(self, node: Json, patch_of: Callable[[Json], Json | None]) -> None:
        if not patch_of(node):
            return
        self.changed = True
        if self.check_mode:
            return
        try:
            self.client.update_node(node, patch_of)
        except ApiError as error:
            # A node may leave the cluster at any time.
            if error.status != 404:
                raise

    def _each(self, chosen: list[State], work: Callable[[State], Json], consequence: str) -> dict[str, Json]:
        """The results by node. A node that has left the cluster has none."""
        by_name = {state.name: state for state in chosen}
        results, failures = node_job.on_each(by_name, lambda name: work(by_name[name]))
        failures = {name: why for name, why in failures.items() if departure.find(self.client, name)}
        if failures:
            raise FleetError(f"{consequence} {by_reason(failures)}")
        return results

    def _job(self, state: State, step: str, **more: object) -> Json:
        return node_job.run(
            self.client,
            state.name,
            "driver",
            self.fleet.rollout_timeout,
            step=step,
            wish=state.wish(self.fleet.upgrade.rollback),
            **more,
        )

    def _note(self, state: State) -> None:
        if state.unread:
            return
        waits = state.settings["version"] if "driver" in state.needs else None
        if state.in_maintenance:
            # A version that is installed and has not passed its checks still waits.
            self._patch(
                state.node,
                lambda node: (
                    None if notes.of(node)["waits"] == state.settings.get("version") else notes.patch(node, waits=waits)
                ),
            )
            return
        loaded = state.found.get("loaded")
        # A version that runs on a node in service has passed its checks there.
        failed = {
            version: reason
            for version, reason in notes.of(state.node)["failed"].items()
            if not driver.satisfies(loaded, version)
        }
        self._patch(state.node, lambda node: notes.patch(node, waits=waits, failed=failed))
        self._patch(state.node, lambda node: notes.keep_clients_off(node, state.lacks_driver))

    def _survey(self, upgrade_os: bool) -> list[State]:
        found = states.read(Readings(self.client, self.readings), self.fleet, self.pools, upgrade_os)
        if refusals := {state.name: state.refusal for state in found if state.refusal}:
            raise FleetError(f"No driver was changed. {by_reason(refusals)}")
        self.warnings += filter(
            None,
            (
                branches.warning(pool["name"], pool["driver"]["version"], date.today())
                for pool in self.pools
                if pool["driver"]
            ),
        )
        if unread := [state for state in found if state.unread]:
            self.warnings.append(
                f"The driver of {listed(state.name for state in unread)} cannot be planned yet: {unread[0].unread}."
            )
        if managed := [state.name for state in found if upgrade_os and not state.upgrade_os]:
            self.warnings.append(
                f"The OS of {listed(managed)} comes with the provider's node image, and is not upgraded from here."
            )
        concurrently(self._note, found)
        unheld = [state for state in found if state.settings and state.found.get("unheld") and not state.in_maintenance]
        self.changed |= bool(unheld)
        try:
            self._each(
                [] if self.check_mode else unheld,
                lambda state: self._job(state, "hold"),
                "The driver's packages are not held.",
            )
        except FleetError as error:
            self.warnings.append(str(error))
        return found

    def _result(self, pending: list[State], planned: list[State], **more: object) -> Json:
        changes = {
            state.name: {"settings": state.settings, "upgrade_os": state.upgrade_os, "partition": state.pool["wish"]}
            for state in pending
        }
        after = {state.name: list(state.needs.values()) for state in planned if state.needs}
        diff = {"before": {state.name: state.found["loaded"] for state in planned if state.needs}, "after": after}
        return {
            "changed": self.changed,
            "changes": changes,
            "rollback": self.fleet.upgrade.rollback,
            "warnings": self.warnings,
            "diff": diff,
            **more,
        }

    def _obstacle(self, state: State, failures: dict[str, dict[str, str]]) -> str | None:
        """Why `site` leaves the node."""
        if "nouveau" in state.needs or state.found["reboot_due"]:
            return "it needs a reboot"
        if not state.lacks_driver:
            return "it takes a reload of the driver" if RELOADS & set(state.needs) else None
        if failed := failures.get(state.settings["version"]):
            return f"that version failed on {listed(failed)}"
        if state.in_maintenance or record.HOLD in annotations_of(state.node):
            return "it is on hold or in maintenance"
        return "a pod there asks for a GPU" if any(map(holds_gpu, self.client.pods_on(state.name))) else None

    def _bring_up(self, state: State) -> Json:
        result = self._job(state, "change", change_id=uuid.uuid4().hex)
        if result["reboot_required"]:
            raise FleetError(f"{result['msg']}. Run the upgrade playbook")
        self._patch(self.client.node(state.name), lambda node: notes.patch(node, waits=None))
        self._patch(self.client.node(state.name), lambda node: notes.keep_clients_off(node, False))
        return result

    def converge(self) -> Json:
        """A node without a driver runs no GPU job, so it needs neither a cordon nor a slot of the budget."""
        found = self._survey(upgrade_os=False)
        needy = [state for state in found if state.needs or (state.settings and state.found and state.unfinished)]
        failures = states.failures(self.client) if needy else {}
        waiting = {state.name: why for state in needy if (why := self._obstacle(state, failures))}
        free = [state for state in needy if state.name not in waiting]
        bare, pending = (
            [state for state in free if state.lacks_driver],
            [state for state in free if not state.lacks_driver],
        )
        self._fetch(
            [state for state in free if state.needs and state.found["from_packages"] and not state.in_maintenance]
        )
        # Whether a pending node changes is for its maintenance to say: it may be busy.
        self.changed |= bool(bare)
        if not self.check_mode:
            canaries = {state.pool["name"]: state for state in reversed(bare)}.values()
            # On k3s and RKE2 the restart takes a server's API and etcd with it.
            alone = [state for state in bare if state in canaries or CONTROL_PLANE in labels_of(state.node)]
            for state in alone:
                self._each([state], self._bring_up, "The installation failed, so no further node was tried.")
            self._each(
                [state for state in bare if state not in alone], self._bring_up, "The driver could not be installed."
            )
        lines = [
            f"{state.name} waits for upgrade, since {waiting[state.name]}:"
            f" {'; '.join(state.needs.values()) or 'the OS'}"
            for state in needy
            if state.name in waiting
        ]
        return self._result(
            pending, free, lines=[*(f"{state.name}: {'; '.join(state.needs.values())}" for state in bare), *lines]
        )

    def _fetch(self, chosen: list[State]) -> dict[str, Json]:
        step = "predict" if self.check_mode else "prepare"
        return self._each(
            chosen, lambda state: self._job(state, step), "The packages cannot be had, so no node was touched."
        )

    def _guard_against_failed_versions(self, found: list[State]) -> None:
        """A version that failed is tried first on the node where it did, so that it costs no second node."""
        moving = [state for state in found if "driver" in state.needs]
        first = {state.name for state in found if state.unfinished and record.HOLD not in annotations_of(state.node)}
        for version, reasons in states.failures(self.client).items():
            takers = {state.name for state in moving if state.settings["version"] == version}
            if takers - set(reasons) and not first & set(reasons):
                name, reason = min(reasons.items())
                raise FleetError(
                    f"Driver {version} failed on {name}: {reason}. Choose another version, or try it there again with"
                    f" -e gpufleet_only_nodes={name}."
                )

    def prepare(self) -> Json:
        found = self._survey(self.fleet.upgrade.os)
        self._guard_against_failed_versions(found)
        # A node that is half changed has its downloads, and may be in another run's hands.
        unfinished = [state for state in found if state.unfinished]
        fresh = [
            state for state in found if state.found and (state.needs or state.upgrade_os) and state not in unfinished
        ]
        plans = self._fetch([state for state in fresh if state.found["from_packages"]])
        pending = [state for state in fresh if state.needs or plans.get(state.name, {}).get("updates")] + unfinished
        self.changed |= bool(pending)
        reboots = {
            state.name: why for state in pending if (why := table.reason_to_reboot(state, plans.get(state.name, {})))
        }
        lines = [table.plan_line(state, plans.get(state.name, {}), reboots.get(state.name)) for state in pending]
        return self._result(pending, pending, reboots=sorted(reboots), lines=lines, versions=table.versions(found))

    def record_failure(self, name: str, reason: str) -> Json:
        node = departure.find(self.client, name)
        if node and (version := notes.of(node)["waits"]):
            self._patch(
                node, lambda fresh: notes.patch(fresh, failed={**notes.of(fresh)["failed"], version: reason[:300]})
            )
        return {"changed": self.changed}

    def report(self, before: Json) -> Json:
        found = states.read(Readings(self.client, self.readings), self.fleet, self.pools, self.fleet.upgrade.os)
        concurrently(self._note, found)
        return {"changed": self.changed, "lines": table.lines(before, found), "versions": table.versions(found)}
