import socket
from pathlib import Path

import pytest
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import kubelet, processes

HEAD = "Num       RefCount Protocol Flags    Type St Inode Path\n"
LISTENING, CONNECTED = "00010000 0001 01", "00000000 0001 03"


@pytest.fixture
def proc(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "PROC", tmp_path)
    (tmp_path / "1/net").mkdir(parents=True)
    return tmp_path


def start(proc, name, *arguments):
    (proc / "700").mkdir()
    (proc / "700/comm").write_text(f"{name}\n")
    (proc / "700/cmdline").write_text("\0".join(arguments) + "\0")


def open_sockets(proc, *sockets):
    rows = [f"0000000000000000: 00000002 00000000 {state} 31337 {path}\n" for state, path in sockets]
    (proc / "1/net/unix").write_text(HEAD + "".join(rows))


@pytest.mark.parametrize(
    ("arguments", "root"),
    [
        (["/usr/bin/kubelet", "--config=/var/lib/kubelet/config.yaml"], "/var/lib/kubelet"),
        (
            ["kubelet", "--volume-plugin-dir=/var/lib/kubelet/volumeplugins", "--root-dir=/data/kubelet/"],
            "/data/kubelet",
        ),
        (["/var/lib/k0s/bin/kubelet", "--root-dir=/var/lib/k0s/kubelet"], "/var/lib/k0s/kubelet"),
    ],
    ids=["kubeadm", "RKE2", "k0s"],
)
def test_a_kubelet_that_is_a_process_has_its_root_as_a_flag(proc, arguments, root):
    start(proc, "kubelet", *arguments)
    assert kubelet.root() == root


@pytest.mark.parametrize(
    ("name", "title", "root"),
    [
        ("k3s-agent", "/usr/local/bin/k3s agent", "/data/kubelet"),
        ("k3s-server", "/usr/local/bin/k3s server", "/var/lib/kubelet"),
        ("kubelite", "/snap/microk8s/8355/kubelite", "/var/snap/microk8s/common/var/lib/kubelet"),
    ],
)
def test_a_kubelet_inside_another_program_is_found_by_its_socket(proc, name, title, root):
    """k3s erases its arguments, and MicroK8s has them in a file."""
    start(proc, name, title)
    others = [(LISTENING, "/var/lib/kubelet/device-plugins/kubelet.sock"), (CONNECTED, "/earlier/pod-resources/17")]
    open_sockets(
        proc,
        *others,
        (LISTENING, "/run/proxy/pod-resources/kubelet.sock"),
        (LISTENING, f"{root}/pod-resources/2749182"),
    )
    assert kubelet.root() == root


def test_the_kernel_lists_a_renamed_socket_under_its_first_name(proc):
    folder = proc / "k/pod-resources"
    folder.mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "42"))
        listener.listen()
        (folder / "42").rename(folder / "kubelet.sock")
        rows = [row for row in Path("/proc/self/net/unix").read_text().splitlines() if str(folder) in row]
    (proc / "1/net/unix").write_text(HEAD + "\n".join(rows))
    assert kubelet.root() == str(proc / "k")


@pytest.mark.parametrize(
    "arguments",
    [
        ["--kubelet-arg=root-dir=/data/kubelet", "--kubelet-arg=max-pods=50"],
        ["--kubelet-arg", "--root-dir=/data/kubelet"],
    ],
)
def test_arguments_that_k3s_still_shows_count_before_its_kubelet_listens(proc, arguments):
    start(proc, "k3s-agent", "/usr/local/bin/k3s", "agent", *arguments)
    assert kubelet.root() == "/data/kubelet"


def test_with_no_kubelet_the_root_is_the_usual_one(proc):
    assert kubelet.root() == "/var/lib/kubelet"
