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
from ..._plan.model import NamedConfig, OperatorRequests
from ..._plan.operator_parts import OUR_NAMES
from ..._plan.survey import Survey
from . import taints
from .spec import COUNTERS_CONFIG, HOST_PID, LAYOUTS_CONFIG, SHARING_CONFIG, TOLERATIONS, VERSION, replaced_in

POD_LABELS = "dcgmExporter.enablePodLabels"
POD_LABELS_ALLOWED = "dcgmExporter.podLabelAllowlistRegex"
DEFAULT_SHARING = "devicePlugin.config.default"
UNSHARED = {"unshared": '{"version": "v1"}'}
NO_MIG = "all-disabled"
VIRTUAL_GPUS = {"name": "KUBERNETES_VIRTUAL_GPUS", "value": "true"}


@dataclass
class Settings:
    """The changes that the operator's configuration needs. `work_out` fills them in.

    `values` are by their path in the operator's spec.
    """

    client: Client
    operator: Operator
    found: Survey
    values: Json = field(default_factory=dict)
    config_maps: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def _asked(self) -> list[tuple[Pool, OperatorRequests]]:
        asked: list[tuple[Pool, OperatorRequests]] = []
        for pool in self.found.fleet.pools:
            if requests := operator_parts.requests(self.operator, pool, self.found.operated(pool)):
                asked.append((pool, requests))
        return asked

    def _config_map(self, name: str) -> Json | None:
        return self.client.get(f"/api/v1/namespaces/{self.operator.namespace}/configmaps/{name}")

    def _data(self, name: str | None) -> Json:
        return dict((self._config_map(name) or {}).get("data") or {}) if name else {}

    def _is_ours(self, name: str) -> bool:
        """Whether the ConfigMap is ours. One of our names that is gone counts, so that it is made again."""
        if not name.startswith(OUR_NAMES):
            return False
        live = self._config_map(name)
        return live is None or is_managed(live)

    def _theirs(self, path: str) -> str | None:
        """The user's own ConfigMap for this setting: the one in use, or the one that ours replaced."""
        name: str | None = self.operator.setting(path)
        if self._is_ours(str(name)):
            return replaced_in(self.operator).get(path)
        return name or None

    def _point(self, path: str, purpose: str, data: dict[str, str]) -> None:
        """Points the setting at a ConfigMap of ours. Its name follows its content, so a change restarts its pods."""
        name = f"{OUR_NAMES}{purpose}-{digest(data)}"
        self.values[path] = name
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
        counters = self.found.fleet.monitoring.counters
        # A list of the user's own in the operator stays, unless the description has one.
        if counters != DEFAULTS or not self._theirs(COUNTERS_CONFIG):
            self._point(COUNTERS_CONFIG, "counters", {"dcgm-metrics.csv": as_csv(counters)})
        elif self.operator.setting(COUNTERS_CONFIG) != self._theirs(COUNTERS_CONFIG):
            self.values[COUNTERS_CONFIG] = self._theirs(COUNTERS_CONFIG)
        if not self.operator.setting(POD_LABELS) and not self.operator.setting(POD_LABELS_ALLOWED):
            self.values |= {POD_LABELS: True, POD_LABELS_ALLOWED: ["^workload$"]}
        # With virtual GPUs on, the exporter follows no claim.
        if shared and not self.operator.uses_dra:
            self._load_by_pod()

    def _load_by_pod(self) -> None:
        """Lets the exporter tell each sharer's load. It needs their processes and pod uids, or it reads 0."""
        variables = self.operator.setting("dcgmExporter.env") or []
        theirs = next((entry for entry in variables if entry["name"] == VIRTUAL_GPUS["name"]), None)
        if theirs and theirs.get("value") == "false":
            return
        if not theirs:
            self.values["dcgmExporter.env"] = [*variables, VIRTUAL_GPUS]
        self.values[HOST_PID] = True
        # Only with one of these two does the operator let it read pods.
        if not self.values.get(POD_LABELS, self.operator.setting(POD_LABELS)):
            self.values["dcgmExporter.enablePodUID"] = True

    def _sharing(self, wanted: list[NamedConfig]) -> None:
        """The plugin's ConfigMap: the user's entries, ours that a node may still use, and the wanted ones."""
        in_use = self._data(self.operator.setting(SHARING_CONFIG))
        earlier = {key: text for key, text in in_use.items() if key.startswith(OUR_NAMES)}
        theirs = self._data(self._theirs(SHARING_CONFIG))
        default = self.operator.setting(DEFAULT_SHARING)
        if not default and len(theirs) < 2:
            # The plugin gives a node without the label a ConfigMap's only entry. That must never be one of ours.
            theirs = theirs or UNSHARED
            self.values[DEFAULT_SHARING] = next(iter(theirs))
        elif default == "unshared":
            theirs = {**UNSHARED, **theirs}
        ours = {entry["name"]: json.dumps(entry["content"], sort_keys=True) for entry in wanted}
        self._point(SHARING_CONFIG, "sharing", {**theirs, **earlier, **ours})

    def _layouts_in(self, name: str | None) -> Json:
        import yaml

        try:
            document = yaml.safe_load(self._data(name).get("config.yaml", "")) or {}
            return dict(document.get("mig-configs") or {})
        except (yaml.YAMLError, AttributeError, TypeError, ValueError):
            raise FleetError(
                f"The ConfigMap {self.operator.namespace}/{name} holds no mig-parted configuration. Repair it."
            ) from None

    def _layouts(self, wanted: list[NamedConfig]) -> None:
        """The MIG manager's ConfigMap: the wanted layouts, and every layout that a node may use already."""
        import yaml

        config_map = self.operator.setting(LAYOUTS_CONFIG)
        in_use = self._layouts_in(config_map)
        layouts = {
            **self._layouts_in("default-mig-parted-config"),
            NO_MIG: [{"devices": "all", "mig-enabled": False}],
            **in_use,
            **self._layouts_in(self._theirs(LAYOUTS_CONFIG)),
        }
        for node in self.found.nodes:
            used = labels_of(node).get(MIG_CONFIG)
            if not used or (config_map and used in layouts):
                continue
            # With no ConfigMap named, a node's manager reads the one that it generated.
            if generated := self._layouts_in(f"{name_of(node)}-mig-config").get(used):
                layouts[used] = generated
        layouts |= {entry["name"]: entry["content"] for entry in wanted}
        # Through JSON, so that no part becomes an alias of another.
        text = yaml.safe_dump({"version": "v1", "mig-configs": json.loads(json.dumps(layouts))})
        self._point(LAYOUTS_CONFIG, "mig", {"config.yaml": text})

    def _partitioned_nodes(self) -> list[str]:
        return [name_of(node) for node in self.found.nodes if labels_of(node).get(MIG_CONFIG, NO_MIG) != NO_MIG]

    def _strategy(self, pools: list[Pool]) -> None:
        """The cluster's one MIG strategy. A change renames the resources of every node that has slices."""
        present = self.operator.setting("mig.strategy") or "single"
        wanted = {pool.mig_strategy for pool in pools} - {"none"}
        needed = "mixed" if "mixed" in wanted or present == "mixed" else "single"
        if wanted and needed != present:
            if partitioned := self._partitioned_nodes():
                raise FleetError(
                    f"The pools need the MIG strategy {needed}, and {self.operator.title} has {present}. A change "
                    f"renames the resources of {listed(partitioned)}. "
                    "Change the strategy in the operator yourself, when their jobs allow."
                )
            self.values["mig.strategy"] = needed
        if needed == "mixed" and (names := [pool.name for pool in pools if pool.mig_strategy == "single"]):
            self.warnings.append(
                "The GPU Operator has one MIG strategy, mixed,"
                f" so the slices of {listed(names)} are advertised as nvidia.com/mig-PROFILE."
            )

    def _version(self, asked: list[tuple[Pool, OperatorRequests]]) -> None:
        versions = {requests["driver"]: pool.name for pool, requests in asked if requests["driver"]}
        if len(versions) > 1:
            raise FleetError(
                f"The pools {' and '.join(versions.values())} want different drivers,"
                f" and {self.operator.title} has one version. Give both the same."
            )
        if versions:
            self.values[VERSION] = min(versions)

    def work_out(self) -> Settings:
        """Fills in the changes from the whole description, whatever the run's scope."""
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
