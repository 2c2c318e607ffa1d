"""Whether the network really keeps a tenant apart. The API server accepts a NetworkPolicy that nothing enforces."""

from __future__ import annotations

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import pod_exec
from ..._clients.kube.client import Client
from ..._description.description import Fleet
from ..._description.tenancy import Tenant
from ..._model.kube.causes import Cause, has_cause
from ..._model.kube.objects import condition, is_ready, toleration
from ..._model.kube.pod_trouble import trouble_of
from ..._model.names import SYSTEM_NAMESPACE
from ..._verify.model import Check
from ..._verify.probes.probe_pods import ProbePods
from ..._verify.read.access import Access
from .placement import samples

PORT = 8080
SERVE = f"trap exit TERM; httpd -f -p {PORT} -h /etc & wait"
# A network plugin may leave a new pod open, or closed, for a moment.
SETTLE = 4
ID = "tenant.network"


class NotStarted(FleetError):
    def __init__(self, status: str, text: str) -> None:
        super().__init__(text)
        self.status = status


def _pair(pods: ProbePods, fleet: Fleet) -> list[str]:
    spec = samples.spec(
        fleet.images["agent"],
        container={"command": ["sh", "-c", SERVE]},
        restartPolicy="Never",
        terminationGracePeriodSeconds=1,
        preemptionPolicy="Never",
        nodeSelector={"kubernetes.io/os": "linux"},
        tolerations=list(map(toleration, fleet.monitoring.tolerate)) if pods.namespace == SYSTEM_NAMESPACE else [],
    )
    return [pods.start(spec) for __ in range(2)]


def _running(pods: ProbePods, names: list[str], seconds: float) -> list[Json]:
    trouble = None
    for __ in attempts(seconds, 0.5):
        found = [pod for name in names if (pod := pods.get(name))]
        if len(found) == len(names) and all(map(is_ready, found)):
            return found
        if any(condition(pod, "PodScheduled").get("reason") == "Unschedulable" for pod in found):
            raise NotStarted("skipped", "no node has room for a probe pod")
        trouble = next(filter(None, (trouble_of(pod, []) for pod in found)), None)
        if len(found) < len(names) or any(pod["status"].get("phase") in ("Failed", "Succeeded") for pod in found):
            break
    raise NotStarted("unknown", f"a probe pod did not start: {trouble or 'it is pending, or has ended'}")


def _reaches(client: Client, source: Json, target: Json | None) -> bool:
    """With no target, whether its own server answers."""
    address = target["status"]["podIP"] if target else "127.0.0.1"
    url = f"http://{f'[{address}]' if ':' in address else address}:{PORT}/hostname"
    return (
        pod_exec.run(client, source, ["timeout", "2", "wget", "-q", "-Y", "off", "-O", "-", url], seconds=20).status
        == 0
    )


def _passes(client: Client, source: Json, target: Json | None) -> bool:
    return any(_reaches(client, source, target) for __ in attempts(SETTLE))


def _is_dropped(client: Client, source: Json, target: Json) -> bool:
    """Twice in a row, since one try may only be slow."""
    return any(not _reaches(client, source, target) and not _reaches(client, source, target) for __ in attempts(SETTLE))


def _may_open(rules: list[Json]) -> bool:
    """Whether one of the user's own rules covers the probe's port."""
    ports = (port for rule in rules for port in rule.get("ports") or [{}])
    return any(
        "port" not in port
        or (isinstance(port["port"], int) and port["port"] <= PORT <= port.get("endPort", port["port"]))
        for port in ports
    )


def _judge(client: Client, tenant: Tenant, inside: list[Json], outside: list[Json]) -> tuple[str, str, str | None]:
    def controls_pass() -> bool:
        return _passes(client, outside[0], outside[1]) and _passes(client, inside[0], None)

    silent = (
        "unknown",
        "the probe pods do not answer where no policy of ours applies",
        "The agent's image needs httpd, wget and timeout.",
    )
    if not controls_pass():
        return silent
    closed_in, closed_out = concurrently(
        lambda path: _is_dropped(client, *path), [(outside[0], inside[0]), (inside[1], outside[1])]
    )
    if not controls_pass():
        return silent
    if tenant.network == "isolated" and not _passes(client, inside[1], inside[0]):
        return (
            "fail",
            "a pod cannot reach another in its own namespace",
            "Look at the network plugin, and at other policies.",
        )
    if not closed_in and not closed_out:
        remedy = "Turn on the network plugin's policy engine. If it is on, look for a policy that allows everything."
        return (
            "warn",
            "its network policies are not enforced: traffic from another namespace, and to it, passes",
            remedy,
        )
    for closed, added, direction in ((closed_in, tenant.ingress, "from"), (closed_out, tenant.egress, "to")):
        if not closed and not _may_open(added):
            return (
                "fail",
                f"traffic {direction} another namespace passes",
                "Look for another policy in the namespace that allows it.",
            )
    blocked = " and ".join(word for closed, word in ((closed_in, "from"), (closed_out, "to")) if closed)
    return (
        "pass",
        f"traffic {blocked} another namespace is dropped"
        + (", and traffic inside passes" if tenant.network == "isolated" else ""),
        None,
    )


def probe(client: Client, fleet: Fleet, tenants: list[Tenant], access: Access) -> list[Check]:
    seconds = fleet.verification.probe_timeout

    def failed(tenant: Tenant, error: FleetError) -> Check:
        gap = access.refusal(error, "create pods and use pods/exec", "the tenants' networks were not probed")
        full = has_cause(error, Cause.QUOTA_FULL)
        status = "skipped" if gap or full else error.status if isinstance(error, NotStarted) else "unknown"
        return Check(
            ID,
            status,
            f"{tenant.name}: its isolation was not tested: {gap.reason if gap else error}",
            "Run verify again, or waive this check.",
        )

    def of_tenant(tenant: Tenant) -> Check:
        try:
            with ProbePods(client, tenant.name, seconds + 120) as own:
                inside = _running(own, _pair(own, fleet), seconds)
                status, message, remedy = _judge(client, tenant, inside, _running(others, names, seconds))
        except FleetError as error:
            return failed(tenant, error)
        return Check(ID, status, f"{tenant.name}: {message}", remedy)

    with ProbePods(client, SYSTEM_NAMESPACE, (seconds + 120) * (1 + len(tenants) // 8)) as others:
        try:
            names = _pair(others, fleet)
        except FleetError as error:
            return [failed(tenant, error) for tenant in tenants]
        return concurrently(of_tenant, tenants, at_once=8)
