"""What `site` does about the gate. The nodes' own tests are scripted: tests/unit/plugin_utils has the real ones."""

import json

import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.acceptance import gate, gate_converge
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring import converge as monitoring
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import gpu_history
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import Client
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.model import MonitoringPlan
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.verify import drift_checks
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read.access import Access

from tests.support.simulation import controllers, workloads

CONFIG_MAPS = "/api/v1/namespaces/gpufleet-system/configmaps"
UNPROVEN = {"key": "gpufleet/unproven", "effect": "NoSchedule"}
POOL = {"name": "training", "selector": {"rack": "training"}, "acceptance": {"gate": True}}
SLOW = [{"text": "GPU 1 is 30% slower", "device": "GPU-1"}]


def waiver(**scope):
    return {"check": "acceptance.gate", "reason": "known", "until": "2099-01-01", **scope}


class Gates:
    """The gate of each node that is not open, and the plugin's pod that waits at it."""

    def __init__(self, cluster, monkeypatch):
        self.cluster, self.closed = cluster, {}
        running, daemon_set = controllers.pod_status, workloads._daemon_set

        def with_gate(app, pool, image):
            item = daemon_set(app, pool, image)
            if app == "device-plugin" and pool["gate"]:
                item["spec"]["template"]["spec"]["initContainers"] = [{"name": "await-self-test", "image": "sh"}]
            return item

        def status(pod, crashes=False):
            if "initContainers" not in pod["spec"] or pod["spec"]["nodeName"] not in self.closed:
                return running(pod, crashes)
            waits = {"name": "await-self-test", "image": "sh", "state": {"running": {}}}
            return {"phase": "Pending", "initContainerStatuses": [waits]}

        monkeypatch.setattr(workloads, "_daemon_set", with_gate)
        monkeypatch.setattr(controllers, "pod_status", status)

    def join(self, name, outcome, findings=()):
        self.closed[name] = {"outcome": outcome, "findings": list(findings)}
        machine = self.cluster.add_node(name, "training")
        machine.answers["gate"] = lambda request: self.state(name)
        machine.answers["open gate"] = lambda request: self.open(name) or {}

    def state(self, name):
        if name not in self.closed:
            return {"opened": "passed", "test": None}
        settings = gate_converge.settings_of(description.parse(self.cluster.settings).pools[0])
        occasion = {"pod": f"device-plugin-training-{name}", "settings": settings}
        return {"opened": None, "test": {"occasion": occasion, **self.closed[name]}}

    def open(self, name):
        del self.closed[name]
        pod = self.cluster.pod(f"device-plugin-training-{name}")
        self.cluster.api.patch(f"{controllers.path_of(pod)}/status", {"status": {"initContainerStatuses": []}}, "k")
        self.cluster.controllers.start(pod)
        self.cluster.settle()


@pytest.fixture
def gates(cluster, monkeypatch):
    cluster.settings["pools"] = [POOL]
    return Gates(cluster, monkeypatch)


def site(cluster, **settings):
    """The run, and its result of the gate's last step."""
    run = cluster.run(**settings)
    plan, __ = run._prepare()
    run.module("fleet_gate", pools=plan["pools"], state="configured")
    definitions = workloads.daemon_sets("device-plugin", plan)
    run.module("manifests", scope="gpufleet.device-plugin", definitions=definitions, wait_timeout=6)
    run.module("device_plugin_pods", pools=plan["pools"], max_unavailable="100%", wait_timeout=6)
    return run, run.module("fleet_gate", pools=plan["pools"], state="tested")


def config_maps(cluster):
    named = {item["metadata"]["name"]: item for item in cluster.api.items(CONFIG_MAPS)}
    return {name: item["data"] for name, item in named.items() if name.startswith("gate-")}


def taints(cluster, name):
    return [taint["key"] for taint in cluster.node(name)["spec"].get("taints", [])]


def test_site_waits_for_a_test_that_runs_and_not_for_a_node_that_is_held(cluster, gates):
    gates.join("n1", "testing")
    gates.join("n2", "failed", SLOW)
    start = cluster.clock.monotonic()
    cluster.clock.after(20, lambda: gates.open("n1"))
    run, result = site(cluster)
    assert (result["held"], result["waived"]) == (["n2"], [])
    assert 20 <= cluster.clock.monotonic() - start < 30
    assert "The gate holds back n2." in run.warnings[-1]
    assert not site(cluster)[0].changed


def test_a_pool_of_which_every_node_is_held_does_not_stop_site(cluster, gates):
    gates.join("n1", "untested", [{"text": "no CUDA", "device": None}])
    assert site(cluster)[1]["held"] == ["n1"]


def test_a_verdict_on_earlier_settings_is_not_taken_for_todays(cluster, gates):
    gates.join("n1", "failed", SLOW)
    gates.closed["n1"]["occasion"] = {"pod": "device-plugin-training-n1", "settings": {"gpus": 8}}
    cluster.clock.after(20, lambda: gates.open("n1"))
    assert site(cluster)[1]["held"] == []


WAIVERS = {
    "the node": (waiver(node="n1"), ["n1"]),
    "its pool": (waiver(pool="training"), ["n1"]),
    "both devices": (waiver(device=["GPU-0", "GPU-1"]), ["n1"]),
    "one of two devices": (waiver(device="GPU-1"), []),
    "another node": (waiver(node="n2"), []),
    "one that has ended": (waiver(until="2020-01-01"), []),
    "another check": (waiver(check="gpu.pcie"), []),
}


@pytest.mark.parametrize(("given", "waived"), WAIVERS.values(), ids=WAIVERS)
def test_a_waiver_lets_in_the_node_whose_every_finding_it_covers(cluster, gates, given, waived):
    gates.join("n1", "failed", [*SLOW, {"text": "GPU 0 is narrow", "device": "GPU-0"}])
    site(cluster)
    check, predicted = site(cluster, waivers=[given], check_mode=True)
    assert (predicted["waived"], check.writes) == (waived, [])
    assert site(cluster, waivers=[given])[1]["waived"] == waived
    assert list(gates.closed) == ([] if waived else ["n1"])
    assert not site(cluster, waivers=[given])[0].changed


@pytest.mark.parametrize("obstacle", ["hold", "scope"])
def test_a_waiver_keeps_to_a_hold_and_to_the_runs_scope(cluster, gates, obstacle):
    for name in ("n1", "n2"):
        gates.join(name, "failed", SLOW)
    site(cluster)
    cluster.hold("n2", held=obstacle == "hold")
    limit = {"only_nodes": ["n1"]} if obstacle == "scope" else {}
    assert site(cluster, waivers=[waiver()], **limit)[1]["waived"] == ["n1"]


def test_a_held_node_gets_a_new_plugin_and_is_not_its_canary(cluster, gates):
    gates.join("n1", "failed", SLOW)
    for name in ("n2", "n3"):
        cluster.add_node(name, "training")
    site(cluster)
    for name in ("n2", "n3"):
        cluster.machines[name].plugin_crashes = True
    with pytest.raises(FleetError, match="on n2 does not advertise"):
        site(cluster, images={"device_plugin": "example.com/plugin:2"})
    renewed = [pod["spec"]["nodeName"] for pod in cluster.pods() if pod["spec"]["containers"][0]["image"][-2:] == ":2"]
    assert renewed == ["n1", "n2"]


@pytest.mark.parametrize(("outcome", "result"), [("failed", "done"), ("untested", "failed")])
def test_a_change_is_not_blamed_for_a_node_that_has_failed_its_own_test(cluster, gates, outcome, result):
    gates.join("n1", outcome, SLOW)
    site(cluster)
    machine = cluster.machines["n1"]
    machine.answers["evidence"] = lambda request: {**machine._evidence(), "gate": gates.state("n1")}
    assert cluster.run().maintain_node("n1")["outcome"] == result


def accept(client, rate):
    measured = [{"watts": 700, "profile": None, "slot": "0 of 2", "rates": {"memory": rate}}]
    event = {"kind": "accept", "run": str(rate), "time": rate, "node": "n1", "pool": "training", "driver": None}
    event |= {"outcome": "passed", "findings": [], "measured": measured}
    gpu_history.add(client, {"serial": {"uuid": "GPU-0", "model": "H100", "events": [event]}})


def test_what_accept_publishes_is_no_drift_and_no_change_and_goes_with_the_gate(cluster, gates):
    cluster.add_node("n1", "training")
    site(cluster)
    client, fleet = Client({"kubeconfig": str(cluster.kubeconfig)}), description.parse(cluster.settings)
    for rate in (3000, 3100):
        accept(client, rate)
        gate.publish(client, fleet)
        (reference,) = json.loads(config_maps(cluster)["gate-training.references"]["references.json"])["references"]
        assert reference["rates"] == {"memory": rate}
    assert [check.status for check in drift_checks.of_objects(client, fleet, Access())[0]] == ["pass"]
    assert not site(cluster)[0].changed
    site(cluster, pools=[{**POOL, "acceptance": {}}])
    assert config_maps(cluster) == {}


def test_teardown_of_the_pool_removes_its_config_maps(cluster, gates):
    cluster.settings["pools"] = [POOL, {"name": "other", "selector": {"rack": "other"}}]
    cluster.add_node("n1", "training")
    cluster.add_node("n2", "other")
    site(cluster)
    accept(Client({"kubeconfig": str(cluster.kubeconfig)}), 3000)
    site(cluster)
    assert len(config_maps(cluster)) == 2
    cluster.run(only_pools=["training"]).teardown()
    assert config_maps(cluster) == {}


def test_the_alert_waits_for_a_long_test_and_only_a_gated_fleet_has_its_job():
    def configured(acceptance):
        fleet = description.parse({"name": "prod", "pools": [{**POOL, "acceptance": acceptance}]})
        (item,) = monitoring.for_prometheus(None, fleet, MonitoringPlan(), False)["definitions"]
        rules = yaml.safe_load(item["data"]["rules.yml"])["groups"][1]["rules"]
        wait = next(rule["for"] for rule in rules if rule["alert"] == "GpuNodeHeldBack")
        return wait, "gpufleet-gate" in item["data"]["prometheus.yml"]

    assert configured({"gate": True, "duration": "10m"}) == ("1500s", True)
    assert configured({"duration": "10m"}) == ("300s", False)


def test_the_taint_is_lifted_by_accept_or_a_waiver_and_never_put_on(cluster, gates):
    cluster.settings["pools"] = [{**POOL, "owners": {"plugin": "external"}}]
    for name in ("n1", "n2", "n3"):
        cluster.add_node(name, "training", taints=[UNPROVEN], has_own_plugin=True)
    cluster.add_node("serves", "training", has_own_plugin=True)
    run, result = site(cluster, waivers=[waiver(node="n1")])
    assert (result["waived"], "run no self-test" in run.warnings[0]) == (["n1"], True)
    gate.lift_taint(Client({"kubeconfig": str(cluster.kubeconfig)}), "n2")
    assert not site(cluster)[0].changed
    assert [name for name in cluster.machines if UNPROVEN["key"] in taints(cluster, name)] == ["n3"]
    assert (taints(cluster, "n2"), config_maps(cluster)) == (["nvidia.com/gpu"], {})


@pytest.mark.parametrize(
    ("pool", "settings", "words"),
    [
        ({"vendor": "amd"}, {}, "vendor: amd"),
        ({}, {"agent": "disabled"}, "needs the node agent"),
        ({"taints": ["gpufleet/unproven:NoSchedule"]}, {}, "nodes that were accepted"),
    ],
)
def test_a_gate_that_cannot_work_is_refused_before_any_write(cluster, gates, pool, settings, words):
    cluster.add_node("n1", "training")
    with pytest.raises(FleetError, match=words):
        site(cluster, pools=[{**POOL, **pool}], **settings)
    assert cluster.writes == []
