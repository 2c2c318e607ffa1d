"""The largest files that are read from a user, so that a wrong path is refused at once. docs/input.md states them."""

from __future__ import annotations

import os
from pathlib import Path

from .errors import FleetError
from .replies import MIB

MIG_CONFIG = MIB
COUNTERS = MIB
# Before its indentation is dropped.
DASHBOARD = 8 * MIB
EVIDENCE = 512 * MIB
BASELINE = 128 * MIB
# Kubeconfigs, certificates and tokens.
CREDENTIALS = 16 * MIB


def _too_large(path: str | Path, what: str, most: int) -> FleetError:
    return FleetError(
        f"{what} {path} is larger than {most // MIB} MiB, which is the limit. Check that it is the right file."
    )


def check_size(path: str | Path | None, what: str, most: int) -> None:
    """Refuses a file that is too large. A missing one is left for its reader to report."""
    if path and os.path.isfile(path) and os.path.getsize(path) > most:
        raise _too_large(path, what, most)


def check_certificate(path: str | None) -> None:
    """Refuses a missing certificate file, since the TLS library does not say which file it lacks."""
    if path and not os.path.exists(path):
        raise FleetError(f"There is no certificate file {os.path.abspath(path)}.")
    check_size(path, "The certificate file", CREDENTIALS)


def read(path: str | Path, what: str, most: int) -> bytes:
    check_size(path, what, most)
    try:
        with open(path, "rb") as file:
            # A pipe has no size.
            content = file.read(most + 1)
    except OSError as error:
        raise FleetError(f"{what} {path} cannot be read: {error.strerror}.") from None
    if len(content) > most:
        raise _too_large(path, what, most)
    return content
