"""Azure Resource Manager for one cluster: reads, the one way to write, and waiting for operations."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from ..._base import replies
from ..._base.errors import FleetError
from ..._base.progress import Wait, showing
from ..._base.types import Json
from ..._description.aks_sign_in import AksTarget
from . import sign_in
from .errors import AzureError, explain, one_line

API_VERSION = "2026-09-01"
ENDED = ("Succeeded", "Failed", "Canceled")
TRIES = 5
# Azure gives back one PUT a minute for each pool.
LONGEST_PAUSE = 60
LONGEST_POLL = 15


class Write(NamedTuple):
    method: str
    body: Json | None = None
    action: str = ""


@dataclass
class Round:
    """What one round of polling has learnt: the least pause that Azure asks for, and how far the work is."""

    retry_after: float = 0
    state: str = ""

    def note_refusal(self, error: AzureError) -> None:
        self.retry_after, self.state = error.retry_after, f"it answered {error.status or 'nothing'}, and is asked again"


class Resource(NamedTuple):
    title: str
    path: str
    api_version: str = API_VERSION


class StillRunning(FleetError):
    """The wait has timed out, and the operation goes on in Azure."""


def state_of(item: Json) -> str:
    return str(item["properties"].get("provisioningState", "Succeeded"))


def _precondition(current: Json | None, write: Write) -> dict[str, str]:
    if current is None:
        return {"If-None-Match": "*"}
    tag = current.get("eTag") or current["properties"].get("eTag")
    return {"If-Match": tag} if tag and not write.action else {}


def _retry_after(headers: Mapping[str, str]) -> int:
    return int(headers["Retry-After"]) if headers.get("Retry-After", "").isdigit() else 0


def _host(url: str) -> str:
    return urlsplit(url).netloc.lower().removesuffix(":443")


class Arm:
    """A signed-in client of Azure Resource Manager, for one AKS cluster."""

    def __init__(self, target: AksTarget) -> None:
        self.sign_in = sign_in.resolve(target, os.environ)
        self.timeout: float = target["timeout"]
        self.subscription = f"/subscriptions/{self.sign_in.subscription_id}"
        group, name = target["resource_group"], target["cluster"]
        providers = f"{self.subscription}/resourceGroups/{quote(group)}/providers"
        self.cluster = Resource(
            f"The cluster {group}/{name}", f"{providers}/Microsoft.ContainerService/managedClusters/{name}"
        )
        credential = sign_in.credential(self.sign_in)
        from azure.core import PipelineClient
        from azure.core.pipeline.policies import BearerTokenCredentialPolicy, UserAgentPolicy

        # No retry policy: it would send a body again that has gone stale.
        policies = [
            UserAgentPolicy("gpufleet"),
            BearerTokenCredentialPolicy(credential, f"{self.sign_in.endpoint}/.default"),
        ]
        options: Json = {
            "policies": policies,
            "connection_verify": self.sign_in.ca_bundle or True,
            "connection_timeout": 30,
            "read_timeout": 120,
        }
        self._pipeline: PipelineClient = PipelineClient(self.sign_in.endpoint, **options)  # type: ignore[type-arg]

    def child(self, title: str, path: str, api_version: str = API_VERSION) -> Resource:
        return Resource(title, f"{self.cluster.path}/{path}", api_version)

    def _url(self, resource: Resource, action: str = "", **query: str) -> str:
        parameters = urlencode({"api-version": resource.api_version, **query}, quote_via=quote)
        return f"{self.sign_in.endpoint}{resource.path}{action}?{parameters}"

    def _send(
        self, title: str, method: str, url: str, body: Json | None = None, headers: dict[str, str] | None = None
    ) -> tuple[Json, Mapping[str, str]]:
        from azure.core.exceptions import AzureError as LibraryError
        from azure.core.exceptions import ClientAuthenticationError
        from azure.core.rest import HttpRequest

        # The token goes with every request.
        if _host(url) != _host(self.sign_in.endpoint):
            raise FleetError(
                f"{title}: Azure's reply points to {urlsplit(url).hostname}, which is not the endpoint."
                " It was not followed."
            )
        try:
            request = HttpRequest(method, url, json=body, headers={"Accept": "application/json", **(headers or {})})
            response = self._pipeline.send_request(request, stream=True)
            content = replies.join(response.iter_bytes(), replies.AZURE, f"{title}: Azure's reply")
        except (ClientAuthenticationError, OSError, ValueError) as error:
            raise sign_in.failure(self.sign_in, error) from None
        except LibraryError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise FleetError(f"The certificate of {self.sign_in.endpoint} is not trusted. Set ca_bundle.") from None
            raise AzureError(
                f"{self.sign_in.endpoint} cannot be reached: {one_line(error)}. Check the network.", 0
            ) from None
        try:
            reply = dict(json.loads(content or "{}"))
        except (ValueError, TypeError):
            raise AzureError(
                f"{title}: Azure answered {response.status_code}, and not with JSON. Check the endpoint.",
                response.status_code,
            ) from None
        if response.status_code >= 300:
            raise AzureError(f"{title}: {explain(reply)}", response.status_code, reply, _retry_after(response.headers))
        return reply, response.headers

    def _pauses(self, title: str, longest: float, seconds: float | None = None) -> Iterator[Round]:
        """Rounds with growing pauses, until the timeout."""
        allowed = self.timeout if seconds is None else seconds
        deadline, pause = time.monotonic() + allowed, 0.5
        wait = Wait(f"Azure to finish with {title}", allowed)
        while True:
            this_round = Round()
            yield this_round
            if time.monotonic() + this_round.retry_after > deadline:
                raise StillRunning(
                    f"{title} is still busy after {allowed:.0f} s. Run again to go on waiting, or raise the timeout."
                )
            wait.update(this_round.state)
            with showing(wait):
                time.sleep(max(pause, this_round.retry_after))
            pause = min(pause * (1.2 if longest == LONGEST_POLL else 2), longest)

    def _read(self, title: str, url: str, method: str = "GET") -> tuple[Json, Mapping[str, str]]:
        for tried, this_round in enumerate(self._pauses(title, LONGEST_PAUSE), 1):
            try:
                return self._send(title, method, url)
            except AzureError as error:
                if not error.is_transient or (error.status != 429 and tried >= TRIES):
                    raise
                this_round.note_refusal(error)
        raise AssertionError

    def ask(self, resource: Resource, action: str = "", method: str = "GET", **query: str) -> Json:
        """A request that changes nothing."""
        return self._read(resource.title, self._url(resource, action, **query), method)[0]

    def get(self, resource: Resource) -> Json | None:
        try:
            return self.ask(resource)
        except AzureError as error:
            if error.status == 404:
                return None
            raise

    def each(self, resource: Resource, **query: str) -> Iterator[Json]:
        url = self._url(resource, **query)
        while url:
            page = self._read(resource.title, url)[0]
            yield from page.get("value") or []
            url = page.get("nextLink") or ""

    def running_cluster(self) -> Json:
        cluster = self.ask(self.cluster)
        if cluster["properties"].get("powerState", {}).get("code") == "Stopped":
            raise FleetError(f"{self.cluster.title} is stopped. Start it, and run again.")
        return cluster

    def settled(self, resource: Resource, seconds: float | None = None) -> Json | None:
        """The resource once no operation runs on it, whoever started that."""
        for this_round in self._pauses(resource.title, LONGEST_POLL, seconds):
            current = self.get(resource)
            if not current or state_of(current) in ENDED:
                return current
            this_round.state = f"it is {state_of(current)}"
        raise AssertionError

    def _await(self, title: str, url: str, seconds: float | None) -> None:
        for this_round in self._pauses(title, LONGEST_POLL, seconds):
            operation, headers = self._read(title, url)
            if operation.get("status") == "Succeeded":
                return
            if operation.get("status") in ENDED:
                raise FleetError(f"{title}: the operation ended as {operation['status']}. {explain(operation)}")
            this_round.retry_after = _retry_after(headers)
            this_round.state = f"the operation is {operation.get('status')}"

    def converge(
        self, resource: Resource, decide: Callable[[Json | None], Write | None], seconds: float | None = None
    ) -> Json | None:
        """Read, compare, write, and wait. Returns the resource afterwards.

        Every try reads and decides anew, so that nothing stale is sent.
        """
        failures = 0
        for this_round in self._pauses(resource.title, LONGEST_PAUSE, seconds):
            current = self.settled(resource, seconds)
            write = decide(current)
            if not write:
                return current
            try:
                headers = self._send(
                    resource.title,
                    write.method,
                    self._url(resource, write.action),
                    write.body,
                    _precondition(current, write),
                )[1]
            except AzureError as error:
                failures += not error.is_contention
                if not error.is_contention and (not error.is_transient or failures >= TRIES):
                    raise
                this_round.note_refusal(error)
                continue
            if operation := headers.get("Azure-AsyncOperation"):
                self._await(resource.title, operation, seconds)
            return self.settled(resource, seconds)
        raise AssertionError
