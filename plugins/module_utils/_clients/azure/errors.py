"""Azure's errors as one line with the fix. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..._base.errors import FleetError
from ..._base.types import Json

# A pattern for the codes and the text, and what to do about it.
FIXES = (
    (r"InsufficientVCPUQuota|QuotaExceeded", "Ask Azure for more quota, or lower the pool's count or max_surge."),
    (
        r"SkuNotAvailable|AllocationFailed|Overconstrained",
        "Azure has no capacity for this size there. Try other zones, another size, or later.",
    ),
    (
        r"VMSizeNotSupported|not supported for subscription|not allowed in your subscription",
        "Choose a size that the region offers this subscription.",
    ),
    (r"PropertyChangeNotAllowed", "That needs a new pool: add one to gpufleet_pools under another name."),
    (r"deletion was issued", "Wait until it is gone, and run again."),
    (r"AuthorizationFailed", "Give this identity a role that allows it: see docs/aks.md."),
    (r"disable local accounts", "Fetch the user's kubeconfig instead."),
    (
        r"ResourceNotFound|ResourceGroupNotFound|SubscriptionNotFound",
        "Check the subscription, the resource group and the cluster's name.",
    ),
    (r"NodesNotReady", "Look at the nodes' network and kubelet, and run again."),
    (
        r"Drain|Eviction|disruption budget",
        "Add capacity for the pod that Azure names, or raise the pool's drain_timeout, and run again.",
    ),
)
TRANSIENT = (0, 408, 429, 500, 502, 503, 504)


def one_line(text: object) -> str:
    """The text on one line, without the queries of URLs: an operation's address is signed in its query."""
    return " ".join(re.sub(r"\?\S*=\S*", "", str(text)).split())[:400].rstrip(".")


def _causes(body: object) -> Iterator[Json]:
    """Each error in a body. AKS's own is flat, the gateway's is wrapped, and either may have more in its details."""
    if not isinstance(body, dict):
        return
    if body.get("code") not in (None, "Unspecified"):
        yield body
    details = body["details"] if isinstance(body.get("details"), list) else []
    for inner in (body.get("error"), *details):
        yield from _causes(inner)


def _cause_and_fix(causes: list[Json]) -> tuple[Json, str]:
    for pattern, fix in FIXES:
        for cause in causes:
            if re.search(pattern, f"{cause['code']} {cause.get('subcode')} {cause.get('message')}"):
                return cause, fix
    return (causes[0] if causes else {}), ""


def explain(body: object) -> str:
    cause, fix = _cause_and_fix(list(_causes(body)))
    message = one_line(cause.get("message") or "Azure gives no reason")
    without_referral = re.split(r"[.] (?:If you|For more)", message)[0]
    code = f" ({cause['code']})" if cause else ""
    return f"{without_referral}{code}. {fix}".strip()


class AzureError(FleetError):
    """A failed request to Azure. The status is 0 where no answer came."""

    def __init__(self, text: str, status: int, body: object = None, retry_after: float = 0) -> None:
        super().__init__(text)
        self.status, self.retry_after = status, retry_after
        self.said = " ".join(f"{cause['code']} {cause.get('message')}" for cause in _causes(body))

    @property
    def is_contention(self) -> bool:
        """Another writer came first, or Azure asks for a pause."""
        if self.status in (400, 409):
            return bool(re.search(r"EtagMismatch|in.progress", self.said, re.IGNORECASE))
        return self.status in (412, 429)

    @property
    def is_transient(self) -> bool:
        return self.status in TRANSIENT
