"""apt, with an index and a cache of its own.

So the node's sources stay as they are, and no nightly job changes what was downloaded.
"""

from __future__ import annotations

import contextlib
import re
import shutil
import time
from collections.abc import Collection
from pathlib import Path

from .. import commands
from ..common import NodeError, read_text
from . import compilers, failures
from .repositories import Repository
from .selection import Mode, Offered, Transaction
from .versions import DRIVER_NAMES, is_drivers, upstream

SYSTEM = Path("/etc/apt")
SETTINGS = """
#clear APT::Update::Post-Invoke-Success;
#clear APT::Update::Post-Invoke;
Dir::State::lists "{0}/lists";
Dir::Cache "{0}/cache";
Dir::Etc::SourceParts "{0}/sources.list.d";
Dir::Etc::PreferencesParts "{0}/preferences.d";
APT::Install-Recommends "false";
APT::Get::AutomaticRemove "false";
APT::Keep-Downloaded-Packages "true";
DPkg::Lock::Timeout "600";
DPkg::Options {{ "--force-confdef"; "--force-confold"; }};
"""
MODES = {"simulate": "--simulate", "download": "--download-only", "apply": "--no-download"}


def parse_simulation(output: str) -> Transaction:
    installed = re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+)", output, re.M)
    removed = re.findall(r"^Remv (\S+)", output, re.M)
    return Transaction(dict(installed), removed)


def _in_turn(*command: str) -> None:
    """Runs dpkg or apt-mark once dpkg's lock is free. Unlike apt-get, they do not wait for an unattended upgrade."""
    for __ in range(300):
        status, output = commands.attempt(*command)
        if not status or not re.search(r"lock(ed)? (by|was|is)|frontend lock", output):
            break
        time.sleep(2)
    if status:
        raise NodeError(f"{command[0]} failed: {commands.gist(output)}")


class Apt:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.options = ["-c", str(folder / "apt.conf")]

    @staticmethod
    def _states() -> list[tuple[str, str, str, str]]:
        """Each package's name, version, selection state and status."""
        native = ("all", commands.run("dpkg", "--print-architecture").strip())
        rows = commands.run(
            "dpkg-query",
            "--show",
            "--showformat=${db:Status-Want} ${db:Status-Status} ${Package} ${Architecture} ${Version}\n",
        )
        found = re.findall(r"^(\S+) (\S+) (\S+) (\S+) (\S+)$", rows, re.M)
        return [
            (name if arch in native else f"{name}:{arch}", version, want, status)
            for want, status, name, arch, version in found
        ]

    def installed(self) -> dict[str, str]:
        return {
            name: version
            for name, version, __, status in self._states()
            if status not in ("not-installed", "config-files")
        }

    def held(self) -> set[str]:
        return {name for name, __, want, __ in self._states() if want == "hold"}

    def hold(self, names: Collection[str]) -> None:
        _in_turn("apt-mark", "hold", *names)

    def release(self, names: Collection[str]) -> None:
        _in_turn("apt-mark", "unhold", *names)

    @staticmethod
    def _fetch_key(source: str, target: Path) -> None:
        if source.startswith("/"):
            try:
                shutil.copyfile(source, target)
            except OSError as error:
                raise failures.unusable_key(source, str(error.strerror)) from None
            return
        helper = ("/usr/lib/apt/apt-helper", "-o", "APT::Sandbox::User=root")
        status, output = commands.attempt(*helper, "download-file", source, str(target))
        if status:
            raise failures.unusable_key(source, "; ".join(failures.of_apt(output).values()) or commands.gist(output))

    def _key(self, source: str, number: int) -> Path:
        fetched = self.folder / f"key-{number}"
        fetched.unlink(missing_ok=True)
        self._fetch_key(source, fetched)
        if source.endswith(".deb"):
            if commands.attempt("dpkg-deb", "--extract", str(fetched), str(self.folder / "keyring"))[0]:
                raise failures.unusable_key(source, "it is not a Debian package")
            shutil.copyfile(self.folder / "keyring/usr/share/keyrings/cuda-archive-keyring.gpg", fetched)
        # apt tells the two forms apart by the suffix.
        return fetched.replace(fetched.with_suffix(".asc" if b"BEGIN PGP" in fetched.read_bytes() else ".gpg"))

    def _set_up_folder(self) -> None:
        """Writes our settings, and links to the node's own sources and preferences."""
        for name in ("lists/partial", "cache/archives/partial"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        (self.folder / "apt.conf").write_text(SETTINGS.format(self.folder))
        for name in ("sources.list.d", "preferences.d"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
            (self.folder / name).mkdir()
            for path in (SYSTEM / name).glob("*"):
                (self.folder / name / path.name).symlink_to(path)

    @staticmethod
    def _known_urls() -> set[str]:
        """Every word of the node's own sources, and so their URLs."""
        patterns = ("sources.list", "sources.list.d/*.list", "sources.list.d/*.sources")
        paths = [path for pattern in patterns for path in SYSTEM.glob(pattern)]
        lines = [line.partition("#")[0] for path in paths for line in read_text(path).splitlines()]
        return {word.rstrip("/") for line in lines for word in line.split()}

    def refresh(self, repositories: list[Repository]) -> str:
        """Updates the index, and returns what went wrong, if anything. One dead repository need not matter."""
        self._set_up_folder()
        known = self._known_urls()
        # apt refuses one source that is listed with two keys.
        lines = [
            f"deb [signed-by={self._key(key, number)}] {url}/ /\n"
            for number, (url, key) in enumerate(repositories)
            if url not in known
        ]
        (self.folder / "sources.list.d/gpufleet.list").write_text("".join(lines))
        status, output = commands.attempt("apt-get", *self.options, "update")
        if not status and "Failed to fetch" not in output:
            return ""
        return failures.describe(failures.of_apt(output)) or commands.gist(output)

    def offered(self, names: Collection[str]) -> Offered:
        found: Offered = {}
        table = commands.run("apt-cache", *self.options, "madison", *names)
        for name, version in re.findall(r"^\s*(\S+) \|\s+(\S+) \|.*Packages$", table, re.M):
            found.setdefault(name, []).append(version)
        return found

    def _get(self, mode: Mode, pin: str, *arguments: str) -> Transaction:
        # The first pin that matches wins, also over that of NVIDIA's pinning packages.
        (self.folder / "preferences.d/00-gpufleet").write_text(pin)
        return parse_simulation(commands.run("apt-get", *self.options, "--yes", MODES[mode], *arguments))

    def transact(self, mode: Mode, wanted: Transaction, again: bool = False) -> Transaction:
        """A simulation returns all that would change. `again` also takes what is installed already."""
        versions = [
            upstream(version) for name, version in wanted.install.items() if version and is_drivers(name, version)
        ]
        # apt would take the newest version of each dependency, and then find that it does not fit.
        pin = f"Package: /{DRIVER_NAMES}/\nPin: version {versions[0]}-*\nPin-Priority: 1001\n" if versions else ""
        names = [
            *(f"{name}={version}" if version else name for name, version in wanted.install.items()),
            *(f"{name}-" for name in wanted.remove),
        ]
        options = ["--allow-downgrades", "--allow-change-held-packages"]
        if again:
            options.append("--reinstall")
        return self._get(mode, pin, *options, "install", *names)

    def upgrade(self, mode: Mode, spared: Collection[str]) -> Transaction:
        """Upgrades all but the `spared` packages, and removes nothing."""
        pin = f"Package: {' '.join(spared)}\nPin: version *\nPin-Priority: -1\n"
        return self._get(mode, pin, "--with-new-pkgs", "upgrade")

    def finish_interrupted(self) -> None:
        # A package that cannot be configured is about to be replaced.
        with contextlib.suppress(NodeError):
            _in_turn("dpkg", "--force-confdef", "--force-confold", "--configure", "--pending")

    @staticmethod
    def kernels_in(transaction: Transaction) -> list[str]:
        return [
            found[1]
            for name in transaction.install
            if (found := re.fullmatch(r"linux-image-(?:unsigned-)?(\d.*?)(?:-unsigned)?", name))
        ]

    @staticmethod
    def headers(kernel: str) -> str:
        return f"linux-headers-{kernel}"

    def for_building(self, _kernel: str) -> dict[str, str | None]:
        """The headers' metapackages, so that a kernel that arrives unattended gets its module too."""
        installed = self.installed()
        wanted = {
            name.replace("-image-", "-headers-"): version
            for name, version in installed.items()
            if re.match(r"linux-image-[a-z]", name)
        }
        offered = self.offered(wanted) if wanted else {}
        return {
            name: version
            for name, version in wanted.items()
            if name not in installed and version in offered.get(name, [])
        }

    def _config_on_offer(self, kernel: str) -> str:
        """The configuration of a kernel that is still to be installed. It is kept, for the run that has no network."""
        headers = self.headers(kernel)
        folder = self.folder / f"headers-{kernel}"
        kept = folder.with_name(f"config-{kernel}")
        if not kept.exists() and self.offered([headers]):
            folder.mkdir(exist_ok=True)
            commands.run("env", f"--chdir={folder}", "apt-get", *self.options, "download", headers)
            commands.run("dpkg-deb", "--extract", str(next(folder.glob("*.deb"))), str(folder))
            kept.write_text(read_text(folder / "usr/src" / headers / ".config"))
            shutil.rmtree(folder)
        return read_text(kept)

    def compilers_for(self, kernels: Collection[str]) -> list[str]:
        """The compilers that the node lacks. Ubuntu's newer kernels need a newer one, and do not depend on it."""
        configs = [compilers.installed_config(kernel) or self._config_on_offer(kernel) for kernel in kernels]
        lacking = set(filter(None, map(compilers.package_in, configs))) - set(self.installed())
        return sorted(lacking & set(self.offered(lacking))) if lacking else []

    @staticmethod
    def for_holding() -> list[str]:
        return []
