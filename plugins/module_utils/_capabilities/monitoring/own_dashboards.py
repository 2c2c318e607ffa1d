"""The user's own dashboards, from files on the controller."""

from __future__ import annotations

import json
import re
from pathlib import Path

from ..._base import user_files
from ..._base.digests import digest
from ..._base.errors import FleetError
from ..._base.types import Json

# A ConfigMap holds 1 MiB.
MOST_BYTES = 1_000_000
UID = re.compile(r"[A-Za-z0-9_-]{0,40}")


def _uid_of(dashboard: Json) -> str:
    return str(dashboard.get("uid") or "").strip()


def _read(path: Path) -> Json:
    try:
        document = json.loads(user_files.read(path, "The dashboard", user_files.DASHBOARD))
    except (ValueError, RecursionError) as error:
        raise FleetError(f"The dashboard {path} is not JSON: {error}.") from None
    # Grafana's API wraps it.
    dashboard = document.get("dashboard", document) if isinstance(document, dict) else None
    if not isinstance(dashboard, dict) or not dashboard.get("title") or not UID.fullmatch(_uid_of(dashboard)):
        raise FleetError(
            f"{path} is not a dashboard with a title, and a uid of up to 40 plain characters."
            " Export it from Grafana in the classic model."
        )
    if len(json.dumps(dashboard)) > MOST_BYTES:
        raise FleetError(f"The dashboard {path} is over 1 MB, which is too large for a ConfigMap. Split it.")
    return {**dashboard, "id": None, "uid": _uid_of(dashboard) or f"own-{digest(dashboard['title'])}"}


def with_source(dashboard: Json, uid: str) -> Json:
    """The dashboard with this data source in place of the placeholder that an export for sharing has.

    Only Grafana's import dialogue would fill that in.
    """
    text = json.dumps(dashboard)
    for entry in dashboard.get("__inputs") or []:
        if isinstance(entry, dict) and entry.get("pluginId") == "prometheus":
            text = text.replace(f"${{{entry.get('name')}}}", uid)
    return dict(json.loads(text))


def _files(given: Path) -> list[Path]:
    if not given.is_dir():
        return [given]
    files = sorted(path for path in given.iterdir() if path.suffix.lower() == ".json")
    if not files:
        raise FleetError(f"gpufleet_monitoring.dashboards: the folder {given} has no JSON file.")
    return files


def read(paths: list[str], taken: set[str]) -> dict[str, Json]:
    """The dashboards, by a file name of ours. A folder stands for its JSON files, and `taken` are our own uids."""
    found: dict[str, Json] = {}
    for given in paths:
        for path in _files(Path(given)):
            dashboard = _read(path)
            name = f"own-{digest(dashboard['uid'])}.json"
            if name in found or dashboard["uid"] in taken:
                raise FleetError(
                    f"The dashboard {path} has the uid {dashboard['uid']}, which another dashboard also has. "
                    "Change one of them."
                )
            found[name] = dashboard
    return found
