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
from ..._model.checks.check import Check, of_namespace
from ..._model.kube.causes import Cause, has_cause
from ..._model.kube.objects import condition, is_ready, toleration
from ..._model.kube.pod_trouble import trouble_of
from ..._model.names import SYSTEM_NAMESPACE
from ..._model.status import Status
from ..._verify.probes.probe_pods import ProbePods
from ..._verify.read.access import IS_EXEC_IN_TENANTS, Access
from .placement import samples

PORT = 8080
SERVE = f"trap exit TERM; httpd -f -p {PORT} -h /etc & wait"
# A network plugin may leave a new pod open, or closed, for a moment.
SETTLE = 4
TENANTS_AT_ONCE = 8


class NotStarted(FleetError):
    """The probe pods do not run. `status` is what this earns."""

    def __init__(self, status: Status, text: str) -> None:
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
    for __ in attempts(seconds, 0.5, waiting_for="the network probe pods to start"):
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
    """Whether `source` gets an answer from `target`, or with no target from its own server."""
    address = target["status"]["podIP"] if target else "127.0.0.1"
    host = f"[{address}]" if ":" in address else address
    command = ["timeout", "2", "wget", "-q", "-Y", "off", "-O", "-", f"http://{host}:{PORT}/hostname"]
    return pod_exec.run(client, source, command, seconds=20).status == 0


def _passes(client: Client, source: Json, target: Json | None) -> bool:
    return any(
        _reaches(client, source, target) for __ in attempts(SETTLE, waiting_for="a connection between the probe pods")
    )


def _is_dropped(client: Client, source: Json, target: Json) -> bool:
    # Twice in a row, since one try may only be slow.
    return any(
        not _reaches(client, source, target) and not _reaches(client, source, target)
        for __ in attempts(SETTLE, waiting_for="the network policy to take effect")
    )


def _may_open(rules: list[Json]) -> bool:
    """Whether one of the user's own rules covers the probe's port."""
    ports = (port for rule in rules for port in rule.get("ports") or [{}])
    return any(
        "port" not in port
        or (isinstance(port["port"], int) and port["port"] <= PORT <= port.get("endPort", port["port"]))
        for port in ports
    )


def _check(tenant: Tenant, status: Status, message: str, remedy: str | None = None) -> Check:
    return of_namespace(Check("tenant.network", status, message, remedy), tenant.name)


def _of_isolation(tenant: Tenant, closed_in: bool, closed_out: bool) -> Check:
    if not closed_in and not closed_out:
        message = "its network policies are not enforced: traffic passes to and from another namespace"
        remedy = "Turn on the network plugin's policy engine. If it is on, look for a policy that allows everything."
        return _check(tenant, "warn", message, remedy)
    dropped = []
    for direction, closed, own_rules in (("from", closed_in, tenant.ingress), ("to", closed_out, tenant.egress)):
        if closed:
            dropped.append(direction)
        elif not _may_open(own_rules):
            remedy = "Look for another policy in the namespace that allows it."
            return _check(tenant, "fail", f"traffic {direction} another namespace passes", remedy)
    message = f"traffic {' and '.join(dropped)} another namespace is dropped"
    if tenant.network == "isolated":
        message += ", and traffic inside passes"
    return _check(tenant, "pass", message)


def _try_connections(client: Client, tenant: Tenant, inside: list[Json], outside: list[Json]) -> Check:
    def controls_pass() -> bool:
        return _passes(client, outside[0], outside[1]) and _passes(client, inside[0], None)

    message = "the probe pods do not answer even without the tenant's network policies"
    silent = _check(tenant, "unknown", message, "The agent's image needs httpd, wget and timeout.")
    if not controls_pass():
        return silent
    inward, outward = (outside[0], inside[0]), (inside[1], outside[1])
    closed_in, closed_out = concurrently(lambda path: _is_dropped(client, *path), [inward, outward])
    # A pod that has ended meanwhile would look like isolation.
    if not controls_pass():
        return silent
    if tenant.network == "isolated" and not _passes(client, inside[1], inside[0]):
        message = "a pod cannot reach another in its own namespace"
        return _check(tenant, "fail", message, "Look at the network plugin, and at other policies.")
    return _of_isolation(tenant, closed_in, closed_out)


def _untested(tenant: Tenant, error: FleetError, access: Access) -> Check:
    gap = access.refusal(
        error, "create pods and use pods/exec", "the tenants' networks were not probed", IS_EXEC_IN_TENANTS
    )
    status: Status = "unknown"
    if gap or has_cause(error, Cause.QUOTA_FULL):
        status = "skipped"
    elif isinstance(error, NotStarted):
        status = error.status
    message = f"its isolation was not tested: {gap.reason if gap else error}"
    return _check(tenant, status, message, "Run verify again, or waive this check.")


def probe(client: Client, fleet: Fleet, tenants: list[Tenant], access: Access) -> list[Check]:
    """A check for each tenant, from two pods in its namespace and two in ours."""
    seconds = fleet.verification.probe_timeout
    lifetime = seconds + 120
    rounds = 1 + len(tenants) // TENANTS_AT_ONCE

    with ProbePods(client, SYSTEM_NAMESPACE, lifetime * rounds) as ours:
        try:
            our_names = _pair(ours, fleet)
        except FleetError as error:
            return [_untested(tenant, error, access) for tenant in tenants]

        def of_tenant(tenant: Tenant) -> Check:
            try:
                with ProbePods(client, tenant.name, lifetime) as theirs:
                    inside = _running(theirs, _pair(theirs, fleet), seconds)
                    outside = _running(ours, our_names, seconds)
                    return _try_connections(client, tenant, inside, outside)
            except FleetError as error:
                return _untested(tenant, error, access)

        return concurrently(of_tenant, tenants, at_once=TENANTS_AT_ONCE)
