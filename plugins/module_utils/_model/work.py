"""What a maintenance is for, and whether a node's record belongs to it. No I/O."""

from __future__ import annotations

from dataclasses import dataclass

from .._base.errors import not_none
from .._base.types import Json, Params
from .kube.objects import annotations_of, is_ready
from .records import maintenance_record

# The reason of the changes that the playbooks site and upgrade make.
UPGRADE = "upgrade"
ACCEPTANCE = "acceptance"
REPAIR = "repair"
QUARANTINED = "it is quarantined, and stays out of service until it passes the accept or the repair playbook"
ON_HOLD = f"it has the annotation {maintenance_record.HOLD}"
NOT_READY = "it is not Ready"


def is_held(node: Json) -> bool:
    return maintenance_record.HOLD in annotations_of(node)


@dataclass(frozen=True)
class Work:
    """The purpose of a maintenance."""

    reason: str
    revision: str = ""
    # Work that a user named is never the collection's own, whatever its reason.
    named: bool = True

    @classmethod
    def from_options(cls, options: Params) -> Work:
        revision = options.get("revision", "")
        if options["builtin"]:
            return cls(options["purpose"], revision, named=False)
        return cls(options["reason"], revision)

    @property
    def is_upgrade(self) -> bool:
        return self.reason == UPGRADE and not self.named

    @property
    def is_acceptance(self) -> bool:
        return self.reason == ACCEPTANCE and not self.named

    @property
    def is_repair(self) -> bool:
        return self.reason == REPAIR and not self.named

    @property
    def is_for_faults(self) -> bool:
        return self.is_acceptance or self.is_repair

    @property
    def key(self) -> str:
        """The work's name in the ledger: the same for two runs that would do the same to a node."""
        prefix = "user: " if self.named else ""
        return f"{prefix}{self.reason} {self.revision}".strip()

    def owns(self, node: Json) -> bool:
        """Whether the node is in this work. A record from before the key `named` may be resumed by either kind."""
        noted = maintenance_record.read(node)
        if not noted:
            return False
        return noted.get("reason") == self.reason and noted.get("named", self.named) == self.named

    def takes_over(self, node: Json) -> bool:
        return self.is_for_faults and maintenance_record.is_parked(node) and not self.owns(node)

    def is_shut_out(self, node: Json) -> bool:
        """Whether a quarantine keeps this work away. One that comes in the middle of a change lets that end."""
        is_resting = maintenance_record.is_quarantined(node) and maintenance_record.is_parked(node)
        return is_resting and not self.is_for_faults

    def has_changed(self, node: Json) -> bool:
        return self.owns(node) and not_none(maintenance_record.read(node))["touched"]

    def is_change_done(self, node: Json) -> bool:
        noted = maintenance_record.read(node)
        if not noted or not self.owns(node):
            return False
        return noted["phase"] == "changed" and noted.get("revision") == self.revision

    def obstacle(self, node: Json) -> str | None:
        """Why this work leaves the node alone, whatever runs on it."""
        if is_held(node):
            return ON_HOLD
        if self.is_shut_out(node):
            return QUARANTINED
        if self.owns(node):
            return None
        if maintenance_record.read(node) and not self.takes_over(node):
            return self.rival(node)
        if not is_ready(node):
            return NOT_READY
        return None

    def rival(self, node: Json) -> str:
        """Names the other work that has the node."""
        noted = not_none(maintenance_record.read(node))
        if noted.get("rejected") and not self.is_for_faults:
            return "it failed acceptance, and stays out of service until it passes the accept playbook"
        if noted["reason"] != self.reason:
            return f"it is in another maintenance ({noted['reason']})"
        whose = "a user's" if noted["named"] else "the collection's own"
        return f"it is in another maintenance ({whose} {noted['reason']})"
