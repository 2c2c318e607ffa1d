"""The real Prometheus and promtool. A test that needs one is skipped, with the reason, where it cannot be had."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from lab.host import build, layout, preflight
from lab.host.system import run


def _require_machine():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("Prometheus is fetched for x86-64 Linux only.")
    if not os.access(next(folder for folder in (layout.CACHE, *layout.CACHE.parents) if folder.exists()), os.W_OK):
        pytest.skip(f"Prometheus is cached in {layout.CACHE}, which this user cannot write.")


def _unpack_debian_package(folder):
    """Unpacked and not installed, which would start a service."""
    folder.mkdir()
    if not run("apt-cache", "show", "prometheus", check=False):
        run("apt-get", "update")
    subprocess.run(["apt-get", "download", "prometheus"], cwd=folder, check=True)
    (package,) = folder.glob("*.deb")
    run("dpkg-deb", "--extract", package, folder)
    package.unlink()


def promtool() -> Path:
    """conda-forge's Prometheus 2.34 comes without it."""
    _require_machine()
    if not shutil.which("apt-get"):
        pytest.skip("promtool comes from Debian's package prometheus, and this machine has no apt-get.")
    return build.cached("promtool", ["prometheus"], _unpack_debian_package) / "usr/bin/promtool"


def server() -> Path:
    _require_machine()
    if not preflight.conda():
        pytest.skip("Prometheus comes from conda-forge. Put micromamba, mamba or conda on the PATH.")
    return build.programs() / "prometheus"
