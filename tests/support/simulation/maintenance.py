"""Short ways to set up and read a node's maintenance on the simulated fleet."""

import json

from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError

LEDGER = "/api/v1/namespaces/gpufleet-system/configmaps/gpufleet-maintenance"
STEPS = ("claimed", "drained", "paused", "rebooted", "verified", "released")


def outcomes(results):
    return {node: result["outcome"] for node, result in results.items()}


def ledger(cluster):
    return json.loads(cluster.api.get(LEDGER)["data"]["ledger.json"])


def is_paused(cluster, node):
    return "gpufleet/paused" in cluster.node(node)["metadata"]["labels"]


def break_down(node):
    raise FleetError("the flash failed")


def fail(cluster, node, **options):
    """Leaves the node cordoned, after a change that failed."""
    assert cluster.run().maintain_node(node, tasks=break_down, **options)["outcome"] == "failed"


def take_to(cluster, node, last, **options):
    """A run that has taken the node through the step `last`."""
    run = cluster.run()
    for state in STEPS[: STEPS.index(last) + 1]:
        assert run.step(node, state, **options)["outcome"] == "go"
    return run


def kill_after(cluster, node, last, **options):
    """Its slot has expired too."""
    take_to(cluster, node, last, **options).kill()
    cluster.clock.sleep(31)
