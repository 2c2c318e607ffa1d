"""Stands in for Grafana 13.2.

It loads the provisioning files, refuses bad ones, and answers a few routes. It draws nothing.
"""

import base64
import json
import os
import re
import sys
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import yaml

from .gpus import end_on_sigterm

PROVISIONING = Path(os.environ.get("GF_PATHS_PROVISIONING", "/etc/grafana/provisioning"))


def _provisioned(folder: str, key: str) -> list[dict[str, Any]]:
    documents = [yaml.safe_load(path.read_text()) for path in sorted((PROVISIONING / folder).glob("*.y*ml"))]
    if any(document.get("apiVersion") != 1 for document in documents):
        raise ValueError(f"{folder}: apiVersion must be 1")
    return [entry for document in documents for entry in document.get(key, [])]


def _runs_prometheus_plugin() -> bool:
    """The plugin is a program of its own in the image, and talks to Grafana over a socket among the temporary files."""
    if not os.access(os.environ.get("TMPDIR", "/tmp"), os.W_OK):
        print('level=error msg="Could not start plugin backend" pluginId=prometheus')
        return False
    updates = os.environ.get("GF_PLUGINS_PREINSTALL_AUTO_UPDATE", "true") == "true"
    installs = os.environ.get("GF_PLUGINS_PREINSTALL_DISABLED") != "true"
    # The catalogue always has a newer one here. The installer unloads the old one before it finds that it cannot write.
    if installs and updates and os.statvfs("/").f_flag & os.ST_RDONLY:
        print('level=error msg="Failed to install plugin" pluginId=prometheus error="read-only file system"')
        return False
    return True


class Grafana:
    def __init__(self) -> None:
        Path(os.environ.get("GF_PATHS_PLUGINS", "/var/lib/grafana/plugins")).mkdir(exist_ok=True)
        Path(os.environ.get("GF_PATHS_DATA", "/var/lib/grafana"), "grafana.db").touch()
        self.plugins = {"prometheus"} if _runs_prometheus_plugin() else set()
        sources = _provisioned("datasources", "datasources")
        if sum(bool(source.get("isDefault")) for source in sources) > 1:
            raise ValueError("Only one datasource per organization can be marked as default")
        self.sources = {source.get("uid", source["name"]): source for source in sources}
        self.dashboards = {}
        for provider in _provisioned("dashboards", "providers"):
            for path in Path(provider["options"]["path"]).glob("*.json"):
                dashboard = json.loads(path.read_text())
                if not dashboard.get("title") or not re.fullmatch(r"[\w-]{0,40}", dashboard.get("uid", "")):
                    raise ValueError(f"{path}: a dashboard needs a title, and a uid of at most 40 plain characters")
                self.dashboards[dashboard.get("uid", path.stem)] = dashboard
        user = os.environ.get("GF_SECURITY_ADMIN_USER", "admin")
        password = os.environ.get("GF_SECURITY_ADMIN_PASSWORD", "admin")
        login = f"{user}:{password}"
        self.authorization = f"Basic {base64.b64encode(login.encode()).decode()}"

    def _source_health(self, uid: str) -> tuple[int, object]:
        if self.sources[uid]["type"] not in self.plugins:
            return 404, {"message": "Plugin not registered", "messageId": "plugin.notRegistered"}
        try:
            with urllib.request.urlopen(f"{self.sources[uid]['url']}/api/v1/query?query=1%2B1", timeout=5):
                return 200, {"status": "OK", "message": "Successfully queried the Prometheus API."}
        except OSError as error:
            return 400, {"status": "ERROR", "message": str(error)}

    def answer(self, path: str, authorization: str | None) -> tuple[int, object]:
        match path.partition("?")[0].strip("/").split("/"):
            case ["api", "health"]:
                return 200, {"database": "ok"}
            case ["public", "plugins", plugin, "plugin.json"]:
                return (200, {"id": plugin}) if plugin in self.plugins else (404, {"message": "Plugin not found"})
            case _ if authorization != self.authorization:
                return 401, {"message": "Unauthorized"}
            case ["api", "search"]:
                return 200, [
                    {"uid": uid, "title": dashboard["title"], "type": "dash-db"}
                    for uid, dashboard in self.dashboards.items()
                ]
            case ["api", "dashboards", "uid", uid] if uid in self.dashboards:
                return 200, {"dashboard": self.dashboards[uid]}
            case ["api", "datasources", "uid", uid, "health"] if uid in self.sources:
                return self._source_health(uid)
        return 404, {"message": "Not found"}


def main() -> None:
    end_on_sigterm()
    try:
        grafana = Grafana()
    except (OSError, ValueError, KeyError, yaml.YAMLError) as error:
        sys.exit(f"Error: provisioning failed: {error!r}")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, body = grafana.answer(self.path, self.headers["Authorization"])
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    ThreadingHTTPServer(("", int(os.environ.get("GF_SERVER_HTTP_PORT", "3000"))), Handler).serve_forever()
