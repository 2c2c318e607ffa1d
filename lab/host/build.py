"""What the lab downloads and compiles."""

import importlib.metadata
import os
import re
import shutil
from pathlib import Path

from .cache import cached
from .layout import BROKEN_DRIVER, DRIVER, SOURCE, LabError
from .preflight import conda
from .system import link, run

RELEASES = {"1.30": "1.30.3", "1.34": "1.34.3"}
KUBERNETES = os.environ.get("GPUFLEET_LAB_KUBERNETES") or RELEASES["1.34"]
ETCD = "etcd=3.4.16"
CONDA_PACKAGES = [
    *(f"kubernetes-{part}={KUBERNETES}" for part in ("server", "node", "client")),
    ETCD,
    "coredns=1.8.4",
]
NODE_PACKAGES = (
    "systemd,systemd-sysv,dbus,python3,python3-apt,containerd,runc,containernetworking-plugins,iptables,conntrack,iproute2,"
    "openssh-server,xfsprogs,e2fsprogs,sudo,procps"
)
CONTAINER_PACKAGES = "python3,python3-grpcio,python3-yaml,busybox-static"
NO_DOCUMENTATION = [f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "man", "locale")]


def _from_conda(name: str, arguments: list[str]) -> Path:
    def make(folder: Path) -> None:
        if not (installer := conda()):
            raise LabError("The lab takes Kubernetes from conda-forge. Put micromamba, mamba or conda on the PATH.")
        run(installer, "create", "-q", "-y", "-p", folder, "-c", "conda-forge", "--override-channels", *arguments)

    return cached(name, arguments, make) / "bin"


def programs() -> Path:
    return _from_conda("programs", CONDA_PACKAGES)


def helm() -> Path:
    return _from_conda("helm", ["--no-deps", "kubernetes-helm=3.19.0"]) / "helm"


def old_prometheus() -> Path:
    """A 2.x, as users' own stacks still run."""
    return _from_conda("prometheus-2", ["--no-deps", "prometheus=2.34.0"]) / "prometheus"


def api_programs(version: str) -> Path:
    """etcd and kube-apiserver, without the packages of a node."""
    return _from_conda(f"api-server-{version}", ["--no-deps", f"kubernetes-server={RELEASES[version]}", ETCD])


def node_image() -> Path:
    options = ["--variant=apt", f"--include={NODE_PACKAGES}", *NO_DOCUMENTATION, "bookworm"]
    return cached("node-image", options, lambda folder: run("mmdebstrap", *options, folder))


def container_base() -> Path:
    """Python and busybox, on which the stand-in images are built."""
    options = ["--variant=extract", f"--include={CONTAINER_PACKAGES}", "bookworm"]

    def make(folder: Path) -> None:
        run("mmdebstrap", *options, folder)
        for unused in (
            "dev",
            "usr/share/doc",
            "usr/share/man",
            "usr/share/locale",
            "usr/share/perl",
            "var/cache",
            "var/lib/apt",
        ):
            shutil.rmtree(folder / unused, ignore_errors=True)
        for applet in ("sh", "sleep", "cat", "ls"):
            link(folder / "bin" / applet, "busybox")
        run(
            "chroot",
            folder,
            "/usr/bin/python3",
            "-m",
            "compileall",
            "-q",
            "--invalidation-mode=unchecked-hash",
            "/usr/lib/python3.11",
            "/usr/lib/python3",
        )

    return cached("container-base", options, make)


def nvml(version: str = DRIVER) -> Path:
    """libnvidia-ml.so.1, and gpuctl, which fits and breaks its GPUs."""
    package = importlib.metadata.distribution("nvidia-nvml-dev")
    header = next(Path(str(path.locate())) for path in package.files or [] if path.name == "nvml.h")
    source = SOURCE / "nvml"
    compiler: list[str | Path] = [
        "gcc",
        "-O2",
        "-Wall",
        "-Wextra",
        "-Wno-deprecated-declarations",
        "-isystem",
        header.parent,
    ]
    compiler += [f'-DDRIVER_VERSION="{version}"', f"-DCUDA_WORKS={int(version != BROKEN_DRIVER)}"]

    def make(folder: Path) -> None:
        folder.mkdir()
        # Go programs resolve every symbol of the header, so each function that is not modelled answers NOT_SUPPORTED.
        declared = sorted(
            set(
                re.findall(
                    r"^nvmlReturn_t\s+DECLDIR\s+(\w+)", header.read_text().replace("DEPRECATED(13.0) ", ""), re.M
                )
            )
        )
        (folder / "rest.c").write_text(
            "".join(f"__attribute__((weak)) int {name}(void) {{ return 3; }}\n" for name in declared)
        )
        library = [path for path in sorted(source.glob("*.c")) if path.name != "gpuctl.c"]
        run(
            *compiler,
            "-shared",
            "-fPIC",
            "-Wl,-soname,libnvidia-ml.so.1",
            "-o",
            folder / "libnvidia-ml.so.1",
            *library,
            folder / "rest.c",
        )
        run(*compiler, "-o", folder / "gpuctl", source / "gpuctl.c", source / "models.c")

    return cached(f"nvml-{version}", [*map(str, compiler[-2:]), header, *sorted(source.glob("*.[ch]"))], make)
