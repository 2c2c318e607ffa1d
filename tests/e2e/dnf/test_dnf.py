"""The package steps against Debian's build of dnf 4.

It is no RHEL: there is no DKMS, no SELinux and no systemd here.
"""

import base64
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from ansible_collections.gpufleet.cluster.plugins.plugin_utils import _node_zip

from lab.host import preflight
from lab.host.cache import cached
from lab.host.system import run
from tests.support import lab

OLD, NEW = "3:580.105.08-1.el9", "3:595.91.07-1.el9"
OPTIONS = ["--variant=apt", "--include=python3,dnf,dnf-plugins-core,rpm,createrepo-c,gpg,gpg-agent", "bookworm"]
START = (
    'ip link set lo up && mount -t proc proc "$0/proc" && exec env -i HOME=/root PATH=/usr/sbin:/usr/bin chroot "$0"'
    " python3 /inside.py"
)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    lab.require_lab()
    preflight.prepare()
    root = tmp_path_factory.mktemp("dnf") / "root"
    run("cp", "--archive", cached("dnf", OPTIONS, lambda folder: run("mmdebstrap", *OPTIONS, folder)), root)
    shutil.copy(Path(__file__).with_name("inside.py"), root)
    (root / "node.zip").write_bytes(base64.b64decode(_node_zip.build()))
    done = subprocess.run(
        ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", START, root],
        stdout=subprocess.PIPE,
        check=True,
    )
    shutil.rmtree(root)
    return json.loads(done.stdout)


def test_a_bare_node_gets_the_newest_of_the_branch_with_headers_and_locks(results):
    bare = results["bare"]
    assert (bare["installed"]["kmod-nvidia-open-dkms"], bare["installed"]["nvidia-fabricmanager"]) == (
        OLD,
        "580.105.08-1.el9",
    )
    assert {bare["installed"][name] for name in ("kernel-devel", "kernel-devel-matched", "kernel-core")} == {
        "5.14.0-500.el9"
    }
    assert bare["held"] == sorted(name for name in bare["installed"] if "nvidia" in name)


def test_another_branch_needs_no_stream_and_goes_back_with_no_repository(results):
    upgrade = results["upgrade"]
    assert {
        upgrade["installed"][name]
        for name in ("kmod-nvidia-open-dkms", "nvidia-kmod-common", "libnvidia-ml", "nvidia-driver-cuda")
    } == {NEW}
    assert (upgrade["plan"]["remove"], "libnvidia-nscq" in upgrade["installed"], "580" in upgrade["locks"]) == (
        ["libnvidia-nscq"],
        False,
        False,
    )
    assert upgrade["back"] == results["bare"]["installed"]


def test_the_other_kind_of_module_replaces_the_first(results):
    other = results["other kind"]
    assert [name for name in other["installed"] if name.startswith("kmod-")] == ["kmod-nvidia-latest-dkms"]
    assert other["back"] == results["bare"]["installed"]


def test_an_unknown_version_is_refused_with_those_on_offer(results):
    assert "The newest on offer: 580.105.08, 595.91.07" in results["unknown"]["refusal"]


def test_an_os_upgrade_brings_the_new_kernels_headers_and_spares_the_driver_and_the_kubelet(results):
    plan, installed = results["os"]["plan"], results["os"]["installed"]
    assert (plan["kernel"], installed["kernel-devel"]) == ("5.14.0-570.el9.x86_64", "5.14.0-570.el9")
    assert (installed["kubelet"], installed["libnvidia-ml"]) == ("1.34.3-1.el9", OLD)


@pytest.mark.parametrize(
    ("case", "url", "answer"),
    [
        ("404", "http://127.0.0.1:8001/404", "Status code: 404"),
        ("401", "http://127.0.0.1:8001/401", "Status code: 401"),
        ("403", "http://127.0.0.1:8001/403", "Status code: 403"),
        ("no answer", "http://127.0.0.1:8002/cuda", "Couldn't connect to server"),
        ("no key", "http://127.0.0.1:8001/404/key.pub", "Status code: 404"),
        ("another key", "http://127.0.0.1:8000/cuda", "not signed with its key"),
    ],
)
def test_a_repository_that_fails_is_named_with_its_answer(results, case, url, answer):
    refusal = results["refusals"][case]
    assert url in refusal and answer in refusal
    assert "driver.version" not in refusal and "s3cr3t" not in refusal
