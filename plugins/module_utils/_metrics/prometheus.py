"""Asking Prometheus: through the API server, or at the user's URL."""

from __future__ import annotations

import json
from collections.abc import Iterable
from http.client import HTTPException
from typing import Any
from urllib.parse import urlencode

from ansible.module_utils.urls import open_url

from .._common import APP, MONITORING_NAMESPACE, FleetError, Json
from .._kube.client import Client
from .._kube.objects import full_name, labels_of, name_of
from .names import ACTIVITY, PLACE_LABELS, READINGS, WITNESSES
from .scrape import DeviceKey, Series, by_device

KEPT_LABELS = ", ".join(("job, instance, gpu, UUID, uuid, GPU_I_ID, GPU_I_PROFILE, namespace, pod, pod_namespace, pod_name, exported_pod", *PLACE_LABELS))
NOT_SERVERS = ("operator", "exporter", "adapter", "alertmanager", "pushgateway", "state-metrics")


def service_proxy(name: str) -> str:
    return f"/api/v1/namespaces/{MONITORING_NAMESPACE}/services/{name}:http/proxy"


def _any_of(names: Iterable[str], *matchers: str) -> str:
    return "{" + ", ".join((f'__name__=~"{"|".join(names)}"', *matchers)) + "}"


class Prometheus:
    """`address` is a URL, or a path of the API server."""

    def __init__(self, client: Client, address: str, title: str) -> None:
        self.client, self.address, self.title = client, address, title

    def _get(self, route: str, **query: Any) -> Json:
        try:
            if self.address.startswith("/"):
                return dict(self.client.request("GET", f"{self.address}/api/v1/{route}", tries=2, **query)["data"])
            return dict(json.load(open_url(f"{self.address}/api/v1/{route}?{urlencode(query)}", timeout=60, force_basic_auth=True))["data"])
        except OSError as error:
            raise FleetError(str(error)) from None
        except (ValueError, KeyError, TypeError, HTTPException):
            raise FleetError("the answer is not Prometheus's") from None

    def query(self, promql: str) -> list[Json]:
        return list(self._get("query", query=promql)["result"])

    def witnesses(self) -> list[str]:
        stored = {row["metric"]["__name__"] for row in self.query(f"count by (__name__) ({_any_of(WITNESSES)})")}
        return [name for name in WITNESSES if name in stored]

    def devices(self, witness: str) -> dict[DeviceKey, Series]:
        return by_device(row["metric"] for row in self.query(f"count by ({KEPT_LABELS}) ({witness})"))

    def frozen_gpus(self) -> set[str]:
        """A GPU uses energy even at rest, so a counter that has stood still for five minutes is not the GPU's."""
        queries = (f"max by (UUID) (changes({name}[5m])) == 0 and on (UUID) {name} offset 5m > 0" for name in READINGS["energy_j"].names)
        return {row["metric"].get("UUID") for row in self.query(" or ".join(f"({query})" for query in queries))}

    def activity_of(self, namespace: str, pod: str) -> float | None:
        """None where no utilisation is collected."""
        rows = self.query(f"max({_any_of(ACTIVITY, f'namespace={json.dumps(namespace)}', f'pod={json.dumps(pod)}')})")
        return float(rows[0]["value"][1]) if rows else None

    def scrape_errors(self) -> dict[str, str]:
        """By the target's host."""
        targets = self._get("targets", state="active")["activeTargets"]
        return {target["labels"]["instance"].rpartition(":")[0].strip("[]"): target["lastError"] for target in targets if target.get("lastError")}


def candidates(client: Client) -> list[Prometheus]:
    """The Services that look like a Prometheus server."""
    found = []
    for service in client.all_of("v1", "Service"):
        labels, name = labels_of(service), name_of(service)
        ports = service["spec"].get("ports") or []
        named = "prometheus" in f"{name} {labels.get(APP)} {labels.get('app')}"
        port = next((port for port in ports if 9090 in (port["port"], port.get("targetPort"))), None)
        # The stack's chart puts "prometheus" into the name of every Service, and only the server has this port.
        if named and port and not name.endswith(NOT_SERVERS):
            path = f"/api/v1/namespaces/{service['metadata']['namespace']}/services/{name}:{port.get('name') or port['port']}/proxy"
            found.append(Prometheus(client, path, full_name(service)))
    return found
