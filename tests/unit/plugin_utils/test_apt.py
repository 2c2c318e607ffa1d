"""Planning a driver with this machine's real apt, which knows only a repository on loopback and installs nothing."""

import hashlib
import shutil
import subprocess
import types

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import driver
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.common import NodeError
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.install import (
    apt,
    compilers,
    machine,
    packages,
    repositories,
)

from tests.support import loopback

pytestmark = pytest.mark.skipif(not shutil.which("apt-get"), reason="apt is not on the PATH")

VERSION = "580.105.08"
RUNNING, COMING = "5.15.0-9001-generic", "6.8.0-9002-generic"
# The real ones name gcc-12, which this machine may have.
BUILT_WITH = 'CONFIG_CC_VERSION_TEXT="x86_64-linux-gnu-gcc-{0} (Ubuntu {0}.3.0-1ubuntu1~22.04) {0}.3.0"\n'
FACTS = {
    "manager": "apt",
    "architecture": "x86_64",
    "system": {"id": "ubuntu", "like": [], "version": "22.04"},
    "kernel": RUNNING,
    "gpus": [0x2330],
    "packages": {},
    **dict.fromkeys(("modules", "library", "nouveau", "nvswitch", "nvlink5")),
}


class Repository(loopback.Quiet):
    """A path that starts with a status gets that answer."""

    def do_GET(self):
        folder = self.path.split("/")[1]
        file = self.server.folder / self.path.rpartition("/")[2]
        if folder.isdigit():
            self.answer(int(folder), b"<html>")
        elif folder == "silent":
            self.close_connection = True
        elif file.exists():
            self.answer(200, file.read_bytes())
        else:
            self.answer(404)


def pack(folder, name, version, depends=None, config=None):
    """Returns the package's entry in the index."""
    control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: m\nDescription: d\n"
    control += f"Depends: {depends}\n" if depends else ""
    tree, file = folder / name, folder / f"{name}.deb"
    (tree / "DEBIAN").mkdir(parents=True, mode=0o755)
    (tree / "DEBIAN/control").write_text(control)
    if config:
        (tree / "usr/src" / name).mkdir(parents=True)
        (tree / "usr/src" / name / ".config").write_text(config)
    subprocess.run(["dpkg-deb", "--build", tree, file], check=True, capture_output=True)
    return (
        f"{control}Filename: {file.name}\nSize: {file.stat().st_size}\nSHA256:"
        f" {hashlib.sha256(file.read_bytes()).hexdigest()}\n"
    )


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    entries = [
        pack(folder, name, f"{VERSION}-0ubuntu1")
        for name in ("nvidia-dkms-580-open", "libnvidia-compute-580", "nvidia-persistenced")
    ]
    entries += [
        pack(folder, name, "1") for name in ("gcc-91", "gcc-92", f"linux-image-{COMING}", f"linux-headers-{RUNNING}")
    ]
    entries += [pack(folder, f"linux-headers-{COMING}", "1", config=BUILT_WITH.format(92))]
    entries += [pack(folder, "linux-image-generic", "2", depends=f"linux-image-{COMING}")]
    (folder / "Packages").write_text("\n".join(entries))
    with loopback.running(Repository, folder=folder) as server:
        yield f"http://127.0.0.1:{server.server_port}"


@pytest.fixture
def node(tmp_path, monkeypatch, url):
    for name in ("etc/apt.conf.d", "boot", "dpkg"):
        (tmp_path / name).mkdir(parents=True)
    installed = (
        "Package: linux-image-generic\nStatus: install ok installed\nVersion: 1\nArchitecture: all\nMaintainer:"
        " m\nDescription: d\n"
    )
    (tmp_path / "dpkg/status").write_text(installed)
    (tmp_path / "key").write_text("a key that signed nothing")
    settings = {
        "Dir::Etc": tmp_path / "etc",
        "Dir::State": tmp_path,
        "Dir::State::status": tmp_path / "dpkg/status",
        "Dir::Log": tmp_path,
    }
    settings |= {"Acquire::Retries": 0, "Acquire::http::Proxy": "DIRECT", "Debug::NoLocking": "true"}
    (tmp_path / "apt.conf").write_text("".join(f'{name} "{value}";\n' for name, value in settings.items()))
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    monkeypatch.setenv("DPKG_ADMINDIR", str(tmp_path / "dpkg"))
    monkeypatch.setattr(apt, "SYSTEM", tmp_path / "etc")
    monkeypatch.setattr(compilers, "ROOT", tmp_path)
    monkeypatch.setattr(machine, "manager", apt.Apt)
    monkeypatch.setattr(machine, "next_kernel", lambda coming: max([RUNNING, *coming]))
    monkeypatch.setattr(repositories, "DRIVERS", f"{url}/404/cuda")
    monkeypatch.setattr(repositories, "TOOLKIT", f"{url}/404/toolkit")

    def subscribe(*urls):
        (tmp_path / "etc/sources.list").write_text("".join(f"deb [trusted=yes] {source}/ /\n" for source in urls))

    subscribe(f"{url}/ubuntu")
    return types.SimpleNamespace(root=tmp_path, key=str(tmp_path / "key"), subscribe=subscribe)


def plan(version=VERSION, upgrade_os=False, **settings):
    return packages.predict(
        FACTS, driver.desired_state({"version": version, **settings}, upgrade_os, False, None), ["driver"]
    )


def refusal(*arguments, **settings):
    with pytest.raises(NodeError) as raised:
        plan(*arguments, **settings)
    return str(raised.value)


def compilers_in(planned):
    return sorted(name for name in planned.effect.install if name.startswith("gcc"))


@pytest.mark.parametrize("config", [f"boot/config-{RUNNING}", f"lib/modules/{RUNNING}/build/.config"])
def test_the_compiler_that_built_the_kernel_is_installed(node, config):
    (node.root / config).parent.mkdir(parents=True, exist_ok=True)
    (node.root / config).write_text(BUILT_WITH.format(91))
    assert compilers_in(plan()) == ["gcc-91"]


def test_a_kernel_that_comes_with_the_os_upgrade_gets_its_own_compiler(node):
    (node.root / f"boot/config-{RUNNING}").write_text(BUILT_WITH.format(91))
    assert compilers_in(plan(upgrade_os=True)) == ["gcc-92"]


def test_a_compiler_that_no_repository_has_is_left_to_dkms(node):
    (node.root / f"boot/config-{RUNNING}").write_text(BUILT_WITH.format(93))
    assert compilers_in(plan()) == []


@pytest.mark.parametrize(
    ("text", "package"),
    [
        ('"x86_64-linux-gnu-gcc-12 (Ubuntu 12.3.0-1ubuntu1~22.04) 12.3.0"', "gcc-12"),
        ('"aarch64-linux-gnu-gcc-13 (Ubuntu 13.3.0-6ubuntu2~24.04) 13.3.0"', "gcc-13"),
        ('"gcc-12 (Debian 12.2.0-14) 12.2.0"', "gcc-12"),
        ('"gcc (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0"', None),
    ],
)
def test_the_compilers_package_follows_the_kernels_configuration(text, package):
    assert compilers.package_in(f"#\nCONFIG_CC_VERSION_TEXT={text}\nCONFIG_CC_IS_GCC=y\n") == package


ANSWERS = [
    ("404", "404 Not Found"),
    ("401", "401 Unauthorized"),
    ("403", "403 Forbidden"),
    ("silent", "Connection failed"),
]


@pytest.mark.parametrize(("path", "answer"), [*ANSWERS, ("200", "Clearsigned file isn't valid")])
def test_a_mirror_that_fails_is_named_with_its_answer(node, url, path, answer):
    node.subscribe()
    message = refusal(repository=f"{url}/{path}", repository_key=node.key)
    assert f"the repository {url}/{path} fails ({answer}" in message
    assert "driver.version" not in message


@pytest.mark.parametrize(("path", "answer"), [*ANSWERS, ("200", "it is not a Debian package")])
def test_a_key_that_cannot_be_fetched_is_named_with_the_answer(node, url, path, answer):
    assert f"{url}/{path}/cuda-keyring_1.1-1_all.deb ({answer}" in refusal(repository=f"{url}/{path}")


def test_a_key_file_that_the_node_lacks_is_named(node, url):
    assert "/nonexistent/key (No such file" in refusal(repository=f"{url}/404", repository_key="/nonexistent/key")


def test_nvidias_404_and_the_nodes_own_failure_are_not_blamed_on_the_version(node, url):
    node.subscribe(f"{url}/403".replace("//", "//ops:s3cr3t@"))
    message = refusal()
    assert f"{url}/404/cuda/ubuntu2204/x86_64/cuda-keyring_1.1-1_all.deb (404 Not Found" in message
    assert f"the repository {url}/403 fails (403 Forbidden" in message
    assert "driver.version" not in message and "s3cr3t" not in message


def test_a_version_that_working_repositories_lack_is_blamed_on_the_version(node, url):
    assert refusal("580.1", repository=f"{url}/ubuntu").endswith(
        f"on offer: {VERSION}. Correct driver.version, or set driver.repository"
    )


def test_a_dead_repository_that_is_not_needed_stops_only_an_os_upgrade(node, url):
    node.subscribe(f"{url}/ubuntu", f"{url}/403")
    assert "nvidia-dkms-580-open" in plan().effect.install
    assert f"the repository {url}/403 fails (403 Forbidden" in refusal(upgrade_os=True)
