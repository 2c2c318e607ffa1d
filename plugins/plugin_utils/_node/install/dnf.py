"""dnf 4, with a cache of its own. It has the same methods as apt.py."""

from __future__ import annotations

import json
import platform
import re
from collections.abc import Collection
from pathlib import Path

from .. import commands
from ..common import NodeError, read_text
from . import failures
from .repositories import Repository
from .selection import Mode, Offered, Transaction

LOCKS = Path("/etc/dnf/plugins/versionlock.list")
LOCK_PLUGIN = Path("/etc/dnf/plugins/versionlock.conf")
MODES = {
    "simulate": ["--assumeno"],
    "download": ["--assumeyes", "--downloadonly"],
    "apply": ["--assumeyes", "--cacheonly"],
}
ROW = re.compile(r"^ (\S+)\s+(?:x86_64|aarch64|i686|noarch)\s+(\S+)", re.M)


def parse_table(output: str) -> Transaction:
    found = Transaction()
    for title, rows in re.findall(r"^([A-Z][a-z ]+):\n((?: .*\n)+)", output, re.M):
        if title.startswith("Removing"):
            found.remove += [name for name, __ in ROW.findall(rows)]
        elif title.startswith(("Installing", "Upgrading", "Downgrading", "Reinstalling")):
            found.install |= dict(ROW.findall(rows))
    return found


class Dnf:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _repositories(self) -> list[Repository]:
        return [Repository(*entry) for entry in json.loads(read_text(self.folder / "repositories.json") or "[]")]

    def _command(self, *arguments: str) -> list[str]:
        command = [
            "dnf",
            f"--setopt=cachedir={self.folder}/cache",
            "--setopt=keepcache=1",
            "--setopt=*.metadata_expire=-1",
            "--setopt=install_weak_deps=0",
        ]
        for number, (url, key) in enumerate(self._repositories()):
            name = f"cuda-gpufleet-{number}"
            source = f"file://{key}" if key.startswith("/") else key
            command += [
                f"--repofrompath={name},{url}",
                f"--setopt={name}.gpgcheck=1",
                f"--setopt={name}.gpgkey={source}",
            ]
        # On RHEL 8 and 9 a module stream would hide every other branch.
        return [*command, "--setopt=cuda*.module_hotfixes=1", *arguments]

    def installed(self) -> dict[str, str]:
        table = commands.run("rpm", "--query", "--all", "--queryformat=%{NAME} %{EVR}\n")
        return dict(re.findall(r"^(\S+) (\S+)$", table, re.M))

    def held(self) -> set[str]:
        return set(re.findall(r"^([^#!\s]\S*)-\d+:\S+$", read_text(LOCKS), re.M))

    def hold(self, names: Collection[str]) -> None:
        if not LOCK_PLUGIN.exists():
            raise NodeError("dnf cannot hold packages without python3-dnf-plugin-versionlock. Install that")
        commands.run("dnf", "--disablerepo=*", "versionlock", "add", *names)

    def release(self, names: Collection[str]) -> None:
        commands.run("dnf", "--disablerepo=*", "versionlock", "delete", *names)

    def refresh(self, repositories: list[Repository]) -> str:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "repositories.json").write_text(json.dumps(repositories))
        status, output = commands.attempt(*self._command("--assumeyes", "--refresh", "makecache"))
        trouble = failures.describe(failures.of_dnf(output)) or commands.gist(output)
        if status:
            # dnf skips a repository only where its settings allow that.
            raise failures.RepositoryFailed(trouble)
        return trouble if "Ignoring repositories" in output else ""

    def offered(self, names: Collection[str]) -> Offered:
        found: Offered = {}
        query = self._command(
            "--disableplugin=versionlock",
            "repoquery",
            f"--arch={platform.machine()},noarch",
            "--queryformat=%{name} %{evr}",
            *names,
        )
        for name, version in re.findall(r"^(\S+) (\d\S*)$", commands.run(*query), re.M):
            found.setdefault(name, []).append(version)
        return found

    def _download_failure(self, output: str) -> str:
        """Which repository or key failed. dnf fetches a key, and checks signatures, only with the packages."""
        answers = failures.of_dnf(output)
        used_keys = re.findall(r"GPG Keys are configured as: (?:file://)?(\S+)", output)
        for url, key in self._repositories():
            if key in answers:
                return str(failures.unusable_key(key, answers[key]))
            if key in used_keys:
                return failures.describe({url: f"its packages are not signed with its key {key}"})
        return failures.describe(answers)

    def _download(self, command: list[str]) -> Transaction:
        status, output = commands.attempt(*command)
        if not status:
            return parse_table(output)
        if failure := self._download_failure(output):
            raise NodeError(f"{failure}. {failures.ADVICE}")
        raise NodeError(f"dnf failed: {commands.gist(output)}")

    def _run(self, mode: Mode, *arguments: str) -> Transaction:
        command = self._command(*MODES[mode], *arguments)
        if mode == "download":
            return self._download(command)
        if mode == "apply":
            return parse_table(commands.run(*command))
        status, output = commands.attempt(*command)
        if status and "Transaction Summary" not in output:
            raise NodeError(f"dnf failed: {commands.gist(output)}")
        return parse_table(output)

    def transact(self, mode: Mode, wanted: Transaction, again: bool = False) -> Transaction:
        names = [f"{name}-{version}" if version else name for name, version in wanted.install.items()]
        done = Transaction()
        if names:
            verb = "reinstall" if again else "install"
            done = self._run(mode, "--disableplugin=versionlock", "--allowerasing", verb, *names)
        if mode == "apply" and (left := [name for name in wanted.remove if name in self.installed()]):
            # Unlike dnf, rpm takes nothing else along.
            commands.run("rpm", "--erase", *left)
        return Transaction(done.install, list(dict.fromkeys(done.remove + wanted.remove)))

    def upgrade(self, mode: Mode, spared: Collection[str]) -> Transaction:
        return self._run(mode, f"--exclude={','.join(spared)}", "--nobest", "upgrade")

    def finish_interrupted(self) -> None:
        """rpm keeps no half-configured state."""

    @staticmethod
    def kernels_in(transaction: Transaction) -> list[str]:
        suffixes = {"kernel-core": "", "kernel-uek-core": "", "kernel-64k-core": "+64k"}
        return [
            f"{version}.{platform.machine()}{suffixes[name]}"
            for name, version in transaction.install.items()
            if name in suffixes
        ]

    @staticmethod
    def headers(kernel: str) -> str:
        version = kernel.partition("+")[0]
        if "uek" in kernel:
            return f"kernel-uek-devel-{version}"
        if kernel.endswith("+64k"):
            return f"kernel-64k-devel-{version}"
        return f"kernel-devel-{version}"

    def for_building(self, kernel: str) -> dict[str, str | None]:
        """The package that dkms needs from RHEL 9. Its newest version would bring half a new kernel along."""
        if "dkms" in self.installed() or re.search(r"\.el8|uek", kernel):
            return {}
        return {self.headers(kernel).replace("-devel-", "-devel-matched-"): None}

    @staticmethod
    def compilers_for(_kernels: Collection[str]) -> list[str]:
        """A kernel's headers depend on its compiler."""
        return []

    @staticmethod
    def for_holding() -> list[str]:
        return [] if LOCK_PLUGIN.exists() else ["python3-dnf-plugin-versionlock"]
