import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import driver
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import commands, runtime
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.common import NodeError
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.install import (
    apt,
    needs,
    record,
    repositories,
    runtime_setup,
    selection,
    versions,
)

V100, T4, H100, GH200, B200 = 0x1DB5, 0x1EB8, 0x2330, 0x2342, 0x2901
OLD, NEW = "580.105.08", "595.91.07"
RUNTIME = {"toolkit": True, "handler": "nvidia", "outdated": False, "hardened": False, "service": "containerd"}
HEALTHY = {
    **dict.fromkeys(("loaded", "on_disk", "library"), OLD),
    **dict.fromkeys(("nvswitch", "nvlink5", "nouveau", "unsigned_refused", "operator", "fabric_manager_runs"), False),
    **dict.fromkeys(("persistenced", "toolkit", "packaged"), True),
    **{
        "gpus": [H100],
        "modules": "open",
        "fabric_manager": None,
        "manager": "apt",
        "kernel": "6.8.0",
        "packages": {},
        "runtime": RUNTIME,
    },
}
BARE = {**HEALTHY, **dict.fromkeys(("loaded", "on_disk", "library", "modules", "persistenced", "packaged"))}


def wish(version=OLD, **settings):
    return driver.desired_state({"version": version, **settings}, False, True, None)


@pytest.mark.parametrize(
    ("gpu", "version", "present", "kind"),
    [
        (H100, "580", None, "open"),
        (H100, "550", None, "proprietary"),
        (T4, "580", "proprietary", "proprietary"),
        (T4, "620", "proprietary", "open"),
        (V100, "580", None, "proprietary"),
        (GH200, "550", None, "open"),
        (B200, "580", "proprietary", "open"),
    ],
)
def test_the_kind_of_module_follows_the_gpu(gpu, version, present, kind):
    assert needs.module_kind({"gpus": [gpu], "modules": present}, wish(version)) == kind


@pytest.mark.parametrize(
    ("facts", "wanted", "words"),
    [
        ({"gpus": [V100]}, wish(NEW), "580 is the last driver branch"),
        ({"gpus": [V100]}, wish(modules="open"), "only with the proprietary modules"),
        ({"gpus": [B200]}, wish(modules="proprietary"), "only with the open modules"),
        ({"gpus": [V100, B200]}, wish(), "others that need the proprietary"),
        ({"gpus": []}, wish(NEW), "no NVIDIA GPU"),
        ({"packaged": False}, wish(NEW), ".run installer"),
        ({"operator": True}, wish(NEW), "driver container"),
        ({"manager": None}, wish(NEW), "neither apt nor dnf"),
        ({"unsigned_refused": True}, wish(NEW), "Secure Boot"),
        ({"runtime": {**RUNTIME, "toolkit": False, "service": None}}, wish(), "not run containerd.service"),
    ],
)
def test_what_cannot_work_is_refused(facts, wanted, words):
    with pytest.raises(NodeError, match=words):
        needs.refuse_obstacles({**HEALTHY, **facts}, needs.of({**HEALTHY, **facts}, wanted))


@pytest.mark.parametrize(
    ("facts", "wanted", "found"),
    [
        ({}, wish(), []),
        ({}, wish("580"), []),
        ({}, wish("580.105.8"), []),
        ({}, wish("580.10"), ["driver"]),
        ({}, wish(modules="proprietary"), ["driver"]),
        ({"loaded": "580.95.05"}, wish(), ["load"]),
        ({"loaded": None, "on_disk": None, "modules": None}, wish(), ["module"]),
        ({"nvswitch": True, "fabric_manager": "580.95.05"}, wish(), ["fabric manager"]),
        ({"nvswitch": True, "fabric_manager": OLD}, wish(), ["services"]),
        ({"packages": {"nvidia-container-toolkit": "1.19.1-1"}}, wish(toolkit_version="1.20"), ["toolkit"]),
        ({"runtime": {**RUNTIME, "handler": None}}, wish(), []),
        ({"runtime": {**RUNTIME, "handler": None}}, wish(default_runtime=False, harden=True), ["runtime", "hardening"]),
    ],
)
def test_a_node_needs_only_what_differs(facts, wanted, found):
    assert list(needs.of({**HEALTHY, **facts}, wanted)) == found


def offering(**names_by_version):
    offered = {}
    for version, names in names_by_version.items():
        for name in names.split():
            offered.setdefault(name, []).append(version)
    return lambda names: {name: offered[name] for name in names if name in offered}


UBUNTU = offering(
    **{
        "570.211.01-0ubuntu1": (
            "nvidia-dkms-570-open libnvidia-compute-570 nvidia-utils-570 nvidia-persistenced nvidia-fabricmanager-570"
            " libnvidia-nscq-570"
        ),
        "580.95.05-0ubuntu1": "nvidia-dkms-580-open libnvidia-compute-580 nvidia-persistenced",
        f"{OLD}-0ubuntu1": "nvidia-dkms-580-open nvidia-dkms-580 libnvidia-compute-580 nvidia-persistenced",
        "580.178.04-0ubuntu0.24.04.1": (
            "nvidia-dkms-580-open libnvidia-compute-580 nvidia-compute-utils-580 nvidia-fabricmanager-580 "
            "nvidia-dkms-580-server-open libnvidia-compute-580-server nvidia-compute-utils-580-server"
        ),
        f"{NEW}-1ubuntu1": (
            "nvidia-dkms-open libnvidia-compute nvidia-persistenced nvidia-modprobe nvidia-fabricmanager libnvidia-nscq"
            " libnvsdm"
        ),
    }
)


def chosen(facts, wanted):
    return selection.for_needs(facts, wanted, needs.of(facts, wanted), UBUNTU)


def test_ubuntus_names_carry_the_branch_before_590_and_the_newest_is_found_by_number():
    assert chosen(BARE, wish("580")).install == dict.fromkeys(
        ["nvidia-dkms-580-open", "libnvidia-compute-580", "nvidia-persistenced"], f"{OLD}-0ubuntu1"
    )
    assert {"nvidia-fabricmanager-570", "libnvidia-nscq-570", "nvidia-utils-570"} < set(
        chosen({**BARE, "nvswitch": True}, wish("570")).install
    )


def test_a_node_with_canonicals_server_packages_keeps_to_them():
    present = [
        "nvidia-dkms-580-server-open",
        "libnvidia-compute-580-server",
        "nvidia-compute-utils-580-server",
        "nvidia-fabricmanager-580",
    ]
    change = chosen(
        {**HEALTHY, "nvswitch": True, "packages": dict.fromkeys(present, f"{OLD}-0ubuntu0.24.04.1")}, wish("580.178.04")
    )
    assert (change.install, change.remove) == (dict.fromkeys(present, "580.178.04-0ubuntu0.24.04.1"), [])


def test_nothing_stays_at_the_old_version():
    present = dict.fromkeys(["nvidia-dkms-580-open", "libnvidia-compute-580", "nvidia-modprobe"], f"{OLD}-0ubuntu1")
    change = chosen({**HEALTHY, "packages": {**present, "nvidia-container-toolkit": "1.19.1-1"}}, wish(NEW))
    assert (change.install["nvidia-modprobe"], change.remove) == (
        f"{NEW}-1ubuntu1",
        ["nvidia-dkms-580-open", "libnvidia-compute-580"],
    )


def test_a_driver_without_its_fabric_manager_is_not_taken_for_nvswitches():
    with pytest.raises(selection.NotOffered, match=f"the fabric manager {OLD}"):
        chosen({**BARE, "nvswitch": True}, wish())
    assert {"libnvsdm", "nvlsm", "infiniband-diags"} < set(
        chosen({**BARE, "nvswitch": True, "nvlink5": True}, wish(NEW)).install
    )


def test_only_the_drivers_packages_are_held():
    installed = {"libcuda1": f"{OLD}-1", "kmod-nvidia-open-dkms": f"3:{OLD}-1.el9", "libnvidia-container1": "1.20.0-1"}
    others = {
        "cuda-toolkit-13-0": "13.0.2-1",
        "libnvme1": "1.3-1",
        "systemd": "252.39-1",
        "linux-modules-nvidia-580-server-generic": "6.8.0-88.89",
    }
    assert versions.held_set({**installed, **others}) == installed


def test_a_desktop_tool_belongs_to_the_driver_only_at_its_version():
    assert versions.held_set({"libxnvctrl0": "525.85.05-3~deb12u1"}) == {}
    assert list(
        versions.held_set({"libcuda1": f"{OLD}-1", "nvidia-settings": "510.47.03-0ubuntu4", "libxnvctrl0": f"{OLD}-1"})
    ) == ["libcuda1", "libxnvctrl0"]


@pytest.mark.parametrize(
    ("system", "like", "version", "architecture", "key"),
    [
        ("ubuntu", ["debian"], "24.04", "x86_64", "ubuntu2404/x86_64/cuda-keyring_1.1-1_all.deb"),
        ("debian", [], "13", "aarch64", "debian13/sbsa/cuda-keyring_1.1-1_all.deb"),
        ("rocky", ["rhel", "fedora"], "9.6", "x86_64", "rhel9/x86_64/D42D0685.pub"),
        ("rhel", ["fedora"], "10.0", "x86_64", "rhel10/x86_64/CDF6BA43.pub"),
    ],
)
def test_nvidias_repository_and_key_of_each_system(system, like, version, architecture, key):
    facts = {
        "system": {"id": system, "like": like, "version": version},
        "architecture": architecture,
        "manager": "apt" if key.endswith("deb") else "dnf",
    }
    assert repositories.of_nvidia(facts)[0].key == f"{repositories.DRIVERS}/{key}"


def test_new_kernels_are_told_from_their_metapackages():
    names = [
        "linux-image-generic",
        "linux-image-6.8.0-90-generic",
        "linux-image-unsigned-6.8.0-1-nvidia",
        "linux-image-6.1.0-41-amd64-unsigned",
    ]
    assert apt.Apt.kernels_in(selection.Transaction(dict.fromkeys(names))) == [
        "6.8.0-90-generic",
        "6.8.0-1-nvidia",
        "6.1.0-41-amd64",
    ]


def test_a_password_in_a_repositorys_url_stays_on_the_node():
    assert (
        commands.gist("Hit:1\nE: Failed to fetch https://ops:secret@mirror.example/a.deb  404\n")
        == "E: Failed to fetch https://mirror.example/a.deb 404"
    )


@pytest.mark.parametrize(("unit", "folder"), [("k3s-agent", "k3s"), ("k3s", "k3s"), ("rke2-agent", "rke2")])
def test_k3s_and_rke2_get_a_setting_of_their_own_and_a_restart(unit, folder, tmp_path, monkeypatch):
    assert str(runtime_setup.rancher_drop_in(unit)) == f"/etc/rancher/{folder}/config.yaml.d/90-gpufleet.yaml"
    ran, drop_in = [], tmp_path / "config.yaml.d/90-gpufleet.yaml"
    monkeypatch.setattr(record, "PATH", tmp_path / "driver.json")
    monkeypatch.setattr(runtime_setup, "rancher_drop_in", lambda _: drop_in)
    monkeypatch.setattr(commands, "active", lambda *units: [name for name in units if name in (unit, "containerd")])
    monkeypatch.setattr(commands, "run", lambda *command: ran.append(command))
    monkeypatch.setattr(runtime, "read", lambda: {"toolkit": True})
    runtime_setup.configure(default=True)
    runtime_setup.restart_if_due()
    runtime_setup.restart_if_due()
    assert (drop_in.read_text(), ran) == ("default-runtime: nvidia\n", [("systemctl", "restart", unit)])
    assert runtime_setup.to_undo() == ([str(drop_in)], [])
    runtime_setup.undo()
    assert (drop_in.exists(), record.PATH.stat().st_mode & 0o777) == (False, 0o600)
