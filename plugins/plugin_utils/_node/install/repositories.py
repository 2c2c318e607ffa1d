"""Where the packages come from, beside the node's own repositories. No I/O."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ..common import NodeError, not_none

if TYPE_CHECKING:
    from ....module_utils._model.node.driver import DesiredDriver
    from .machine import Facts, System


DRIVERS = "https://developer.download.nvidia.com/compute/cuda/repos"
TOOLKIT = "https://nvidia.github.io/libnvidia-container"
KEY_PACKAGE = "cuda-keyring_1.1-1_all.deb"
# Each one's names in NVIDIA's repositories and in Debian.
ARCHITECTURES = {"x86_64": ("x86_64", "amd64"), "aarch64": ("sbsa", "arm64")}


class Repository(NamedTuple):
    """A package repository. Its key is a URL or a path on the node."""

    url: str
    key: str


def _folder(system: System) -> str:
    if system["id"] == "ubuntu":
        return f"ubuntu{system['version'].replace('.', '')}"
    if system["id"] == "debian":
        return f"debian{system['version']}"
    if "rhel" in (system["id"], *system["like"]) or system["id"] == "ol":
        return f"rhel{system['version'].partition('.')[0]}"
    raise NodeError(f"no repository of NVIDIA's is known for {system['id']} {system['version']}. Set driver.repository")


def _with_usual_key(url: str, facts: Facts) -> Repository:
    rpm_key = "D42D0685.pub" if facts["system"]["version"].partition(".")[0] in ("8", "9") else "CDF6BA43.pub"
    return Repository(url, f"{url}/{KEY_PACKAGE if facts['manager'] == 'apt' else rpm_key}")


def mirror(facts: Facts, desired: DesiredDriver) -> Repository:
    usual = _with_usual_key(not_none(desired["repository"]).rstrip("/"), facts)
    return usual._replace(key=desired["repository_key"] or usual.key)


def of_nvidia(facts: Facts) -> list[Repository]:
    """NVIDIA's repositories: the driver's, then the toolkit's."""
    nvidias, debians = ARCHITECTURES.get(facts["architecture"], (facts["architecture"],) * 2)
    toolkit = f"deb/{debians}" if facts["manager"] == "apt" else f"rpm/{facts['architecture']}"
    return [
        _with_usual_key(f"{DRIVERS}/{_folder(facts['system'])}/{nvidias}", facts),
        Repository(f"{TOOLKIT}/stable/{toolkit}", f"{TOOLKIT}/gpgkey"),
    ]
