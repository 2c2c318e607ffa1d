"""Codes for the failures that Kubernetes, the container runtimes and the network tell apart only by their words.

Those words are read here and nowhere else. No I/O.
"""

from __future__ import annotations

import re
from enum import Enum

from ..._base.errors import FleetError


class Cause(Enum):
    """Each value matches the words of the program that reports it."""

    # The authorizer. Admission answers 403 too, in other words.
    NO_RIGHT = r"cannot \w+ (resource|path)"

    # Admission and validation.
    NO_ACCOUNT = r'serviceaccount "[^"]+" not found'
    # Kyverno quotes these words in the middle of its own.
    POD_SECURITY = r"is forbidden: violates PodSecurity"
    SECURITY_CONTEXT_CONSTRAINT = r"unable to validate against any security context constraint"
    NO_PRIORITY_CLASS = r"no PriorityClass"
    PRIORITY_QUOTA = r"insufficient quota to match these scopes"
    QUOTA_NOT_COUNTED = r"status unknown for quota"
    QUOTA_FULL = r"exceeded quota"
    WEBHOOK = r"admission webhook"
    IMMUTABLE = r"immutable|cannot change"

    # The way to a node or a pod.
    NO_ANSWER = r"(?i)timed out|timeout|no route to host|network is unreachable"
    NO_CONNECTION = r"dial"
    NO_PROGRAM = r"executable file not found"


def causes_in(words: str) -> frozenset[Cause]:
    return frozenset(cause for cause in Cause if re.search(cause.value, words))


class ClusterError(FleetError):
    """A failed request to the cluster, with the causes that its quoted words give and the one that is passed."""

    def __init__(self, text: str, cause: Cause | None = None) -> None:
        super().__init__(text)
        self.causes = causes_in(text) | ({cause} if cause else set())


def has_cause(error: FleetError, *causes: Cause) -> bool:
    """Whether the error has any of these causes."""
    return isinstance(error, ClusterError) and not error.causes.isdisjoint(causes)
