"""A pool's `driver`, and the desired state that the node program gets for it."""

from __future__ import annotations

import re

from .._base import values
from .._base.errors import FleetError
from .._base.values import Section
from .._model.node.driver import DesiredDriver, DriverSettings, ModuleKind
from .._model.node.partition import DesiredPartition

KEYS = ("version", "modules", "repository", "repository_key", "toolkit_version", "default_runtime", "harden")
URL = r"(https?|file)://[\w./:~+%=-]+"


def _version(value: object, where: str) -> str:
    version = values.version(value, where)
    if not re.match(r"\d{3}(\.|$)", version):
        raise FleetError(
            f'{where}: {version} is not a driver version. Write it like "580.105.08", or "580" for a branch.'
        )
    return version


def _location(pattern: str, example: str) -> values.Parser[str]:
    def parse(value: object, where: str) -> str:
        if "@" in str(value):
            raise FleetError(
                f"{where} must hold no password, since logs would show it. Give the login to apt or dnf on the nodes."
            )
        return values.matching(pattern, example)(value, where)

    return parse


_repository = _location(URL, "https://mirror.example/cuda/ubuntu2404/x86_64")
_repository_key = _location(rf"{URL}|(/[\w.+-]+)+", "a URL, or /etc/keys/mirror.gpg")


def _modules(value: object, where: str) -> ModuleKind | None:
    """None for `auto`."""
    kinds: dict[str, ModuleKind | None] = {"auto": None, "open": "open", "proprietary": "proprietary"}
    return kinds[values.one_of(*kinds)(value, where)]


def parse(value: object, where: str) -> DriverSettings:
    """The settings that are given. Any of them needs a version."""
    given = Section(value, where, KEYS)
    if not given.values:
        return {}
    settings = DriverSettings(version=given.required("version", _version))
    if modules := given.optional("modules", _modules):
        settings["modules"] = modules
    if "repository" in given:
        settings["repository"] = given.required("repository", _repository)
    if "repository_key" in given:
        settings["repository_key"] = given.required("repository_key", _repository_key)
    if "toolkit_version" in given:
        settings["toolkit_version"] = given.required("toolkit_version", values.version)
    if "default_runtime" in given:
        settings["default_runtime"] = given.required("default_runtime", values.boolean)
    if "harden" in given:
        settings["harden"] = given.required("harden", values.boolean)
    if "repository_key" in settings and "repository" not in settings:
        raise FleetError(f"{where}.repository_key is the key of a mirror, and {where}.repository is missing.")
    return settings


def desired_state(
    settings: DriverSettings, upgrade_os: bool, rollback: bool, partition: DesiredPartition | None
) -> DesiredDriver:
    return DesiredDriver(
        version=settings.get("version"),
        modules=settings.get("modules"),
        repository=settings.get("repository"),
        repository_key=settings.get("repository_key"),
        toolkit_version=settings.get("toolkit_version"),
        default_runtime=settings.get("default_runtime"),
        harden=settings.get("harden"),
        os=upgrade_os,
        rollback=rollback,
        partition=partition,
    )


def numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdigit()]


def satisfies(version: str | None, wanted: str) -> bool:
    """Whether the version is the wanted one. 580 stands for any version of that branch."""
    return numbers(version or "")[: len(numbers(wanted))] == numbers(wanted)
