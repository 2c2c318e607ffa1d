"""Stand-in names for what belongs to other teams. No I/O."""

from __future__ import annotations

import re

from ..._model.names import MONITORING_NAMESPACE, PROBE_PREFIX, SYSTEM_NAMESPACE

# No name in Kubernetes has brackets.
OTHER = "(other)"
HIDDEN = "hidden"
WITHHELD = "details are left out, since they may name other teams"
FULL_NAME = re.compile(r"[a-z0-9-]+/[a-z0-9.-]*[a-z0-9]")


class Aliases:
    """One node's. They are numbered, so that no name can be guessed from its alias."""

    def __init__(self, namespaces: tuple[str, ...]) -> None:
        self.shown = {*namespaces, SYSTEM_NAMESPACE, MONITORING_NAMESPACE}
        self.shown_uids: set[str] = set()
        self._names: dict[str, str] = {}
        self._uids: dict[str, str] = {}

    def name(self, full_name: str, kind: str = "pod") -> str:
        namespace, __, name = full_name.partition("/")
        if namespace in self.shown:
            return full_name
        # The checks know our probe's claim by its name.
        if name.startswith(PROBE_PREFIX):
            kind = PROBE_PREFIX + kind
        return self._names.setdefault(full_name, f"{OTHER}/{kind}-{len(self._names) + 1}")

    def uid(self, uid: str) -> str:
        if uid in self.shown_uids:
            return uid
        return self._uids.setdefault(uid, f"{HIDDEN}-{len(self._uids) + 1}")

    def text(self, text: str) -> str:
        """The text, with the alias of each name that has been given one."""
        return FULL_NAME.sub(lambda found: self._names.get(found[0], found[0]), text)
