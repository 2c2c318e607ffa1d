from tests.support import lab
from tests.support.drivers import NODES, OLD, Watcher, loaded, on, packages, reloads, started


def test_site_brings_up_the_bare_node_and_leaves_the_reboot_to_upgrade(fleet):
    assert loaded() == [OLD, None, None]
    before = {node: (started(node), reloads(node)) for node in ("gpu-1", "gpu-3")}
    output = fleet.play("site", "--skip-tags=verify")
    assert "gpu-3 waits for upgrade, since it needs a reboot" in output.text
    assert loaded() == [OLD, OLD, None]
    assert {node: (started(node), reloads(node)) for node in before} == before
    assert lab.get("node", "gpu-2")["status"]["allocatable"]["nvidia.com/mig-3g.40gb"] == "2"
    assert {state for node in NODES[:2] for _, state in packages(node).values()} == {"hi"}
    assert packages("gpu-2")["nvidia-fabricmanager"][0] == f"{OLD}-1"
    assert "nvidia-fabricmanager" not in packages("gpu-1")
    assert "linux-headers-amd64" in on("gpu-2", "dpkg-query", "--show")
    assert "BinaryName" in on("gpu-2", "cat", "/etc/containerd/conf.d/99-nvidia.toml")


def test_upgrade_reboots_the_node_with_nouveau_and_brings_it_up_over_ssh(fleet):
    with Watcher() as watcher:
        fleet.play("upgrade", verify_probe="node")
    assert (watcher.touched, loaded(), fleet.report()["status"]) == (["gpu-3"], [OLD] * 3, "pass")
    assert "COMMAND=" in on("gpu-3", "journalctl", "--identifier=sudo")


def test_a_second_site_changes_and_restarts_nothing(fleet):
    before = [(started(node), reloads(node)) for node in NODES]
    assert "changed=0" in fleet.play("site", "--skip-tags=prometheus,grafana,verify").text
    assert [(started(node), reloads(node)) for node in NODES] == before
