"""Asking Prometheus: ours through the API server, or the user's at its URL."""

from __future__ import annotations

import json
from collections.abc import Iterable
from http.client import HTTPException
from typing import Any
from urllib.parse import urlencode

from ansible.module_utils.urls import open_url

from .._common import MONITORING_NAMESPACE, FleetError, Json
from .._kube.client import Client
from .counters import ACTIVITY
from .scrape import DeviceKey, Series, by_device

KEPT_LABELS = "job, instance, UUID, GPU_I_ID, namespace, pod, exported_pod"


def service_proxy(name: str) -> str:
    return f"/api/v1/namespaces/{MONITORING_NAMESPACE}/services/{name}:http/proxy"


class Prometheus:
    def __init__(self, client: Client, url: str | None) -> None:
        self.client = client
        self.url = url

    def _get(self, route: str, **query: Any) -> Json:
        try:
            if self.url:
                return dict(json.load(open_url(f"{self.url}/api/v1/{route}?{urlencode(query)}", timeout=60, force_basic_auth=True))["data"])
            return dict(self.client.request("GET", f"{service_proxy('prometheus')}/api/v1/{route}", tries=2, **query)["data"])
        except OSError as error:
            raise FleetError(str(error)) from None
        except (ValueError, KeyError, TypeError, HTTPException):
            raise FleetError("the answer is not Prometheus's") from None

    def query(self, promql: str) -> list[Json]:
        return list(self._get("query", query=promql)["result"])

    def devices(self, witnesses: Iterable[str]) -> dict[str, dict[DeviceKey, Series]]:
        return {name: by_device(row["metric"] for row in self.query(f"count by ({KEPT_LABELS}) ({name})")) for name in witnesses}

    def activity_of(self, namespace: str, pod: str) -> float | None:
        """None where no utilisation is collected."""
        rows = self.query(f'max({{__name__=~"{"|".join(ACTIVITY)}", namespace={json.dumps(namespace)}, pod={json.dumps(pod)}}})')
        return float(rows[0]["value"][1]) if rows else None

    def scrape_errors(self) -> dict[str, str]:
        """By node, for the targets that have that label."""
        targets = self._get("targets", state="active")["activeTargets"]
        return {target["labels"]["node"]: target["lastError"] for target in targets if target.get("lastError") and "node" in target["labels"]}
