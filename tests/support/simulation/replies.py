"""The server's replies, remembered until a write outdates them. That is right only while no other process writes."""

import json
import re
from collections import defaultdict

from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import ApiError

ADDRESS = re.compile(r"(/api/v1|/apis/[^/]+/[^/]+)(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?")


def kind_of(path):
    """Its plural. None for discovery."""
    found = ADDRESS.match(path)
    return found and found[3]


def _object_of(path):
    """The object's path, without a subresource. None for a list."""
    found = ADDRESS.match(path)
    return found[0] if found and found[4] else None


def _key(item):
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]


class Replies:
    def __init__(self):
        # By kind, then by object, then by question.
        self._replies = defaultdict(lambda: defaultdict(dict))
        # The whole lists that the scripted controllers follow, as an informer does.
        # The product's lists never come from these.
        self._followed = {}

    def ask(self, target, details, send):
        """For a read, or a patch that is a dry run."""
        path = target.partition("?")[0]
        known, question = self._replies[kind_of(path)][_object_of(path)], (target, details)
        if question not in known:
            try:
                known[question] = send()
            except ApiError as error:
                if error.status != 404:
                    raise
                known[question] = error
        if isinstance(known[question], ApiError):
            raise known[question].with_traceback(None)
        return known[question]

    def items(self, read, path, **query):
        if any(query.values()) or ADDRESS.match(path)[2]:
            return read(path, **query)
        kind = kind_of(path)
        if kind not in self._followed:
            self._followed[kind] = {_key(item): item for item in read(path)}
        return [item for __, item in sorted(self._followed[kind].items())]

    def note_write(self, method, path, reply):
        if path.endswith("/eviction"):
            self.forget("pods", "poddisruptionbudgets")
            return
        if path.endswith("/finalize") or kind_of(path) == "namespaces":
            # A dry run of any kind is refused while its namespace is missing.
            self.forget("namespaces", *self._replies)
            return
        kind, item = kind_of(path), json.loads(reply.data)
        if method == "DELETE" or "deletionTimestamp" in item["metadata"]:
            self.forget(kind)
            return
        written = _object_of(path) or f"{path}/{item['metadata']['name']}"
        self._replies[kind][None] = {}
        self._replies[kind][written] = {(written, (None, "*/*")): reply}
        if kind in self._followed:
            self._followed[kind][_key(item)] = item

    def forget(self, *kinds):
        for kind in kinds:
            self._replies.pop(kind, None)
            self._followed.pop(kind, None)
