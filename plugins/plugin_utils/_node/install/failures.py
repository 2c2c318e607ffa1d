"""Which repository failed, and what it answered, from the output of apt and dnf. No I/O."""

from __future__ import annotations

import re

from ..commands import LOGIN
from ..common import NodeError

ADVICE = "Check its URL, its key and the node's access to it, or set driver.repository"
MOST_NAMED = 3


class RepositoryFailed(NodeError):
    """A repository, or its key, cannot be used. The text has no advice yet."""


def _tidy(answer: str) -> str:
    return " ".join(answer.split()).rstrip(".")[:200]


def of_apt(output: str) -> dict[str, str]:
    """The first answer of each URL."""
    found: dict[str, str] = {}
    for url, answer in re.findall(r"^Err:\d+ (\S+).*\n +(.*)", output, re.M):
        found.setdefault(url, _tidy(answer))
    return found


def of_dnf(output: str) -> dict[str, str]:
    """The first answer of each URL."""
    found: dict[str, str] = {}
    for answer, url in re.findall(r"((?:Status code|Curl error).*?) for (\S+://\S+)", output):
        found.setdefault(url.partition("/repodata/")[0], _tidy(answer))
    return found


def describe(answers: dict[str, str]) -> str:
    named = [f"the repository {url} fails ({answer})" for url, answer in answers.items()]
    return LOGIN.sub("//", "; ".join(named[:MOST_NAMED]))


def unusable_key(source: str, answer: str) -> RepositoryFailed:
    return RepositoryFailed(LOGIN.sub("//", f"the repository's key cannot be fetched from {source} ({answer})"))
