"""What the device plugin must know of a node: the kubelet's root and the container runtime."""

from __future__ import annotations

from typing import NotRequired, TypedDict

from ..owners import Vendor


class Runtime(TypedDict):
    """How the container runtime gives a container its GPUs."""

    # Whether it has a handler with NVIDIA's runtime.
    toolkit: bool
    # The handler that a pod must name. None where that is the default one, or there is none.
    handler: str | None
    named_nvidia: bool


class SetupRequest(TypedDict, total=False):
    vendor: Vendor


class Setup(TypedDict):
    kubelet_root: str
    # For NVIDIA: the `Runtime`, and the time slices that were applied.
    toolkit: NotRequired[bool]
    handler: NotRequired[str | None]
    named_nvidia: NotRequired[bool]
    replicas: NotRequired[int]
    # For AMD: whether the kernel module is loaded.
    amdgpu: NotRequired[bool]
