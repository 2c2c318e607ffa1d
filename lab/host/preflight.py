"""Whether this machine can run the lab, and the packages that it lacks."""

import os
import platform
import shutil

from . import cgroups
from .layout import LabError
from .system import run, say

PACKAGE_OF_PROGRAM = {
    "dpkg-deb": "dpkg",
    "gpg": "gpg",
    "gpg-agent": "gpg-agent",
    "gcc": "gcc libc6-dev",
    "ip": "iproute2",
    "losetup": "mount",
    "mmdebstrap": "mmdebstrap debian-archive-keyring",
    "ssh": "openssh-client",
}


def conda() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def missing_packages() -> list[str]:
    return [
        name for program, names in PACKAGE_OF_PROGRAM.items() if not shutil.which(program) for name in names.split()
    ]


def obstacle() -> str | None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "The lab runs on x86-64 Linux only. Use a virtual machine."
    if os.geteuid():
        return "The lab needs root, to make namespaces, mounts and cgroups for its nodes. Run it with sudo."
    if not conda():
        return "The lab takes Kubernetes from conda-forge. Put micromamba, mamba or conda on root's PATH."
    hierarchy = cgroups.hierarchy()
    if not hierarchy or not os.access(hierarchy, os.W_OK):
        return "The lab needs a writable cgroup2 mount. In a container, run it privileged."
    if missing_packages() and not shutil.which("apt-get"):
        return f"The lab needs the equivalents of these Debian packages: {' '.join(missing_packages())}."
    return None


def prepare() -> None:
    if reason := obstacle():
        raise LabError(reason)
    install_packages()


def install_packages() -> None:
    if packages := missing_packages():
        say(f"installing with apt: {' '.join(packages)}")
        run("apt-get", "update")
        run(
            "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "--yes", "--no-install-recommends", *packages
        )
