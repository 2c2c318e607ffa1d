"""Runs in a chroot that has the real dnf and rpm.

It builds stand-in RPMs under NVIDIA's names, and changes the driver with them.
"""

import http.server
import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

sys.path.insert(0, "/node.zip")

from gpufleet_node.common import NodeError
from gpufleet_node.install import machine, needs, packages

OLD, NEW = "580.105.08", "595.91.07"
KERNEL = "5.14.0-570.el9"
STREAM = """---
document: modulemd
version: 2
data: {{name: nvidia-driver, stream: {0:.3}-open, version: 1, context: c, arch: x86_64,
  summary: s, description: d, license: {{module: [MIT]}},
  artifacts: {{rpms: [kmod-nvidia-open-dkms-3:{0}-1.el9.x86_64, nvidia-driver-cuda-3:{0}-1.el9.x86_64]}}}}
"""


def run(*command):
    subprocess.run(command, check=True, stdout=sys.stderr)


def rpm(folder, name, version, *tags, files=()):
    epoch, _, rest = version.rpartition(":")
    number, _, release = rest.partition("-")
    head = [
        f"Name: {name}",
        f"Version: {number}",
        f"Release: {release or '1.el9'}",
        "Summary: s",
        "License: MIT",
        "AutoReqProv: no",
        *tags,
    ]
    install = [f"install -D /dev/null %{{buildroot}}{path}" for path in files]
    Path("/spec").write_text(
        "\n".join(
            [*head, *([f"Epoch: {epoch}"] if epoch else []), "%description", "%install", *install, "%files", *files, ""]
        )
    )
    run("rpmbuild", "--quiet", "-bb", f"--define=_rpmdir {folder}", "/spec")


def publish():
    for version in (OLD, NEW):
        same = f"= 3:{version}"
        rpm("/cuda", "nvidia-kmod-common", f"3:{version}", f"Requires: nvidia-kmod {same}")
        for name, other in (("open", "latest"), ("latest", "open")):
            tags = (
                f"Provides: nvidia-kmod {same}",
                f"Requires: nvidia-kmod-common {same}, dkms",
                f"Conflicts: kmod-nvidia-{other}-dkms",
            )
            rpm("/cuda", f"kmod-nvidia-{name}-dkms", f"3:{version}", *tags)
        rpm(
            "/cuda",
            "nvidia-driver-cuda",
            f"3:{version}",
            f"Requires: libnvidia-ml {same}, nvidia-kmod-common {same}, nvidia-persistenced {same}",
        )
        rpm("/cuda", "libnvidia-ml", f"3:{version}", files=[f"/usr/lib64/libnvidia-ml.so.{version}"])
        rpm("/cuda", "nvidia-persistenced", f"3:{version}")
        rpm("/cuda", "nvidia-fabricmanager", version)
    rpm("/cuda", "libnvidia-nscq", OLD)
    for name in (
        "nvidia-container-toolkit",
        "nvidia-container-toolkit-base",
        "libnvidia-container-tools",
        "libnvidia-container1",
    ):
        rpm("/cuda", name, "1.20.0-1")
    for name, version in (
        ("kubelet", "1.34.3"),
        ("kubelet", "1.34.4"),
        ("kernel-core", "5.14.0-500.el9"),
        ("kernel-core", KERNEL),
    ):
        rpm("/os", name, version)
    rpm("/os", "dkms", "3.2", "Requires: (kernel-devel-matched if kernel-core)")
    for kernel in ("5.14.0-500.el9", KERNEL):
        rpm("/os", "kernel-devel-matched", kernel, f"Requires: kernel-devel = {kernel}, kernel-core = {kernel}")
        rpm(
            "/os",
            "kernel-devel",
            kernel,
            "Provides: installonlypkg(kernel)",
            files=[f"/usr/lib/modules/{kernel}.x86_64/build"],
        )
    run("gpg", "--batch", "--passphrase=", "--quick-generate-key", "tests", "rsa2048", "sign", "never")
    run("gpg", "--armor", "--output=/cuda/D42D0685.pub", "--export")
    run(
        "rpmsign", "--define=_gpg_name tests", "--define=__gpg /usr/bin/gpg", "--addsign", *Path("/cuda").rglob("*.rpm")
    )
    Path("/cuda/modules.yaml").write_text(STREAM.format(OLD) + STREAM.format(NEW))
    run("createrepo_c", "--quiet", "/cuda")
    run("createrepo_c", "--quiet", "/os")
    Path("/etc/yum.repos.d").mkdir(exist_ok=True)
    Path("/etc/yum.repos.d/os.repo").write_text("[os]\nname=os\nbaseurl=http://127.0.0.1:8000/os\ngpgcheck=0\n")


def facts():
    packages_now = machine.facts()["packages"]
    version = packages_now.get("libnvidia-ml", "").rpartition(":")[2].partition("-")[0] or None
    kind = "proprietary" if version else None
    if "kmod-nvidia-open-dkms" in packages_now:
        kind = "open"
    driver = {
        "library": version,
        "loaded": version,
        "on_disk": version,
        "modules": kind,
        "fabric_manager": version,
        "toolkit": bool(version),
    }
    return {
        **machine.facts(),
        **driver,
        "gpus": [0x2330],
        "nvswitch": True,
        "persistenced": bool(version),
        "kernel": "5.14.0-500.el9.x86_64",
    }


def change(version, then_back=False, **more):
    """The repositories are out of reach from the end of the download."""
    settings = dict.fromkeys(("modules", "repository_key", "toolkit_version", "default_runtime", "harden"))
    wish = {
        **settings,
        "version": version,
        "repository": "http://127.0.0.1:8000/cuda",
        "os": False,
        "rollback": True,
        **more,
    }
    found = facts()
    try:
        predicted = packages.predict(found, wish, needs.of(found, wish)).summary()
    except NodeError as error:
        return {"refusal": str(error)}
    packages.download(found, wish, needs.of(found, wish))
    Path("/cuda").rename("/gone")
    packages.install(found, wish, needs.of(found, wish), resumed=False)
    after = {
        "plan": predicted,
        "installed": machine.manager().installed(),
        "held": sorted(machine.manager().held()),
        "locks": Path(LOCKS).read_text(),
    }
    if then_back:
        packages.go_back(found["packages"])
    Path("/gone").rename("/cuda")
    return {**after, "back": machine.manager().installed()}


class Refusing(http.server.BaseHTTPRequestHandler):
    """The path starts with the status to answer."""

    def do_GET(self):
        self.send_error(int(self.path.split("/")[1]))

    def log_message(self, *_):
        pass


def refusal(**more):
    """Why the download for a bare node fails."""
    settings = dict.fromkeys(("modules", "repository_key", "toolkit_version", "default_runtime", "harden"))
    wish = {
        **settings,
        "version": OLD,
        "repository": "http://127.0.0.1:8000/cuda",
        "os": False,
        "rollback": True,
        **more,
    }
    try:
        packages.download(facts(), wish, needs.of(facts(), wish))
    except NodeError as error:
        return str(error)


def refusals():
    server = http.server.HTTPServer(("127.0.0.1", 8001), Refusing)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    run("gpg", "--batch", "--passphrase=", "--quick-generate-key", "stranger", "rsa2048", "sign", "never")
    run("gpg", "--armor", "--output=/stranger.pub", "--export", "stranger")
    found = {
        "404": refusal(repository="http://127.0.0.1:8001/404"),
        "401": refusal(repository="http://127.0.0.1:8001/401"),
        "no answer": refusal(repository="http://127.0.0.1:8002/cuda"),
        "no key": refusal(repository_key="http://127.0.0.1:8001/404/key.pub"),
        "another key": refusal(repository_key="/stranger.pub"),
    }
    # As on RHEL, where a repository that fails stops dnf.
    Path("/etc/yum.repos.d/extra.repo").write_text(
        "[extra]\nbaseurl=http://ops:s3cr3t@127.0.0.1:8001/403\nskip_if_unavailable=0\n"
    )
    found["403"] = refusal()
    Path("/etc/yum.repos.d/extra.repo").unlink()
    return found


LOCKS = "/etc/dnf/plugins/versionlock.list"
Path("/etc/os-release").unlink()
Path("/etc/os-release").write_text('ID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="9.6"\n')
Path("/etc/dnf/dnf.conf").write_text("[main]\nmodule_platform_id=platform:el9\n")
Path("/etc/dnf/vars").mkdir(exist_ok=True)
Path("/etc/dnf/vars/releasever").write_text("9\n")
Path("/etc/dnf/plugins/local.conf").unlink()
shutil.rmtree("/boot")
machine.running_kernel = lambda: "5.14.0-500.el9.x86_64"
packages.build_modules = lambda kernels: None
publish()
subprocess.Popen(
    [sys.executable, "-m", "http.server", "--bind=127.0.0.1", "--directory=/"],
    stderr=subprocess.DEVNULL,
    stdout=subprocess.DEVNULL,
)
run(
    "rpm", "--install", "/os/x86_64/kubelet-1.34.3-1.el9.x86_64.rpm", "/os/x86_64/kernel-core-5.14.0-500.el9.x86_64.rpm"
)
results = {
    "refusals": refusals(),
    "bare": change("580"),
    "upgrade": change(NEW, then_back=True),
    "other kind": change(OLD, modules="proprietary", then_back=True),
    "unknown": change("580.1"),
    "os": change(OLD, os=True),
}
print(json.dumps(results))
