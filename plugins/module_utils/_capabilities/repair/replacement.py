"""Replacing one machine of an AKS pool: delete it, bring the count back, and wait for the new node.

Each step is noted in the ledger first, so that another run can finish the work when the old Node is gone.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace

from ..._base import clock
from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.types import Json
from ..._clients.azure import discovery, machines, pool_plan, pools
from ..._clients.azure.client import ENDED, Arm, Write, state_of
from ..._clients.kube.client import Client
from ..._description.description import Fleet
from ..._maintenance import departure
from ..._maintenance.turn import Turn
from ..._model.azure import identity, images
from ..._model.azure.identity import AGENT_POOL
from ..._model.kube.objects import is_ready, labels_of, name_of
from ..._model.records import maintenance_record
from ..._model.records.ledger_record import Replacement
from ..._plan import aks_cluster, aks_reboots
from . import replacement_notes as notes

Pending = Replacement
KARPENTER_POOL = "karpenter.sh/nodepool"
VM_SIZE = "node.kubernetes.io/instance-type"
POLL_SECONDS = 5


class NoNewNode(FleetError):
    """The old machine is gone, and no new one is due. The note has been removed, so there is nothing to resume."""


def is_possible(node: Json) -> bool:
    """Whether the node is a machine of an AKS node pool. Karpenter makes and deletes its own."""
    labels = labels_of(node)
    is_in_azure = identity.place_of(node["spec"].get("providerID", "")) is not None
    return is_in_azure and bool(labels.get(AGENT_POOL)) and KARPENTER_POOL not in labels


def _cluster(client: Client, fleet: Fleet, provider_id: str) -> aks_cluster.Cluster:
    return aks_cluster.read(client, replace(fleet, aks=fleet.aks or discovery.cluster_of(provider_id)))


def _connect(client: Client, fleet: Fleet, provider_id: str) -> Arm:
    return _cluster(client, fleet, provider_id).arm


def _version(pool: Json) -> str:
    return f"{pool['properties'].get('orchestratorVersion')} {images.of_pool(pool)}"


def _node_uids(client: Client, pool: str) -> list[str]:
    return [node["metadata"]["uid"] for node in aks_cluster.nodes_of(client, pool)]


def _require_ours_to_change(fleet: Fleet, node: Json) -> None:
    name = name_of(node)
    if not is_possible(node):
        raise FleetError(f"{name} is not in an AKS node pool. Replace it with the tool that made it.")
    for pool in fleet.pools:
        if pool.aks and pool.aks["name"] == labels_of(node)[AGENT_POOL] and not pool.aks["manage"]:
            raise FleetError(
                f"Pool {pool.name} has manage: false, so gpufleet does not change it in Azure. "
                f"Have its owner replace {name}, with az aks nodepool delete-machines."
            )


def _first_note(client: Client, fleet: Fleet, node: Json) -> Replacement:
    """What there is to note of the node. It raises for whatever would keep its machine from being replaced."""
    _require_ours_to_change(fleet, node)
    name, labels, provider_id = name_of(node), labels_of(node), node["spec"]["providerID"]
    pool_name, vm_size = labels[AGENT_POOL], labels.get(VM_SIZE, "")
    arm = _connect(client, fleet, provider_id)
    pool = arm.get(pools.resource(arm, pool_name))
    under_way = {other: note for other, note in notes.read(client).items() if note["pool"] == pool_name}
    earlier = under_way.get(name)
    if earlier and earlier["uid"] == node["metadata"]["uid"] and earlier["stage"] != "noted":
        return earlier
    if not pool or name not in machines.names(arm, pool_name):
        raise FleetError(
            f"{arm.cluster.title} has no machine {name} in a pool {pool_name}."
            f" If the machine is gone, remove its Node with kubectl delete node {name}."
        )
    pools.require_healthy(pool, pool_name)
    if state_of(pool) not in ENDED and all(note["stage"] == "noted" for note in under_way.values()):
        raise FleetError(f"Pool {pool_name} is {state_of(pool)} in Azure. Run repair again when that has ended.")
    machines.require_real_deletion(pool)
    return Replacement(
        pool=pool_name,
        machine=name,
        provider_id=provider_id,
        vm_size=vm_size,
        uid=node["metadata"]["uid"],
        time=clock.now(),
        stage="noted",
        count=machines.count_of(pool, vm_size),
        version=_version(pool),
        nodes=_node_uids(client, pool_name),
    )


def check(client: Client, fleet: Fleet, node: Json) -> None:
    """Refuses, with no write, a machine that cannot be replaced now."""
    _first_note(client, fleet, node)


def begin(turn: Turn, node: Json) -> None:
    note = _first_note(turn.client, turn.fleet, node)
    turn.renew_slot()
    notes.add(turn.client, name_of(node), note)


def pending(client: Client) -> dict[str, Pending]:
    """By the old node's name."""
    return notes.read(client)


def forget(client: Client, name: str) -> None:
    notes.remove(client, name)


def cancel(client: Client, name: str) -> bool:
    """Drops the note, unless Azure may have been asked to delete the machine."""
    return notes.remove(client, name, only_at="noted")


@dataclass(frozen=True)
class _Steps:
    """The steps of one replacement. Each reads the note and the pool anew, since other runs change both."""

    arm: Arm
    client: Client
    name: str
    pool: str

    def note(self) -> Replacement:
        return notes.find(notes.read(self.client), self.name)

    def _has_old_machine(self, note: Replacement) -> bool:
        """Another Node under the same name is a new or a reimaged machine, which may have jobs."""
        node = departure.find(self.client, self.name)
        if node and node["metadata"]["uid"] != note["uid"]:
            return False
        return note["machine"] in machines.names(self.arm, self.pool)

    def _deletion(self, pool: Json | None) -> Write | None:
        note = self.note()
        if not pool or not self._has_old_machine(note):
            return None
        node = departure.find(self.client, self.name)
        if node and not maintenance_record.stayed_cordoned(node):
            raise FleetError(
                f"{self.name} is no longer cordoned by this repair, so pods may have landed on it, "
                "and it was not deleted. Run repair again to drain it."
            )
        if note["stage"] == "noted":
            pools.require_healthy(pool, self.pool)
        machines.require_real_deletion(pool)
        count = machines.count_of(pool, note["vm_size"])
        notes.start_deletion(self.client, self.name, count, _version(pool), _node_uids(self.client, self.pool))
        return machines.deletion(note["machine"])

    def _step_back_if_untouched(self) -> None:
        """Lets the note be cancelled again, where Azure has refused or was never asked."""
        pool = self.arm.get(pools.resource(self.arm, self.pool))
        if pool and state_of(pool) == "Succeeded" and self._has_old_machine(self.note()):
            notes.set_stage(self.client, self.name, "noted")

    def delete(self) -> None:
        if self.note()["stage"] not in ("noted", "deleting"):
            return
        try:
            pool = self.arm.converge(pools.resource(self.arm, self.pool), self._deletion)
        except FleetError:
            with contextlib.suppress(FleetError):
                self._step_back_if_untouched()
            raise
        if pool and self._has_old_machine(self.note()):
            raise FleetError(f"Pool {self.pool} still has the machine {self.name}. Run repair again to go on.")
        notes.set_stage(self.client, self.name, "deleted")

    def _scaling(self, pool: Json | None) -> Write | None:
        if not pool:
            raise NoNewNode(f"the pool {self.pool} has been deleted")
        known = notes.read(self.client)
        note = notes.find(known, self.name)
        vacancies = notes.vacancies(known, note).values()
        count = machines.count_of(pool, note["vm_size"])
        if count < note["count"] - len(vacancies):
            raise NoNewNode(f"the pool {self.pool} has been scaled down to {count} meanwhile")
        most = pool["properties"].get("maxCount")
        if most is not None and count < note["count"] and most < note["count"]:
            raise NoNewNode(f"the pool {self.pool} may have no more than {most}")
        # Any PUT takes up the operation that failed. An upgrade would go on to drain nodes.
        is_our_failure = _version(pool) == note["version"] and any(other["stage"] == "scaling" for other in vacancies)
        if count >= note["count"] and not (pool_plan.has_failed(pool) and is_our_failure):
            return None
        if not is_our_failure:
            pools.require_healthy(pool, self.pool)
        notes.set_stage(self.client, self.name, "scaling")
        return machines.scaling(pool, note["vm_size"], max(count, note["count"]))

    def _claim(self) -> str | None:
        vm_size = self.note()["vm_size"]
        nodes = aks_cluster.nodes_of(self.client, self.pool)
        ready = [node for node in nodes if is_ready(node) and labels_of(node).get(VM_SIZE, "") == vm_size]
        return notes.claim_new_node(self.client, self.name, ready)

    def add(self, seconds: float) -> str:
        try:
            self.arm.converge(pools.resource(self.arm, self.pool), self._scaling)
        except NoNewNode:
            # It may have come before the pool was changed.
            if new_node := self._claim():
                return new_node
            raise
        for __ in attempts(seconds, POLL_SECONDS, waiting_for=f"a new Ready node in pool {self.pool}"):
            if new_node := self._claim():
                return new_node
        raise FleetError(f"Pool {self.pool} has no new Ready node after {seconds:.0f} s. Look at it in Azure.")


def _new_node(client: Client, fleet: Fleet, name: str, seconds: float) -> str:
    note = notes.find(notes.read(client), name)
    if "new_node" in note:
        if not departure.find(client, note["new_node"]):
            raise NoNewNode(f"{note['new_node']}, which took its place, has left the cluster too")
        return note["new_node"]
    steps = _Steps(_connect(client, fleet, note["provider_id"]), client, name, note["pool"])
    steps.delete()
    try:
        return steps.add(seconds)
    except NoNewNode:
        raise
    except FleetError as error:
        raise FleetError(
            f"The machine {name} is gone, and no new one is there yet. {error} Running repair again resumes here."
        ) from None


def finish(client: Client, fleet: Fleet, name: str, seconds: float) -> str:
    """The new node's name. It has `seconds` to become Ready. Azure's operations have the timeout of gpufleet_aks."""
    try:
        return _new_node(client, fleet, name, seconds)
    except NoNewNode as cause:
        forget(client, name)
        raise NoNewNode(f"The machine {name} is gone, and no new one is added: {cause}.") from None


def await_reboot(client: Client, fleet: Fleet, new_node: Json) -> None:
    """AKS reboots a new MIG node once, which would fail its test. One that stays down is for the test to report."""
    cluster, pool = _cluster(client, fleet, new_node["spec"]["providerID"]), labels_of(new_node)[AGENT_POOL]
    if pool in cluster.pools:
        aks_reboots.wait(cluster, pool, cluster.pools[pool])
