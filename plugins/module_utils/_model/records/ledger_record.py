"""Where the ledger of maintenance slots is stored."""

from __future__ import annotations

from ..names import SYSTEM_NAMESPACE

CONFIG_MAPS = f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps"
NAME = "gpufleet-maintenance"
KEY = "ledger.json"
