"""A node's annotation with what its agent read of its set-up, for the runs in which the node is down. No I/O."""

from __future__ import annotations

from typing import cast

from ..._base.types import Json
from ..names import SETUP
from .versioned import Versioned, node_record


class SetupRecord(Versioned, total=False):
    """Empty for a node that was never read."""

    kubelet_root: str
    # With NVIDIA's GPUs: containerd's handler for them, and whether the container toolkit is installed.
    handler: str | None
    named_nvidia: bool
    toolkit: bool
    replicas: int
    # With AMD's: whether the driver is loaded.
    amdgpu: bool


def read(node: Json) -> SetupRecord:
    return cast(SetupRecord, node_record(node, SETUP))
