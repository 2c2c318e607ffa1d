"""What lies between the product and the cluster: it logs each write, cuts a killed run off, and answers for the
machines.
"""

import contextlib
import contextvars
import functools
import json
import re
import time
from dataclasses import dataclass
from types import SimpleNamespace

from ansible_collections.gpufleet.cluster.plugins.module_utils._base import clock as _clock
from ansible_collections.gpufleet.cluster.plugins.module_utils._base import threads
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import (
    agent,
    client,
    credentials,
    pod_exec,
    retries,
)
from ansible_collections.gpufleet.cluster.plugins.module_utils._maintenance import lease

from tests.support.simulation.api import Api
from tests.support.simulation.clock import Executor
from tests.support.simulation.controllers import is_ready
from tests.support.simulation.replies import Replies, kind_of

EXPORTER_PAGE = re.compile(r"(/api/v1/namespaces/[^/]+/pods/[^/:]+):\d+/proxy/metrics")
READINGS = {*agent.READINGS, "gpus"}
HEARTBEAT_SECONDS = 10
current_run = contextvars.ContextVar("run", default=None)
# Each new one would cost a TLS handshake.
_shared_transport = functools.cache(client.Transport)


class Killed(BaseException):
    """As SIGKILL. Whatever handler meets it, the run's later requests raise it too."""


@dataclass(frozen=True)
class Write:
    """A request that the server accepted. The method EXEC is a command that changes a node, whose name is the path."""

    run: object
    method: str
    path: str
    body: object

    def __repr__(self):
        return f"{self.method} {self.path}"


class Wire:
    def __init__(self, cluster):
        self.cluster = cluster
        self.writes = []
        # Functions of a Write: those that come between a run's reading and its writing, and those that see the result.
        self.before_write, self.after_write = [], []
        self._replies = None
        self.is_unsettled = False

    def install(self, monkeypatch):
        clock, attempt = self.cluster.clock, client.Client._attempt
        for name in ("now", "monotonic", "sleep"):
            monkeypatch.setattr(_clock, name, getattr(clock, name))
        monkeypatch.setattr(threads, "ThreadPoolExecutor", lambda at_once: Executor(clock))
        monkeypatch.setattr(client, "Transport", _shared_transport)
        monkeypatch.setattr(credentials, "load", functools.partial(self._credentials, credentials.load))
        monkeypatch.setattr(client.Client, "_attempt", lambda *arguments: self._request(attempt, *arguments))
        monkeypatch.setattr(pod_exec, "run", self._execute)
        # These pause between tries, in real time.
        for module in (client, retries):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=time.monotonic, sleep=lambda seconds: None))
        # Its thread waits in real time.
        monkeypatch.setattr(lease, "RENEW_SECONDS", 3600)
        monkeypatch.setattr(lease, "holding", functools.partial(self._holding, lease.holding))

    def reuse_replies(self, monkeypatch):
        """Spares the server each request whose answer cannot have changed. No other process may write after this."""
        self._replies, api = Replies(), self.cluster.api
        monkeypatch.setattr(api, "items", functools.partial(self._replies.items, api.items))
        self.cluster.controllers.reports_on_demand = True

    def _credentials(self, load, options):
        """Parsing the kubeconfig would cost more than most tasks."""
        given = {
            name: options[name]
            for name in credentials.ARGUMENTS
            if name != "retry_for" and options.get(name) is not None
        }
        return self.cluster.api.credentials if given == {"kubeconfig": str(self.cluster.kubeconfig)} else load(options)

    def keep_renewing(self, holder, slot, is_alive):
        def beat():
            if is_alive() and (lease.beat(self.cluster.api, holder, slot) or slot is None):
                self.keep_renewing(holder, slot, is_alive)

        self.cluster.clock.after(HEARTBEAT_SECONDS, beat)

    @contextlib.contextmanager
    def _holding(self, holding, sender, holder):
        run, is_inside = current_run.get(), True
        self.keep_renewing(holder, None, lambda: is_inside and (not run or run.is_alive))
        try:
            with holding(sender, holder):
                yield
        finally:
            is_inside = False

    def _write(self, method, path, body, send):
        run = current_run.get()
        write = Write(run, method, path, body)
        self.cluster.clock.give_way()
        for hook in list(self.before_write):
            hook(write)
        if run:
            run.count_write()
        reply = send()
        self.writes.append(write)
        for hook in list(self.after_write):
            hook(write)
        return reply

    def _request(self, attempt, sender, login, method, target, data, *more):
        path, __, query = target.partition("?")
        is_write = method != "GET" and "dryRun=" not in query and not path.endswith("reviews")

        ask_server = functools.partial(attempt, sender, login, method, target, data, *more)

        def send():
            if is_write:
                return self._note_write(method, path, ask_server())
            if self._replies and method in ("GET", "PATCH"):
                return self._replies.ask(target, (data, more[0]["Accept"]), ask_server)
            return ask_server()

        if isinstance(sender, Api):
            return send()
        if run := current_run.get():
            run.check_alive()
        if kind_of(path) == "daemonsets":
            self.cluster.controllers.report()
        if page := EXPORTER_PAGE.fullmatch(path):
            return self._page(page[1])
        return self._write(method, path, data and json.loads(data), send) if is_write else send()

    def _note_write(self, method, path, reply):
        if self._replies:
            self._replies.note_write(method, path, reply)
        self.is_unsettled |= kind_of(path) in ("nodes", "pods", "daemonsets", "namespaces")
        return reply

    def _machine(self, name):
        """None where nothing would answer."""
        node = self.cluster.node(name)
        return self.cluster.machines.get(name) if node and is_ready(node) else None

    def _page(self, pod_path):
        machine = self._machine(self.cluster.api.request("GET", pod_path)["spec"]["nodeName"])
        if not machine:
            raise client.ApiError(503, "error trying to reach service: no route to host")
        return client.Reply(machine.page().encode(), [])

    def _execute(self, sender, pod, command, stdin=b"", *more, **options):
        if run := current_run.get():
            run.check_alive()
        machine = self._machine(pod["spec"]["nodeName"])
        if not machine:
            raise pod_exec.NotStarted(500, "error dialing backend: no route to host")
        if command[0] == "nvidia-smi":
            return pod_exec.Finished(0, b"GPU 0", b"")
        action, request = command[-1], json.loads(stdin or "{}")

        def perform():
            # The node may have left the cluster just before a write.
            if not self.cluster.node(machine.name):
                raise pod_exec.NotStarted(404, f'pods "{pod["metadata"]["name"]}" not found')
            if action == "reboot":
                self.cluster.reboot(machine.name)
                return pod_exec.Finished(0, b"", b"")
            return pod_exec.Finished(0, json.dumps(machine.answer(action, request)).encode(), b"")

        return (
            perform()
            if action in READINGS
            else self._write("EXEC", machine.name, {"action": action, **request}, perform)
        )
