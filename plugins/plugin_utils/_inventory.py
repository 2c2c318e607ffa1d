"""Where an inventory describes the fleet. The playbooks run on localhost, which sees only its own groups' variables."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.inventory.group import Group
from ansible.vars.plugins import get_vars_from_inventory_sources, get_vars_from_path

from ..module_utils._base.errors import FleetError
from ..module_utils._base.text import listed
from ..module_utils._base.types import Params
from ..module_utils._description import scope, variables
from ._paths import folder_of
from ._variable_names import PREFIX

POOLS = f"{PREFIX}pools"
CLUSTER = (f"{PREFIX}kubeconfig", f"{PREFIX}context")
# The other settings, such as gpufleet_upgrade_evict, are read on each node too, and may differ by group.
FLEET_WIDE = (*(PREFIX + key for key in (*variables.FLEET, *scope.LIMITS, "agent")), *CLUSTER)
FIX = "Put one fleet's variables into group_vars/all, and give each fleet an inventory of its own."


@dataclass(frozen=True)
class Place:
    """A group or a host, with its fleet-wide variables. Of two that localhost sees, the higher rank wins."""

    title: str
    variables: Params
    is_seen: bool
    rank: tuple[int, int] | None = None
    is_global: bool = False


class Inventory:
    def __init__(self, task: Any, task_vars: Params) -> None:
        self.manager, self.loader, self.task_vars = task.get_variable_manager(), task.get_loader(), task_vars
        self.inventory = self.manager._inventory
        self.sources = task_vars.get("ansible_inventory_sources", [])
        self.localhost = self.inventory.get_host(task_vars["inventory_hostname"])
        self.places = [place for place in self._places() if place.variables]

    def _variables(self, entity: Any) -> Params:
        try:
            beside_inventory = get_vars_from_inventory_sources(self.loader, self.sources, [entity], "task")
            beside_playbook = get_vars_from_path(self.loader, self.loader.get_basedir(), [entity], "task")
        except AnsibleError:
            # Such as another group's vault, which this run needs no password for.
            beside_inventory, beside_playbook = {}, {}
        found = {**entity.vars, **beside_inventory, **beside_playbook}
        return {name: found[name] for name in FLEET_WIDE if name in found}

    def _unlisted_groups(self) -> list[str]:
        """Those with a file in group_vars, and no entry in the inventory."""
        folders = (folder_of(source) for source in self.sources if "," not in source)
        names = {path.stem for folder in folders for path in Path(folder, "group_vars").glob("[!.]*")}
        return sorted(names - set(self.inventory.groups))

    def _host(self, host: Any) -> Place:
        found = self._variables(host)
        # Our inventory plugin tells the node connection its cluster in this way.
        # A later source may choose another connection.
        is_from_plugin = any(group.name == "gpufleet_nodes" for group in host.get_groups())
        if is_from_plugin or host.vars.get("ansible_connection") == "gpufleet.cluster.node":
            found = {name: value for name, value in found.items() if name not in CLUSTER}
        return Place(f"the host {host.name}", found, host.name == self.localhost.name)

    def _places(self) -> Iterator[Place]:
        own = {"all", *(group.name for group in self.localhost.get_groups())}
        for name, group in self.inventory.groups.items():
            rank = (group.depth, group.priority)
            yield Place(f"the group {name}", self._variables(group), name in own, rank, is_global=name == "all")
        yield from map(self._host, {**self.inventory.hosts, self.localhost.name: self.localhost}.values())
        # Several inventories may share one group_vars, so these count only where nothing else describes a fleet.
        if POOLS not in self.task_vars:
            for name in self._unlisted_groups():
                yield Place(f"group_vars/{name}", self._variables(Group(name)), is_seen=False)

    def _chosen(self) -> set[str]:
        """What the run was given with -e or by its play, whatever the inventory says."""
        inherited = {name for place in self.places if place.is_seen for name in place.variables}
        return {
            name
            for name in FLEET_WIDE
            if name in self.manager.extra_vars or (name in self.task_vars and name not in inherited)
        }

    def _check_unseen(self, place: Place, chosen: set[str]) -> None:
        if POOLS in chosen and POOLS in place.variables:
            return
        differing = [
            name
            for name, value in place.variables.items()
            if name not in self.task_vars or self.task_vars[name] != value
        ]
        if ignored := [name for name in differing if name not in chosen]:
            raise FleetError(
                f"This run would ignore {listed(ignored)} of {place.title}: it runs on localhost, "
                f"which those variables do not apply to. {FIX}"
            )

    def _check_same_rank(self, first: Place, second: Place, chosen: set[str]) -> None:
        if not first.rank or first.rank != second.rank:
            return
        shared = [name for name in first.variables if name in second.variables and name not in chosen]
        if differing := [name for name in shared if first.variables[name] != second.variables[name]]:
            raise FleetError(
                f"localhost is in {first.title} and {second.title}, which differ in {listed(differing)}. "
                f"One would be ignored. {FIX}"
            )

    def check(self, arguments: Collection[str]) -> None:
        """Refuses a description that the run would ignore. `arguments` are the variables that the task replaces."""
        chosen = {*self._chosen(), *arguments}
        for place in self.places:
            if not place.is_seen:
                self._check_unseen(place, chosen)
        for first, second in combinations((place for place in self.places if place.is_seen), 2):
            self._check_same_rank(first, second, chosen)

    def of_localhost_alone(self) -> set[str]:
        """The variables that a node would not see."""
        return {name for place in self.places if place.is_seen and not place.is_global for name in place.variables}
