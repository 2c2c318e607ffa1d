"""The API server, as AKS's own services reach it. kubectl is too slow to poll with."""

import functools
import http.client
import json
import ssl
from typing import Any

from ...azure.web import Json
from ..control_plane import KUBECONFIG
from ..credentials import PKI
from ..layout import API_PORT, GATEWAY, LabError

NODES = "/api/v1/nodes"
# For admission: the request comes from neither AKS nor a kubelet.
IS_A_USER = {
    "name": "users",
    "expression": "request.userInfo.username != 'control-plane' && "
    "!request.userInfo.groups.exists(group, group in ['system:nodes', 'system:serviceaccounts:kube-system'])",
}


@functools.cache
def _access() -> tuple[ssl.SSLContext, str]:
    return ssl.create_default_context(cafile=PKI / "ca.crt"), json.loads(KUBECONFIG.read_text())["users"][0]["user"][
        "token"
    ]


def call(method: str, path: str, body: Json | None = None, tolerate: tuple[int, ...] = ()) -> Any:
    """None for a tolerated status."""
    tls, token = _access()
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
    }
    connection = http.client.HTTPSConnection(GATEWAY, API_PORT, context=tls, timeout=30)
    try:
        connection.request(method, path, json.dumps(body) if body else None, headers)
        reply = connection.getresponse()
        content = reply.read()
    finally:
        connection.close()
    if reply.status in tolerate:
        return None
    if reply.status >= 300:
        raise LabError(f"{method} {path} gave {reply.status}: {content.decode()}")
    return json.loads(content)


def pods_on(node: str) -> dict[str, Json]:
    """Their metadata, by path."""
    found = (pod["metadata"] for pod in call("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={node}")["items"])
    return {f"/api/v1/namespaces/{pod['namespace']}/pods/{pod['name']}": pod for pod in found}
