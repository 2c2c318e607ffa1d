"""A pool's `driver`, and the wish that the node program gets for it."""

from __future__ import annotations

import re

from .._base import values
from .._base.errors import FleetError
from .._base.types import Json
from .._base.values import Section

KEYS = ("version", "modules", "repository", "repository_key", "toolkit_version", "default_runtime", "harden")
URL = r"(https?|file)://[\w./:~+%=-]+"


def _version(value: object, where: str) -> str:
    version = values.version(value, where)
    if not re.match(r"\d{3}(\.|$)", version):
        raise FleetError(
            f'{where}: {version} is no version of the driver. Write it like "580.105.08", or "580" for a branch.'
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


def parse(value: object, where: str) -> Json:
    """The keys that are given."""
    given = Section(value, where, KEYS)
    settings = {
        "version": given.required("version", _version) if given.values else None,
        "modules": given.optional("modules", values.one_of("auto", "open", "proprietary")),
        "repository": given.optional("repository", _location(URL, "https://mirror.example/cuda/ubuntu2404/x86_64")),
        "repository_key": given.optional(
            "repository_key", _location(rf"{URL}|(/[\w.+-]+)+", "a URL, or /etc/keys/mirror.gpg")
        ),
        "toolkit_version": given.optional("toolkit_version", values.version),
        "default_runtime": given.optional("default_runtime", values.boolean),
        "harden": given.optional("harden", values.boolean),
    }
    if settings["repository_key"] and not settings["repository"]:
        raise FleetError(f"{where}.repository_key is the key of a mirror, and {where}.repository is missing.")
    return {key: setting for key, setting in settings.items() if setting not in (None, "auto")}


def wish(settings: Json, upgrade_os: bool, rollback: bool, partition: Json | None) -> Json:
    return {**dict.fromkeys(KEYS), **settings, "os": upgrade_os, "rollback": rollback, "partition": partition}


def numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdigit()]


def satisfies(version: str | None, wanted: str) -> bool:
    """580 stands for any version of that branch."""
    return numbers(version or "")[: len(numbers(wanted))] == numbers(wanted)
