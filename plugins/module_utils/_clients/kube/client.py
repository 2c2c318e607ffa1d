"""The Kubernetes API as plain JSON, with paging and retries."""

from __future__ import annotations

import functools
import json
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from ..._base import replies
from ..._base.errors import FleetError
from ..._base.threads import in_background
from ..._base.types import Json, Outcome
from ..._model.kube.causes import Cause
from ..._model.kube.objects import OWN_GPUS
from ..._model.kube.ownership import has_our_label
from ..._model.names import SYSTEM_NAMESPACE
from . import credentials
from .credentials import Login
from .retries import TRIES, Overloaded, Retries
from .retries import ApiError as ApiError  # pylint: disable=useless-import-alias
from .transport import Transport

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
METADATA = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
CONNECT_SECONDS = 10
PAGE = 500
MOST_EXPIRIES = 5
# The next page's token, where it comes before the items. In a list of custom resources it comes after them.
EARLY_TOKEN = re.compile(rb'[^\[]*"continue": ?"([\w-]+)"')
NODES = "/api/v1/nodes"
PODS = "/api/v1/pods"
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
OTHERS_UNFINISHED = f"{UNFINISHED},metadata.namespace!={SYSTEM_NAMESPACE}"
WITH_RESOURCES = ("Node", "Pod")


class Reply(NamedTuple):
    data: bytes
    warnings: list[str]


def selecting(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def pod_path(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def _encoded(body: Any, kind: str) -> bytes:
    return (urlencode(body) if kind == FORM else json.dumps(body)).encode()


def _needs_managers(path: str, item: Json) -> bool:
    """Field managers are much of a list's size. They are kept where they say whose cordon, or whose object, it is."""
    if path == NODES:
        return bool(item.get("spec", {}).get("unschedulable"))
    return has_our_label(item) and not item["metadata"].get("ownerReferences")


class Client:
    def __init__(self, options: Mapping[str, Any], known: credentials.Credentials | None = None) -> None:
        self.credentials = known or credentials.load(options)
        self.host: str = self.credentials.configuration.host
        self._resources: dict[str, list[Json]] = {}
        self.retries = Retries(options.get("retry_for"))
        self.own_gpus: list[str] = options.get("gpu_resources") or []
        # A renewed client certificate needs new connections.
        self.transport = functools.cache(Transport)

    def as_user(self, attempt: Callable[[Login], Outcome]) -> Outcome:
        """Makes the attempt, and makes it again if the server refuses a login that can be renewed."""
        login = self.credentials.current()
        try:
            return attempt(login)
        except ApiError as error:
            if error.status != 401:
                raise
            renewed = self.credentials.renew(login)
            if renewed == login:
                raise
        return attempt(renewed)

    def refusal(self, status: int, data: bytes, retry_after: str = "", proxied: bool = False) -> ApiError:
        try:
            body = dict(json.loads(data))
        except (ValueError, TypeError):
            body = {}
        text = " ".join(str(body.get("message") or body.get("error") or data[:2000].decode(errors="replace")).split())[
            :600
        ]
        if status == 401:
            text = f"{self.host} refused the credentials (401). Renew the token, or log in again."
        pause = int(retry_after) if retry_after.isdigit() else 0
        # A disruption budget answers 429 too, and gives a cause.
        if status == 429 and not proxied and not body.get("details", {}).get("causes"):
            return Overloaded(
                status,
                f"{self.host} throttles this run (429). Run again later, or give its account a higher priority level.",
                body,
                pause,
            )
        return ApiError(status, text or f"{self.host} answered {status}.", body, pause)

    def _attempt(
        self, login: Login, method: str, path: str, data: bytes | None, media: dict[str, str], timeout: float, most: int
    ) -> Reply:
        from urllib3 import Timeout
        from urllib3.exceptions import HTTPError, ReadTimeoutError

        headers = {**media, "User-Agent": "gpufleet", "Accept-Encoding": "gzip", **login.headers()}
        transport = self.transport(login.configuration)
        times = Timeout(connect=CONNECT_SECONDS, read=timeout)
        response = None
        try:
            with transport.manager.request(
                method,
                self.host + path,
                body=data,
                headers=headers,
                timeout=times,
                retries=False,
                preload_content=False,
            ) as response:
                content = replies.read(response, most, f"The reply to {method} {path.partition('?')[0]}")
        except ReadTimeoutError:
            raise ApiError(
                0,
                f"{self.host} timed out after {timeout:.0f} s. Check the network, and run again.",
                cause=Cause.NO_ANSWER,
            ) from None
        except HTTPError as error:
            if response is not None:
                raise ApiError(0, f"The reply of {self.host} broke off. Check the network, and run again.") from None
            raise transport.failure(error) from None
        if response.status >= 300:
            raise self.refusal(response.status, content, response.headers.get("Retry-After", ""), "/proxy/" in path)
        return Reply(content, response.headers.getlist("Warning"))

    def _respond(
        self,
        method: str,
        path: str,
        body: object,
        kind: str = JSON,
        accept: str = "*/*",
        tries: int = TRIES,
        timeout: float = 60,
        most: int = replies.API,
        **query: Any,
    ) -> Reply:
        parameters = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        data = None if body is None else _encoded(body, kind)
        media = {"Content-Type": kind, "Accept": accept}
        target = f"{path}?{parameters}" if parameters else path

        def attempt(login: Login) -> Reply:
            return self._attempt(login, method, target, data, media, timeout, most)

        return self.retries.run(lambda: self.as_user(attempt), tries)

    def send(self, method: str, path: str, body: object = None, **options: Any) -> bytes:
        return self._respond(method, path, body, **options).data

    def try_to_create(self, item: Json) -> tuple[Json, list[str]]:
        """A dry run: the object as admission leaves it, and admission's warnings."""
        reply = self._respond(
            "POST", self.path(item["apiVersion"], item["kind"], item["metadata"]["namespace"]), item, dryRun="All"
        )
        return dict(json.loads(reply.data)), reply.warnings

    def warnings_of_patch(self, path: str, patch: Json) -> list[str]:
        """From a dry run."""
        return self._respond("PATCH", path, patch, kind="application/merge-patch+json", dryRun="All").warnings

    def _note_own_gpus(self, reply: Json) -> Json:
        """With the names on the object, every question about its GPUs has one answer, whoever asks."""
        if self.own_gpus and str(reply.get("kind")).removesuffix("List") in WITH_RESOURCES:
            for item in reply.get("items") or [reply]:
                item[OWN_GPUS] = self.own_gpus
        return reply

    def _decoded(self, data: bytes, method: str, path: str) -> Json:
        try:
            return self._note_own_gpus(dict(json.loads(data)))
        except (ValueError, TypeError):
            raise FleetError(
                f"{self.host} answered {method} {path} with something other than JSON. "
                "Check the address, and any proxy."
            ) from None

    def request(self, method: str, path: str, body: object = None, **options: Any) -> Json:
        return self._decoded(self.send(method, path, body, **options), method, path)

    def _unless_absent(self, method: str, path: str, body: object = None) -> Json | None:
        try:
            return self.request(method, path, body)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def get(self, path: str) -> Json | None:
        return self._unless_absent("GET", path)

    def delete(self, path: str) -> None:
        self._unless_absent("DELETE", path, {"propagationPolicy": "Background"})

    def _pages(self, path: str, **options: Any) -> Iterator[Json]:
        """A list expires when etcd is compacted, every five minutes. Pages may then repeat."""

        def fetch(token: str | None) -> bytes:
            return self.send("GET", path, limit=PAGE, **options, **{"continue": token})

        token, expiries = None, 0
        # By token. The API server writes the next page while we parse this one.
        ahead: dict[str | None, Future[bytes]] = {}
        while token != "":
            try:
                data = ahead.pop(token).result() if token in ahead else fetch(token)
            except ApiError as error:
                if error.status != 410 or not token:
                    raise
                expiries += 1
                if expiries > MOST_EXPIRIES:
                    raise FleetError(f"The list of {path} keeps expiring before its end. Run again later.") from None
                # The API server offers a token for the rest. Without one, the list starts again.
                token = error.body.get("metadata", {}).get("continue") or None
                continue
            if early := EARLY_TOKEN.match(data):
                following = early[1].decode()
                ahead[following] = in_background(fetch, following)
            page = self._decoded(data, "GET", path)
            yield page
            token = page["metadata"].get("continue", "")

    def each(self, path: str, labels: str = "", fields: str = "", accept: str = JSON) -> Iterator[Json]:
        seen = set()
        for page in self._pages(path, accept=accept, labelSelector=labels, fieldSelector=fields):
            for item in page.get("items") or []:
                metadata = item["metadata"]
                key = (metadata.get("namespace"), metadata["name"])
                if key not in seen:
                    seen.add(key)
                    if not _needs_managers(path, item):
                        metadata.pop("managedFields", None)
                    # Likewise large, and never read.
                    if path == NODES:
                        item.get("status", {}).pop("images", None)
                    yield item

    def node(self, name: str) -> Json:
        node = self.get(f"{NODES}/{quote(name, safe='')}")
        if node is None or node.get("kind") != "Node":
            raise ApiError(404, f"The cluster has no node {name}.")
        return node

    def pods_on(self, node: str) -> list[Json]:
        return list(self.each(PODS, fields=f"spec.nodeName={node},{UNFINISHED}"))

    def update_node(self, node: Json, patch_for: Callable[[Json], Json | None]) -> Json:
        """Patch the node as it was read. If another writer came between, read it and decide again."""
        name = node["metadata"]["name"]
        for __ in attempts_at_conflict():
            patch = patch_for(node)
            if not patch:
                return node
            metadata = {**patch.get("metadata", {}), "resourceVersion": node["metadata"]["resourceVersion"]}
            try:
                return self.request(
                    "PATCH",
                    f"{NODES}/{name}",
                    {**patch, "metadata": metadata},
                    kind="application/merge-patch+json",
                    fieldManager="gpufleet",
                )
            except ApiError as error:
                if error.status != 409:
                    raise
                node = self.node(name)
        raise FleetError(f"Node {name} is being changed by another client at the same time. Run again.")

    def resources(self, api_version: str) -> list[Json]:
        if not self._resources.get(api_version):
            listing = self.get("/api/v1" if api_version == "v1" else f"/apis/{api_version}") or {}
            self._resources[api_version] = [
                resource for resource in listing.get("resources", []) if "/" not in resource["name"]
            ]
        return self._resources[api_version]

    def resource(self, api_version: str, kind: str) -> Json | None:
        return next((resource for resource in self.resources(api_version) if resource["kind"] == kind), None)

    def path(self, api_version: str, kind: str, namespace: str = "", name: str = "") -> str:
        resource = self.resource(api_version, kind)
        if not resource:
            raise FleetError(
                f"The cluster does not serve {kind} in {api_version}. Check the spelling, or install its definition"
                " first."
            )
        parts = ["namespaces", namespace] if namespace and resource["namespaced"] else []
        tail = "/".join(quote(part, safe=":") for part in (*parts, resource["name"], name) if part)
        return f"/api/v1/{tail}" if api_version == "v1" else f"/apis/{api_version}/{tail}"

    def path_of(self, item: Json) -> str:
        return self.path(
            item["apiVersion"], item["kind"], item["metadata"].get("namespace", ""), item["metadata"]["name"]
        )

    def all_of(self, api_version: str, kind: str, namespace: str = "", labels: str = "") -> list[Json]:
        """Empty where the cluster does not serve the kind."""
        if not self.resource(api_version, kind):
            return []
        return [
            {**item, "apiVersion": api_version, "kind": kind}
            for item in self.each(self.path(api_version, kind, namespace), labels)
        ]


def attempts_at_conflict() -> Iterator[None]:
    for attempt in range(20):
        time.sleep(random.uniform(0, 0.05 * attempt))
        yield
