"""The kubeconfig that gpufleet_aks.fetch_kubeconfig asks for.

It is fetched once a run, and ends with the run's temporary folder.
"""

from __future__ import annotations

import tempfile
from collections.abc import Mapping

from ..module_utils._base import values
from . import _run_notes


def path(described: object) -> str | None:
    if not isinstance(described, Mapping):
        return None
    if not any(values.word(key) == "fetch_kubeconfig" and entry for key, entry in described.items()):
        return None
    # Every task over the node connection passes here, and most need none of these.
    from ..module_utils._clients.azure import kubeconfig
    from ..module_utils._clients.azure.client import Arm
    from ..module_utils._description import aks

    target = aks.parse_cluster(described, "gpufleet_aks")
    if not target["fetch_kubeconfig"]:
        return None
    key = [target[name] for name in ("subscription_id", "resource_group", "cluster", "fetch_kubeconfig")]
    if not _run_notes.recall("kubeconfig", key):
        with tempfile.NamedTemporaryFile("w", dir=_run_notes.folder(), prefix="kubeconfig-", delete=False) as file:
            file.write(kubeconfig.fetch(Arm(target), target["fetch_kubeconfig"]))
        _run_notes.keep("kubeconfig", key, file.name)
    return str(_run_notes.recall("kubeconfig", key))
