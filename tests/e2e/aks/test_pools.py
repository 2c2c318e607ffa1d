import json

from lab.azure.server import running
from lab.host import layout
from lab.host.system import wait_until
from tests.support import aks, lab

QUICK = ("--skip-tags=prometheus,grafana,verify",)
POOLS_ONLY = ("--tags=node_pools",)
T4 = {"vm_size": "Standard_NC4as_T4_v3", "count": 1}


def serving(**changes):
    return [aks.inference(**changes)]


def test_check_mode_writes_nothing_and_the_secret_stays_out_of_the_log(fleet):
    output = fleet.play("site", "--check", "--diff", "-vvv", pools=serving()).raw
    assert "+    gpuInstanceProfile: MIG1g" in output
    assert fleet.planned()["change", "AKS", "upgrade channel and window"] == ["node OS NodeImage -> None"]
    assert json.loads(layout.AZURE.read_text())["client_secret"] not in output
    assert (aks.writes(), [write for write in lab.writes() if "runtimeclass" not in write]) == ([], [])


def test_another_cluster_is_refused(fleet, tmp_path):
    with running(tmp_path / "other") as other:
        described = {
            key: value for key, value in other.settings.items() if key not in ("ca_cert", "federated_token_file")
        }
        output = fleet.play(
            "site",
            aks={**described, "ca_bundle": other.settings["ca_cert"]},
            kubeconfig=str(layout.KUBECONFIG),
            ok=False,
        ).text
        assert {request["method"] for request in other.requests} == {"GET"}
    assert "is not the AKS cluster lab" in output


def test_a_failed_creation_is_one_line_and_the_next_run_repairs_it(fleet):
    lab.ctl("azure", "fail-next", "ZonalAllocationFailed")
    assert (
        "Azure has no capacity for this size there" in fleet.play("site", *POOLS_ONLY, pools=serving(), ok=False).text
    )
    fleet.play("verify", pools=serving(), verify_probe="none", verify_settle=0, ok=False)
    assert "it is Failed in Azure" in fleet.check("node.pool")[0]["message"]
    fleet.play("site", pools=serving(), verify_probe="none")
    assert "refused" in lab.kubectl("taint", "node", *aks.nodes(), "nvidia.com/gpu-", ok=False)


def test_another_layout_needs_a_new_pool_before_any_write(fleet):
    before = aks.writes(), lab.writes()
    output = fleet.play("site", "--check", pools=serving(mig={"layout": {"3g.40gb": 2}}), ok=False).text
    assert "Pool inference needs a new pool to change the MIG profile from MIG1g to MIG3g" in output
    assert (aks.writes(), lab.writes()) == before


def test_site_sets_labels_on_a_busy_pool_and_leaves_what_evicts(fleet):
    (node,) = aks.nodes()
    aks.start_job("server", aks.job_spec(node))
    taints = ["nvidia.com/gpu=present:NoSchedule", "drain=now:NoExecute"]
    pools = [{**aks.inference(labels={"team": "vision"}, taints=taints), "aks": {"count": 0}}]
    output = fleet.play("site", *POOLS_ONLY, pools=pools).text
    assert "waits for the upgrade playbook" in output
    assert "change count from 1 to 0; add drain=now:NoExecute" in output
    found = aks.nodes()[node]
    assert (found["metadata"]["labels"]["team"], [taint["key"] for taint in found["spec"]["taints"]]) == (
        "vision",
        ["nvidia.com/gpu"],
    )


def test_a_budget_the_quota_and_anothers_cordon_stop_the_upgrade_before_azure_is_asked(fleet):
    fleet.play("site", *POOLS_ONLY, pools=serving())
    lab.ctl("azure", "publish-image", "broken")
    before = aks.writes()
    lab.kubectl(
        "create", "poddisruptionbudget", "keep", "--namespace=vision", "--selector=app=server", "--min-available=1"
    )
    assert (
        "the disruption budget vision/keep allows no eviction of vision/server"
        in fleet.play("upgrade", pools=serving(), upgrade_evict=True, ok=False).text
    )
    lab.kubectl("delete", "--namespace=vision", "poddisruptionbudget/keep")
    lab.ctl("azure", "quota", "StandardNCADSA100v4Family", "24")
    assert (
        "the surge takes 24 vCPUs, and the quota StandardNCADSA100v4Family in westus3 has 0 left"
        in fleet.play("upgrade", pools=serving(), ok=False).text
    )
    lab.ctl("azure", "quota", "StandardNCADSA100v4Family", "240")
    lab.kubectl("cordon", *aks.nodes())
    assert (
        "inference skipped: someone has cordoned"
        in fleet.play("upgrade", *QUICK, pools=serving(), upgrade_evict=True).text
    )
    assert (aks.writes(), lab.cordoned()) == (before, list(aks.nodes()))
    lab.kubectl("uncordon", *aks.nodes())


def test_a_broken_image_stops_at_the_canary(fleet):
    images = aks.images("inference")
    output = fleet.play("upgrade", pools=serving(), upgrade_evict=True, rollout_timeout=45, ok=False).text
    assert "Pool inference keeps its image, since the canary did not pass with" in output
    assert "does not pass driver.mismatch" in output
    assert (aks.images("inference"), len(aks.nodes()), lab.cordoned()) == (images, 1, [])
    assert lab.get("--namespace=vision", "pod/server")["status"]["phase"] == "Running"


def test_a_slow_image_stops_at_the_canary(fleet):
    images, (node,) = aks.images("inference"), aks.nodes()
    lab.kubectl("delete", "--namespace=vision", "pod/server")
    lab.ctl("azure", "publish-image", "slow")
    output = fleet.play("upgrade", pools=serving(), ok=False).text
    assert "Pool inference keeps its image, since the canary did not pass with" in output
    assert "Its GPUs are slower than the pool's, in two runs" in output
    assert (aks.images("inference"), list(aks.nodes()), lab.cordoned()) == (images, [node], [])
    aks.start_job("server", aks.job_spec(node))


def test_a_failed_upgrade_is_never_ok_and_pools_go_one_at_a_time(fleet):
    pools = [
        aks.inference({"canary": False}),
        {"name": "second", "aks": {**T4, "node_image": "latest", "max_unavailable": 1}},
    ]
    lab.ctl("azure", "publish-image")
    fleet.play("site", *QUICK, pools=pools)
    lab.ctl("azure", "publish-image")
    lab.ctl("azure", "fail-next", "NodesNotReady")
    before = aks.writes()
    assert (
        "Pool inference: the operation ended as Failed"
        in fleet.play("upgrade", pools=pools, upgrade_evict=True, ok=False).text
    )
    assert "Pool inference: it is Failed in Azure" in fleet.play("site", *POOLS_ONLY, pools=pools, ok=False).text
    output = fleet.play("upgrade", pools=pools, upgrade_evict=True, verify_probe="none").text
    assert output.index("inference done") < output.index("Verify the pool inference") < output.index("second done")
    upgrades = [f"POST /agentPools/{name}/upgradeNodeImageVersion" for name in ("inference", "second")]
    assert aks.writes()[len(before) :] == [upgrades[0], "PUT /agentPools/inference", upgrades[1]]
    assert (len(aks.images(None)), lab.cordoned(), fleet.report()["status"]) == (1, [], "pass")
    fleet.play("teardown", pools=pools, teardown_confirm="second", only_pools="second")
    assert len(aks.nodes()) == 1


def test_a_killed_upgrade_keeps_new_jobs_off_and_is_finished_by_the_next(fleet):
    pools = serving(aks={"canary": False})
    lab.ctl("azure", "publish-image")
    before, old = len(aks.writes()), aks.images("inference")
    run = fleet.start("upgrade", *QUICK, pools=pools)
    wait_until(lambda: len(aks.nodes()) == 2, "the surge node", 120)
    lab.kill_tree(run.pid)
    run.communicate()
    assert ["gpufleet/upgrading" in str(node["spec"]["taints"]) for node in aks.nodes().values()] == [True, True]
    wait_until(lambda: len(aks.nodes()) == 1, "the end of the operation", 120)
    fleet.play("upgrade", pools=pools, verify_probe="none")
    assert [write.split()[0] for write in aks.writes()[before:]] == ["PUT", "POST", "PUT"]
    assert (aks.images("inference") & old, lab.cordoned(), fleet.report()["status"]) == (set(), [], "pass")


def test_container_storage_keeps_off_the_disks_of_a_local_cache(fleet):
    scratch = {
        "name": "scratch",
        "aks": {"vm_size": "Standard_NC24ads_A100_v4"},
        "cache": {"backend": "container_storage"},
    }
    pools = [*serving(), scratch]
    fleet.play("site", "--check", *QUICK, pools=pools)
    assert {("add", "AKS extension", "Azure Container Storage"), ("add", "StorageClass", "gpu-cache")} <= set(
        fleet.planned()
    )
    fleet.play("site", *QUICK, pools=pools)
    assert "changed=0" in fleet.play("site", *QUICK, pools=pools).text
    limits = {
        item["metadata"]["name"]: item["metadata"]["annotations"]["storageoperator.acstor.io/nodeAffinity"]
        for item in lab.get("storageclasses")["items"]
    }
    assert {name: '["scratch"]' in limit for name, limit in limits.items()} == {"gpu-cache": True, "local-csi": True}
    (node,) = aks.nodes("scratch")
    assert lab.ctl("shell", node, "wipefs", "/dev/nvme1n1") == ""

    # The lab has no driver, so the kubelet's record of one is written here.
    def verdict():
        fleet.play("verify", pools=pools, only_pools="scratch", verify_probe="none", ok=None)
        return fleet.check("cache.container_storage")[0]["status"]

    assert verdict() == "fail"
    lab.kubectl(
        "patch",
        "csinode",
        node,
        "--type=merge",
        "--patch",
        json.dumps({"spec": {"drivers": [{"name": "localdisk.csi.acstor.io", "nodeID": node}]}}),
    )
    assert verdict() == "pass"
    assert (
        "has a local cache on the same disks" in fleet.module("aks_container_storage", {"pools": ["inference"]})["msg"]
    )
    lab.apply(
        {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": "theirs"},
            "provisioner": "localdisk.csi.acstor.io",
        }
    )
    assert (
        "the StorageClass theirs lets Azure Container Storage take the disks"
        in fleet.play("site", pools=pools, ok=False).text
    )
    lab.kubectl("delete", "storageclass/theirs")
    fleet.play("teardown", pools=pools, teardown_confirm="scratch,inference")
    assert (aks.nodes(), lab.get("storageclasses")["items"]) == ({}, [])


def test_anothers_managed_pool_is_verified_and_never_written_to(fleet):
    assert fleet.module(
        "aks_node_pool", {"name": "theirs", **T4, "management_mode": "managed", "taints": ["sku=gpu:NoSchedule"]}
    )["changed"]
    pools, before = [{"name": "from-terraform", "aks": {"name": "theirs", "manage": False}}], aks.writes()
    fleet.play("site", pools=pools)
    ours = ["daemonset.apps/gpu-exporter-from-terraform", "daemonset.apps/node-agent-from-terraform"]
    assert lab.kubectl("get", "daemonsets", "--namespace=gpufleet-system", "--output=name").split() == ours
    names = ("plugin.managed", "monitoring.target", "gpu.model", "attribution.probe")
    assert {check["status"] for name in names for check in fleet.check(name)} == {"pass"}
    aks.start_job("server", {**aks.job_spec(*aks.nodes()), "tolerations": [{"key": "sku", "operator": "Exists"}]})
    fleet.play("verify", pools=pools)
    assert [check["status"] for check in fleet.check("attribution.prometheus")] == ["pass"]

    pools = [{**pools[0], "owners": {"exporter": "external"}}]
    fleet.play("site", pools=pools, verify_settle=35, ok=False)
    assert lab.kubectl("get", "daemonsets", "--namespace=gpufleet-system", "--output=name").split() == ours[1:]
    assert [(check["id"], check["remedy"][:44]) for check in fleet.findings("fail")] == [
        ("attribution.exporter", "AKS starts its exporter without --kubernetes")
    ]
    fleet.play("teardown", pools=pools, teardown_confirm="from-terraform")
    assert (aks.writes(), len(aks.nodes())) == (before, 1)
    lab.kubectl("delete", "--namespace=vision", "pod/server")


def test_teardown_keeps_a_pool_with_a_job_or_with_no_name_and_deletes_it_later(fleet):
    pools = serving(aks={"canary": False})
    fleet.play("site", *QUICK, pools=pools)
    (node,), before = aks.nodes("inference"), aks.writes()
    aks.start_job("server", aks.job_spec(node))
    assert (
        "since vision/server holds a GPU there"
        in fleet.play("teardown", pools=pools, teardown_confirm="inference").text
    )
    assert (aks.writes(), lab.get("pod", "server", "--namespace=vision")["status"]["phase"]) == (before, "Running")
    lab.kubectl("delete", "--namespace=vision", "pod/server")
    fleet.play("site", *QUICK, pools=pools)
    assert f"Kept the cache at /mnt/gpu-cache on {node}" in fleet.play("teardown", pools=pools).text
    assert "gpufleet/pool" not in aks.nodes("inference")[node]["metadata"]["labels"]
    again = fleet.play("teardown", pools=pools).text
    assert ("changed=0" in again, "Kept the AKS pool inference" in again, "Kept the cache at" in again) == (
        True,
        True,
        True,
    )
    fleet.play("teardown", pools=pools, teardown_confirm="inference")
    assert aks.writes()[len(before) :] == ["PUT /agentPools/inference", "DELETE /agentPools/inference"]
    assert "gpufleet" not in lab.kubectl("get", "namespaces,persistentvolumes", "--output=name")
