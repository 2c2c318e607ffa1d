"""Tenancy's part of teardown: the kinds of its objects, and our marks on the tenants' namespaces, which stay."""

from __future__ import annotations

from ..._clients.kube.client import Client
from ..._model.kube.objects import name_of
from ..._model.teardown import Removal
from . import converge

KINDS = converge.KINDS


def unmark(client: Client, check_mode: bool) -> list[Removal]:
    """Ends every tenancy. Returns what was removed."""
    names = list(map(name_of, converge.marked(client)))
    if not check_mode:
        converge.unmark(client, names)
    return [
        Removal.of_part(
            f"the labels and annotations of namespace {name}", "Namespace", name, "our labels and annotations"
        )
        for name in names
    ]
