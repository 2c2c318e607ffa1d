"""What the description asks of the operator's configuration."""

from __future__ import annotations

import json
from dataclasses import dataclass, field

from ..._base.digests import digest
from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.types import Json
from ..._clients.kube.client import Client
from ..._description.pools import Pool
from ..._model.kube.objects import labels_of, name_of
from ..._model.kube.ownership import is_managed
from ..._model.metrics.counters import DEFAULTS, as_csv
from ..._plan import operator_parts
from ..._plan.gpu_operator import MIG_CONFIG, Operator
from ..._plan.operator_parts import OUR_NAMES
from ..._plan.survey import Survey
from . import taints
from .node_labels import POINTERS
from .teardown import replaced_in

TOLERATIONS, VERSION = "daemonsets.tolerations", "driver.version"
HOST_PID = "dcgmExporter.hostPID"
VIRTUAL_GPUS = {"name": "KUBERNETES_VIRTUAL_GPUS", "value": "true"}


@dataclass
class Settings:
    """`values` are by their path in its spec. A ConfigMap is named by its content, so that the operator restarts the pods that read it."""

    client: Client
    operator: Operator
    found: Survey
    values: Json = field(default_factory=dict)
    config_maps: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def _asked(self) -> list[tuple[Pool, Json]]:
        asked = (
            (pool, operator_parts.requests(self.operator, pool, self.found.operated(pool)))
            for pool in self.found.fleet.pools
        )
        return [(pool, requests) for pool, requests in asked if requests]

    def _config_map(self, name: str) -> Json | None:
        return self.client.get(f"/api/v1/namespaces/{self.operator.namespace}/configmaps/{name}")

    def _data(self, name: str | None) -> Json:
        return dict((self._config_map(name) or {}).get("data") or {}) if name else {}

    def _is_ours(self, name: str) -> bool:
        """One of our names that is gone is made again."""
        if not name.startswith(OUR_NAMES):
            return False
        live = self._config_map(name)
        return live is None or is_managed(live)

    def _theirs(self, path: str) -> str | None:
        name = self.operator.setting(path)
        return replaced_in(self.operator).get(path) if self._is_ours(str(name)) else name or None

    def _point(self, path: str, purpose: str, data: dict[str, str]) -> None:
        self.values[path] = name = f"{OUR_NAMES}{purpose}-{digest(data)}"
        self.config_maps.append(
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": name, "namespace": self.operator.namespace},
                "data": data,
            }
        )

    def _tolerations(self, pools: list[Pool]) -> None:
        # A list replaces the toleration that its pods have built in.
        present = self.operator.setting(TOLERATIONS) or [taints.GPU_TOLERATION]
        if lacking := taints.lacking(present, pools):
            self.values[TOLERATIONS] = [*present, *lacking]

    def _exporter(self, shared: bool) -> None:
        counters, path = self.found.fleet.monitoring.counters, "dcgmExporter.config.name"
        # A list of the user's own in the operator stays, unless the description has one.
        if counters != DEFAULTS or not self._theirs(path):
            self._point(path, "counters", {"dcgm-metrics.csv": as_csv(counters)})
        elif self.operator.setting(path) != self._theirs(path):
            self.values[path] = self._theirs(path)
        if not self.operator.setting("dcgmExporter.enablePodLabels") and not self.operator.setting(
            "dcgmExporter.podLabelAllowlistRegex"
        ):
            self.values |= {"dcgmExporter.enablePodLabels": True, "dcgmExporter.podLabelAllowlistRegex": ["^workload$"]}
        if shared:
            self._load_by_pod()

    def _load_by_pod(self) -> None:
        """The exporter finds a sharer's load by its processes and its pod's uid. Without either, it reads 0."""
        variables = self.operator.setting("dcgmExporter.env") or []
        theirs = next((entry for entry in variables if entry["name"] == VIRTUAL_GPUS["name"]), None)
        if theirs and theirs.get("value") == "false":
            return
        if not theirs:
            self.values["dcgmExporter.env"] = [*variables, VIRTUAL_GPUS]
        self.values[HOST_PID] = True
        # Only with one of these two does the operator let it read pods.
        if not self.values.get("dcgmExporter.enablePodLabels", self.operator.setting("dcgmExporter.enablePodLabels")):
            self.values["dcgmExporter.enablePodUID"] = True

    def _sharing(self, wanted: list[Json]) -> None:
        path = POINTERS["sharing"]
        earlier = {
            key: text for key, text in self._data(self.operator.setting(path)).items() if key.startswith(OUR_NAMES)
        }
        theirs = self._data(self._theirs(path))
        if not self.operator.setting("devicePlugin.config.default") and len(theirs) < 2:
            # The plugin gives a node without the label a ConfigMap's only entry. That must never be one of ours.
            self.values["devicePlugin.config.default"] = next(iter(theirs), "unshared")
            theirs = theirs or {"unshared": '{"version": "v1"}'}
        elif self.operator.setting("devicePlugin.config.default") == "unshared":
            theirs = {"unshared": '{"version": "v1"}', **theirs}
        self._point(
            path,
            "sharing",
            {**theirs, **earlier, **{entry["name"]: json.dumps(entry["content"], sort_keys=True) for entry in wanted}},
        )

    def _layouts_in(self, name: str | None) -> Json:
        import yaml

        try:
            return dict((yaml.safe_load(self._data(name).get("config.yaml", "")) or {}).get("mig-configs") or {})
        except (yaml.YAMLError, AttributeError, TypeError, ValueError):
            raise FleetError(
                f"The ConfigMap {self.operator.namespace}/{name} holds no mig-parted configuration. Repair it."
            ) from None

    def _layouts(self, wanted: list[Json]) -> None:
        """Every name that a node uses must stay known."""
        import yaml

        path = POINTERS["mig"]
        layouts = {
            "all-disabled": [{"devices": "all", "mig-enabled": False}],
            **self._layouts_in(self.operator.setting(path)),
        }
        layouts = {**self._layouts_in("default-mig-parted-config"), **layouts, **self._layouts_in(self._theirs(path))}
        for node in self.found.nodes:
            used = labels_of(node).get(MIG_CONFIG)
            # With no ConfigMap named, a node's manager reads the one that it generated.
            if (
                used
                and (used not in layouts or not self.operator.setting(path))
                and (generated := self._layouts_in(f"{name_of(node)}-mig-config").get(used))
            ):
                layouts[used] = generated
        layouts |= {entry["name"]: entry["content"] for entry in wanted}
        self._point(
            path,
            "mig",
            {"config.yaml": yaml.safe_dump({"version": "v1", "mig-configs": json.loads(json.dumps(layouts))})},
        )

    def _strategy(self, pools: list[Pool]) -> None:
        """It is one for the whole cluster, and a change renames the resources of every node that has slices."""
        present, wanted = (
            self.operator.setting("mig.strategy") or "single",
            {pool.mig_strategy for pool in pools} - {"none"},
        )
        needed = "mixed" if "mixed" in wanted or present == "mixed" else "single"
        if wanted and needed != present:
            if cut := [
                name_of(node)
                for node in self.found.nodes
                if labels_of(node).get(MIG_CONFIG, "all-disabled") != "all-disabled"
            ]:
                raise FleetError(
                    f"The pools need the MIG strategy {needed}, and {self.operator.title} has {present}. A change"
                    f" renames the resources of {listed(cut)}. Make it there when their jobs allow."
                )
            self.values["mig.strategy"] = needed
        if needed == "mixed" and (names := [pool.name for pool in pools if pool.mig_strategy == "single"]):
            self.warnings.append(
                f"The GPU Operator has one MIG strategy, mixed, so the slices of {listed(names)} are advertised as"
                " nvidia.com/mig-PROFILE."
            )

    def _version(self, asked: list[tuple[Pool, Json]]) -> None:
        versions = {requests["driver"]: pool.name for pool, requests in asked if requests["driver"]}
        if len(versions) > 1:
            raise FleetError(
                f"The pools {' and '.join(versions.values())} want different drivers, and {self.operator.title} has one"
                " version. Give both the same."
            )
        if versions:
            self.values[VERSION] = min(versions)

    def work_out(self) -> Settings:
        """From the whole description, whatever the run's reach."""
        asked = self._asked()
        self._tolerations([pool for pool, requests in asked if requests["driven"]])
        if any("exporter" in requests["driven"] for __, requests in asked):
            self._exporter(any((pool.replicas or 1) > 1 for pool, __ in asked))
        if sharing := [requests["sharing"] for __, requests in asked if requests["sharing"]]:
            self._sharing(sharing)
        if layouts := [requests["mig"] for __, requests in asked if requests["mig"]]:
            self._layouts(layouts)
            self._strategy([pool for pool, requests in asked if requests["mig"]])
        self._version(asked)
        self.values = {path: value for path, value in self.values.items() if value != self.operator.setting(path)}
        return self
