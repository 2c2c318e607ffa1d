"""Asynchronous operations, and the signed URLs at which they are polled."""

import datetime
import secrets
import threading
import traceback
import uuid
from collections.abc import Callable
from urllib.parse import urlencode

from .sizes import LOCATION
from .web import Json, Reply, Request, aks_error, gateway_error

LEAST_SECONDS = 0.3


def now() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%f0Z")


class Failure(Exception):
    """Takes the code and the message with which an operation ends."""


class Canceled(Exception):
    pass


class Operation:
    def __init__(self, kind: str, base: str) -> None:
        self.kind, self.name, self.start_time = kind, str(uuid.uuid4()), now()
        self.status, self.end_time = "InProgress", ""
        self.error: Json | None = None
        self.aborted, self.ended = threading.Event(), threading.Event()
        self.query = {
            "api-version": "2016-03-30",
            **{name: secrets.token_urlsafe(size) for name, size in (("t", 12), ("c", 1800), ("s", 256), ("h", 32))},
        }
        self.header = {"Azure-AsyncOperation": f"{base}/operations/{self.name}?{urlencode(self.query)}"}
        self.headers = {**self.header, "Location": f"{base}/operationresults/{self.name}?{urlencode(self.query)}"}

    def pause(self, seconds: float) -> None:
        if self.aborted.wait(seconds):
            raise Canceled


class Operations:
    def __init__(self, endpoint: str, subscription: str, lock: threading.RLock) -> None:
        self.base = f"{endpoint}/subscriptions/{subscription}/providers/Microsoft.ContainerService/locations/{LOCATION}"
        self.lock = lock
        self.known: dict[str, Operation] = {}

    def start(
        self, kind: str, work: Callable[[Operation], object], conclude: Callable[[Operation], object] = lambda _: None
    ) -> Operation:
        """`work` runs beside the requests.

        `conclude` runs under their lock, so a resource and its operation end together.
        """
        operation = Operation(kind, self.base)

        def perform() -> None:
            status, error = "Succeeded", None
            try:
                operation.pause(LEAST_SECONDS)
                work(operation)
            except Canceled:
                status = "Canceled"
            except Failure as failure:
                status, error = "Failed", {"code": failure.args[0], "message": failure.args[1]}
            except Exception as defect:
                traceback.print_exc()
                status, error = "Failed", {"code": "InternalOperationError", "message": f"The lab failed: {defect!r}"}
            with self.lock:
                operation.status, operation.error, operation.end_time = status, error, now()
                conclude(operation)
                operation.ended.set()

        self.known[operation.name] = operation
        threading.Thread(target=perform, daemon=True).start()
        return operation

    def _find(self, request: Request, name: str) -> Operation:
        if name not in self.known:
            raise aks_error(404, "NotFound", f"Could not find the operation {name}.")
        if request.query != self.known[name].query:
            raise gateway_error(
                400,
                "InvalidAsyncOperationSignature",
                "The URL of the asynchronous operation was changed, or its signature is missing.",
            )
        return self.known[name]

    def status(self, request: Request, name: str) -> Reply:
        found = self._find(request, name)
        fields = {
            "name": name,
            "status": found.status,
            "startTime": found.start_time,
            "endTime": found.end_time,
            "error": found.error,
        }
        return Reply(200, {key: value for key, value in fields.items() if value})

    def result(self, request: Request, name: str) -> Reply:
        found = self._find(request, name)
        if found.error:
            raise aks_error(400, **found.error)
        return Reply(204 if found.ended.is_set() else 202, headers={"Location": found.headers["Location"]})
