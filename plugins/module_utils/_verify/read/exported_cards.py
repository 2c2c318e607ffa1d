"""What the labels on an exporter's page tell of each card, for the inventory of a node with no agent. No I/O."""

from __future__ import annotations

import re

from ..model import ExportedCard

LABEL = re.compile(r'(\w+)="([^"\\]*(?:\\.[^"\\]*)*)"')
# dcgm-exporter's index, and AMD's. A quote inside a value is escaped, so this cannot match there.
INDEX = re.compile(r'[{,] ?gpu(?:_id)?="(\d+)"')
ESCAPED = re.compile(r'\\(["\\])')


def _card(line: str) -> ExportedCard:
    labels = {name.lower(): value for name, value in LABEL.findall(line)}

    def first(*names: str) -> str | None:
        told = (labels[name] for name in names if labels.get(name, "") not in ("", "N/A"))
        # DCGM writes what a card lacks as <<<NOT_SUPPORTED>>>.
        return next((ESCAPED.sub(r"\1", value) for value in told if not value.startswith("<<<")), None)

    return {
        "model": first("modelname", "card_model"),
        "pci_bus_id": first("pci_bus_id"),
        "serial": first("dcgm_fi_dev_serial", "serial_number"),
        "vbios": first("dcgm_fi_dev_vbios_version", "vbios_version"),
    }


def in_rows(rows: list[str]) -> dict[str, ExportedCard]:
    """The cards by index, from a metric that has a row for every device."""
    cards: dict[str, ExportedCard] = {}
    for line in rows:
        index = INDEX.search(line)
        if index and index[1] not in cards:
            cards[index[1]] = _card(line)
    return cards
