"""The query endpoint of an Azure Monitor workspace, with our Azure sign-in."""

from __future__ import annotations

import functools
import os
import threading
from http import HTTPStatus
from typing import Any
from urllib.error import HTTPError

from ..._base import clock
from ..._base.errors import FleetError, not_none
from ..._base.progress import Wait, showing
from ..._base.types import Json
from ..._description.aks_sign_in import UNDESCRIBED, AksTarget
from ..._description.metric_source import Source, Workspace
from ..prometheus import Prometheus
from . import sign_in

RENEW_BEFORE = 300
# Azure counts a client's queries over this many seconds.
THROTTLING_WINDOW = 30
MOST_PAUSES = 4


def _require_same_cloud(chosen: sign_in.SignIn, workspace: Workspace) -> None:
    """One cloud's token must not reach another."""
    for cloud, (endpoint, authority) in sign_in.CLOUDS.items():
        is_chosen = chosen.endpoint == endpoint or chosen.authority == authority
        if is_chosen and cloud != workspace.cloud.lower():
            raise FleetError(
                f"The workspace is in {workspace.cloud}, and the Azure sign-in is for another cloud."
                f" Set cloud (in gpufleet_aks) or AZURE_CLOUD_ENVIRONMENT to {workspace.cloud}."
            )


class Tokens:
    """The token for a workspace. It is kept until shortly before its end, since each one may start az."""

    def __init__(self, target: AksTarget, workspace: Workspace) -> None:
        self._target = target
        self._workspace = workspace
        self._lock = threading.Lock()
        self._token = ""
        self._expires = 0.0

    @functools.cached_property
    def _signed_in(self) -> tuple[sign_in.SignIn, Any]:
        chosen = sign_in.resolve(self._target, os.environ)
        _require_same_cloud(chosen, self._workspace)
        return chosen, sign_in.credential(chosen)

    def _renew(self) -> None:
        chosen, credential = self._signed_in
        from azure.core.exceptions import AzureError

        try:
            self._token, self._expires = credential.get_token(f"{self._workspace.audience}/.default")
        except (AzureError, OSError, ValueError) as error:
            raise sign_in.failure(chosen, error) from None

    def current(self) -> str:
        with self._lock:
            if clock.now() > self._expires - RENEW_BEFORE:
                self._renew()
            return self._token


class AzureMonitor(Prometheus):
    """A workspace. It answers queries, and lists no rules, targets or Alertmanagers."""

    def __init__(self, source: Source, target: AksTarget | None) -> None:
        super().__init__(None, not_none(source.url), "gpufleet_prometheus_url", source)
        self._tokens = None
        if "authorization" not in map(str.lower, source.headers):
            self._tokens = Tokens(target or UNDESCRIBED, not_none(source.workspace))
            self.if_refused = "Give the Azure identity the role Monitoring Data Reader on the workspace"

    def _headers(self) -> dict[str, str]:
        if not self._tokens:
            return self.source.headers
        return {**self.source.headers, "Authorization": f"Bearer {self._tokens.current()}"}

    def _send(self, request: Json, headers: dict[str, str]) -> Json:
        for __ in range(MOST_PAUSES):
            try:
                return super()._send(request, headers)
            except HTTPError as error:
                if error.code != HTTPStatus.TOO_MANY_REQUESTS:
                    raise
                error.close()
            with showing(Wait("Azure Monitor to accept queries again", THROTTLING_WINDOW)):
                clock.sleep(THROTTLING_WINDOW)
        return super()._send(request, headers)

    def rule_errors(self) -> list[str]:
        return []

    def scrape_errors(self) -> dict[str, str]:
        return {}

    def alertmanagers(self) -> list[str]:
        raise FleetError("Azure Monitor sends them to the action group of each rule, which was not read")
