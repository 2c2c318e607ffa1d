import json
import shutil

import pytest

from lab.host import layout
from lab.host.system import wait_until
from tests.support import lab, operator
from tests.support.operator import label, policy, pools

OLD, NEW, BROKEN = layout.DRIVERS
NO_VERDICT = "--skip-tags=verify"
HALVES = {"mig": {"layout": {"3g.40gb": 2}}}


def test_site_installed_the_operator_drove_it_and_doubled_nothing():
    report = json.loads((lab.CHECKOUT / "reports/operator/verify.json").read_text())
    assert [check["id"] for check in report["checks"] if check["status"] not in ("pass", "skipped")] == [
        "monitoring.rules"
    ]
    assert [device["profile"] for device in report["devices"]] == ["1g.10gb"] * 14 + [None]
    assert {
        item["metadata"]["labels"]["app.kubernetes.io/name"]
        for item in lab.get("daemonsets", "--namespace=gpufleet-system")["items"]
    } == {"node-agent"}
    assert [entry["key"] for entry in policy()["daemonsets"]["tolerations"]] == ["nvidia.com/gpu", "team"]
    assert lab.get("node", "h100-1")["status"]["allocatable"]["nvidia.com/gpu"] == "2"
    assert len(operator.query("DCGM_FI_PROF_SM_OCCUPANCY")) == 15
    assert "label: app=nvidia-dcgm-exporter" in (lab.CHECKOUT / "reports/operator/monitoring/scrape.yml").read_text()


def test_a_conflict_names_both_owners(fleet):
    before = lab.writes()
    output = fleet.play("site", pools=pools(inference={"owners": {"plugin": "gpufleet"}}), ok=False).text
    assert "both gpufleet and the GPU Operator (ClusterPolicy cluster-policy) would run the plugin" in output
    assert lab.writes() == before


def test_pods_under_exported_pod_are_verified_and_recorded(fleet):
    operator.run_their_prometheus((lab.CHECKOUT / "reports/operator/monitoring/rules.yml").read_text())
    lab.start_job("server", "a100-1")
    wait_until(lambda: operator.query("gpufleet:rules:info"), "the first evaluation of the rules")
    fleet.play("verify", verify_probe="pool")
    assert (
        fleet.report()["status"],
        len(operator.query('DCGM_FI_DEV_GPU_TEMP{exported_pod="server", pod=~"nvidia-dcgm-exporter-.*"}')),
    ) == ("pass", 1)
    assert [device["attribution"] for device in fleet.report()["devices"] if device["pods"] == ["jobs/server"]] == [
        "exact"
    ]
    wait_until(
        lambda: (
            [row["node"] for row in operator.query('gpufleet:pod:allocated_gpus{namespace="jobs", pod="server"}')]
            == ["a100-1"]
        ),
        "the rules",
    )


def test_a_pod_on_a_shared_gpu_has_its_own_load():
    spec = lab.job_spec("h100-1") | {"tolerations": [{"operator": "Exists"}]}
    lab.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "notebook", "namespace": "jobs"}, "spec": spec})
    wait_until(lambda: operator.query('DCGM_FI_DEV_GPU_UTIL{exported_pod="notebook"}'), "the pod's series", 90)
    wait_until(lambda: operator.query('DCGM_FI_DEV_GPU_UTIL{exported_pod="notebook"} > 50'), "the pod's load", 40)
    lab.kubectl("delete", "--namespace=jobs", "pod/notebook")


@pytest.mark.slow
def test_a_busy_node_keeps_its_layout_until_upgrade(fleet):
    before = label("a100-1", "mig.config")
    assert "a100-1 skipped: it is busy with jobs/server" in fleet.play("site", pools=pools(inference=HALVES)).text
    assert (label("a100-1", "mig.config"), {(check["id"], check["status"]) for check in fleet.findings()}) == (
        before,
        {("mig.layout", "warn")},
    )
    fleet.play("upgrade", pools=pools(inference=HALVES), upgrade_evict=True)
    assert ([device["profile"] for device in fleet.report()["devices"]], fleet.report()["status"]) == (
        ["3g.40gb"] * 4 + [None],
        "pass",
    )


@pytest.mark.slow
def test_a_driver_goes_through_the_upgrade_controller_and_spares_a_job(fleet):
    def wanting(version):
        return pools(inference={**HALVES, "driver": {"version": version}})

    lab.start_job("server", "a100-1")
    assert "driver.version waits for the upgrade playbook" in fleet.play("site", pools=wanting(NEW)).text
    assert (policy()["driver"]["version"], [(check["id"], check["status"]) for check in fleet.findings()]) == (
        OLD,
        [("driver.version", "warn")],
    )
    fleet.play("upgrade", "--check", pools=wanting(NEW))
    assert ("change", "ClusterPolicy", "cluster-policy") in fleet.planned()
    output = fleet.play("upgrade", pools=wanting(NEW)).text
    assert ("pod-restart-required" in output, "a100-1 skipped: it is busy with jobs/server" in output) == (True, True)
    assert [label(node, "gpu-driver-upgrade.skip") for node in ("a100-1", "h100-1")] == ["true", None]
    lab.kubectl("delete", "--namespace=jobs", "pod/server")
    output = fleet.play("upgrade", NO_VERDICT, pools=wanting(BROKEN), ok=False).text
    assert (
        "The GPU Operator's upgrade of a100-1 failed" in output,
        lab.cordoned(),
        label("h100-1", "gpu-driver-upgrade.skip"),
    ) == (True, ["a100-1"], "true")
    output = fleet.play("upgrade", NO_VERDICT, pools=wanting("580.1.1"), rollout_timeout=15, ok=False).text
    assert "upgrade of a100-1 has stalled in pod-restart-required" in output
    fleet.play("upgrade", pools=wanting(NEW))
    assert (fleet.report()["status"], lab.cordoned(), label("h100-1", "gpu-driver-upgrade.skip")) == ("pass", [], None)


@pytest.mark.slow
def test_helm_upgrades_the_chart_only_in_upgrade(fleet, tmp_path):
    chart = shutil.copytree(layout.SOURCE / "charts/gpu-operator", tmp_path / "chart")
    (chart / "Chart.yaml").write_text((chart / "Chart.yaml").read_text().replace("version: 1.0.0", "version: 1.1.0"))
    settings = {
        "operator": {"nvidia": {"chart": str(chart), "version": "1.1.0", "values": {"driver": {"version": NEW}}}}
    }
    settings["pools"] = pools(inference={**HALVES, "driver": {"version": NEW}})

    def installed():
        helm = (
            layout.PROGRAMS / "helm",
            f"--kubeconfig={layout.KUBECONFIG}",
            "get",
            "metadata",
            "gpu-operator",
            "--namespace=gpu-operator",
            "--output=json",
        )
        return json.loads(lab.run(*helm).raw)["version"]

    assert (
        "upgrade from 1.0.0 to 1.1.0, with other values of driver. This change waits"
        in fleet.play("site", NO_VERDICT, **settings).text
    )
    fleet.play("upgrade", "--check", **settings)
    assert installed() == "1.0.0"
    assert fleet.planned()["change", "Helm release", "gpu-operator/gpu-operator"] == ["1.0.0 -> 1.1.0", "driver"]
    fleet.play("upgrade", **settings)
    assert (installed(), fleet.report()["status"]) == ("1.1.0", "pass")
    assert "changed=0" in fleet.play("site", NO_VERDICT, **settings).text


@pytest.mark.slow
def test_teardown_gives_the_operator_its_configuration_back(fleet):
    layout = label("a100-1", "mig.config")
    assert "on a100-1. To remove it, run teardown again with inference in" in fleet.play("teardown").text
    assert label("a100-1", "mig.config") == layout != "all-disabled"
    fleet.play("teardown", teardown_confirm="inference")
    assert [
        label("a100-1", "mig.config"),
        label("a100-1", "mig.config.state"),
        label("h100-1", "device-plugin.config"),
    ] == ["all-disabled", "success", None]
    assert policy()["dcgmExporter"]["hostPID"] is False
    assert "gpufleet" not in lab.kubectl("get", "clusterpolicies,nodes", "--output=json") + lab.kubectl(
        "get", "configmaps", "--namespace=gpu-operator"
    )
