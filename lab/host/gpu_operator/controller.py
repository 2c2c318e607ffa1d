"""The operator's loop, in the lab's supervisor."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

from ..aks.kube import call
from ..layout import Node
from ..system import say
from . import driver, labels, mig_manager, operands, view
from .upgrades import Upgrades
from .view import POLICIES, View

ROUND = 0.5


class Worker:
    """The slow work on one node, one job at a time."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.thread = ThreadPoolExecutor(1)
        self.job: Future[None] | None = None
        self.driver_container: str | None = None
        self.mig_request: tuple[str, str] | None = None

    def has_loaded(self, now: View) -> bool:
        return self.driver_container is not None and self.driver_container == now.container(driver.APP, self.node.name)

    def _install(self, now: View, version: str) -> None:
        driver.install(now, self.node, version)
        self.driver_container = now.container(driver.APP, self.node.name)

    def step(self, now: View) -> bool:
        """Whether it has nothing to do."""
        name = self.node.name
        if job := self.job:
            # This round's view may be older than the job's end.
            if job.done():
                self.job = None
                job.result()
            return False
        if (pod := now.pod(driver.APP, name)) and not self.has_loaded(now):
            if now.container(driver.APP, name):
                self.job = self.thread.submit(self._install, now, driver.version_of(pod))
            return False
        manager, config = now.container(mig_manager.APP, name), now.labels(name).get(labels.MIG_CONFIG)
        if manager and config and (manager, config) != self.mig_request:
            self.mig_request = manager, config
            self.job = self.thread.submit(mig_manager.reconfigure, now, self.node, config)
        return not self.job


def _round(now: View, workers: list[Worker], upgrades: Upgrades) -> None:
    for worker in workers:
        labels.reconcile(now, worker.node)
    ready = [operands.reconcile(now), *(worker.step(now) for worker in workers)]
    upgrades.reconcile(now, {worker.node.name for worker in workers if worker.has_loaded(now)})
    status = {"namespace": now.namespace, "state": "ready" if all(ready) else "notReady"}
    if now.policy.get("status") != status:
        call("PATCH", f"{POLICIES}/{now.policy['metadata']['name']}/status", {"status": status})


def serve(nodes: list[Node]) -> None:
    workers, upgrades = [Worker(node) for node in nodes if node.gpus], Upgrades()
    while True:
        time.sleep(ROUND)
        try:
            if now := view.read():
                _round(now, [worker for worker in workers if worker.node.name in now.nodes], upgrades)
        except Exception as error:  # A controller outlives a bad policy, and a node that is rebooting.
            say(f"GPU Operator: {error!r}")
