"""An AKS node's annotation with what its pool ran before the last upgrade. No I/O."""

from __future__ import annotations

from typing import cast

from ..._base.types import Json
from ..azure.identity import PREVIOUS_IMAGE
from .versioned import Versioned, node_record


class PreviousImage(Versioned):
    """Each value is text for a report, and lists several versions where the nodes differed."""

    image: str
    driver: str


def read(node: Json) -> PreviousImage | None:
    return cast(PreviousImage, node_record(node, PREVIOUS_IMAGE)) or None
