"""Snapshots of the test server's etcd.

Going back to one takes milliseconds, and needs no controller to finish a deletion.
"""

import base64
import contextlib
import http.client
import json
import os
import socket

ALL_KEYS = {"key": base64.b64encode(b"/registry/").decode(), "range_end": base64.b64encode(b"/registry0").decode()}
# etcd's limit for one transaction.
MOST_OPERATIONS = 128
# The API server makes and renews these in its own time.
ITS_OWN = (
    b"/registry/leases/kube-system/apiserver-",
    b"/registry/configmaps/kube-system/",
    b"/registry/apiregistration.k8s.io/",
)


class Store:
    def __init__(self, path):
        self.path = path
        # Each key's value, as last read.
        self._known = {}
        self._revision = 0

    def _call(self, method, request):
        # A socket's path may have only 107 bytes.
        folder = os.open(self.path.parent, os.O_RDONLY)
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            try:
                connection.sock.connect(f"/proc/self/fd/{folder}/{self.path.name}")
            finally:
                os.close(folder)
            connection.request("POST", f"/v3/kv/{method}", json.dumps(request))
            reply = connection.getresponse()
            answer = json.load(reply)
        assert reply.status == 200, answer
        return answer

    def snapshot(self):
        """The values by key."""
        fresh = self._call("range", {**ALL_KEYS, "min_mod_revision": self._revision + 1})
        self._revision = int(fresh["header"]["revision"])
        self._known |= {entry["key"]: entry["value"] for entry in fresh.get("kvs", [])}
        listing = self._call("range", {**ALL_KEYS, "keys_only": True, "revision": self._revision})
        keys = [entry["key"] for entry in listing["kvs"]]
        return {key: self._known[key] for key in keys if not base64.b64decode(key).startswith(ITS_OWN)}

    def restore(self, snapshot):
        present = self.snapshot()
        operations = [{"request_delete_range": {"key": key}} for key in present if key not in snapshot]
        operations += [
            {"request_put": {"key": key, "value": value}}
            for key, value in snapshot.items()
            if present.get(key) != value
        ]
        for start in range(0, len(operations), MOST_OPERATIONS):
            self._call("txn", {"success": operations[start : start + MOST_OPERATIONS]})
