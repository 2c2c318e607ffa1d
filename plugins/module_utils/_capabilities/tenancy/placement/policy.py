"""The ValidatingAdmissionPolicies and their bindings. No I/O."""

from __future__ import annotations

from collections.abc import Iterator

from ...._base.text import listed
from ...._base.types import Json
from ...._model.names import POOL
from . import cel
from .cel import all_of, any_of, literal
from .rules import NO_DEVICE, VISIBLE, WHOLE_GPU, Demand, Rules, Target, gpu_taints

VERSION = "admissionregistration.k8s.io/v1"
KINDS = (f"{VERSION}/ValidatingAdmissionPolicyBinding", f"{VERSION}/ValidatingAdmissionPolicy")
NAME = "gpufleet-placement"
WATCHED = {
    "": ["pods", "pods/ephemeralcontainers"],
    "apps": ["deployments", "statefulsets"],
    "batch": ["jobs", "cronjobs"],
}
# An owner reference alone would not do: anyone can write one.
DAEMON_SET_CONTROLLERS = ["system:serviceaccount:kube-system:daemon-set-controller", "system:kube-controller-manager"]
NOT_OF_A_NODE = {
    "name": "is-no-daemon",
    "expression": (
        "!('system:nodes' in request.userInfo.?groups.orValue([])) && "
        f"!(request.userInfo.username in {literal(DAEMON_SET_CONTROLLERS)} && "
        "dyn(object).metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet'))"
    ),
}


def _pair(
    name: str,
    rules: Rules,
    validations: list[Json],
    action: str,
    namespaces: Json,
    conditions: list[Json],
    kinds: Json | None = None,
) -> list[Json]:
    kinds = kinds or WATCHED
    watched = [
        {"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": names}
        for group, names in kinds.items()
    ]
    # The server sets this label, and no one can change it.
    selector = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", **namespaces}]}
    spec = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": watched, "namespaceSelector": selector},
        "matchConditions": [cel.is_new(), *conditions],
        "variables": cel.variables(rules),
        "validations": [{"reason": "Forbidden", **validation} for validation in validations],
    }
    binding = {"policyName": name, "validationActions": [action, "Audit"]}
    return [
        {"apiVersion": VERSION, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": name}, "spec": spec},
        {
            "apiVersion": VERSION,
            "kind": "ValidatingAdmissionPolicyBinding",
            "metadata": {"name": name},
            "spec": binding,
        },
    ]


def _aims_at(target: Target) -> str:
    by_affinity = (
        f"(size(variables.pools) == 0 || variables.pools.exists(term, term.all(pools, {literal(target.name)} in"
        " pools)))"
    )
    return all_of(
        [*(cel.selects(key, value, if_silent=True) for key, value in sorted(target.labels.items())), by_affinity]
    )


def _lands_on(target: Target, by_name: bool) -> str:
    return f"({any_of(cel.tolerates(taint, by_name) for taint in gpu_taints([target]))} && {_aims_at(target)})"


def _lines_to_add(target: Target) -> str:
    # The server allows no line break in a message.
    entries = ", ".join(
        f"{{key: {taint['key']}, operator: Exists, effect: {taint['effect']}}}" for taint in target.taints
    )
    place = f"the pool {target.name}" if target.name else "its nodes"
    return (
        f"The pod asks for a GPU, and does not tolerate the taints of {place}, so it would never run. Add this to the"
        f" pod's spec: tolerations: [{entries}]"
    )


def _needs_toleration(rules: Rules, demand: Demand) -> Json:
    name = (
        f"r in {literal(demand.names)}"
        if demand.names
        else f"{cel.starts_with(demand.prefixes)} && !(r in {literal(rules.resources)})"
    )
    barred = all_of(
        f"!({_aims_at(target)} && {all_of(map(cel.tolerates, target.taints))})" for target in demand.targets
    )
    advice = "".join(f"{_aims_at(target)} ? {literal(_lines_to_add(target))} : " for target in demand.targets[:-1])
    return {
        "expression": (
            f"variables.exists || variables.queued || !({cel.asks_for(name)} && {any_of(map(_aims_at, demand.targets))}"
            f" && {barred})"
        ),
        "messageExpression": advice + literal(_lines_to_add(demand.targets[-1])),
    }


def _validations(rules: Rules) -> Iterator[Json]:
    takes_devices = (
        f"e.name == {literal(VISIBLE)} && (has(e.valueFrom) || !(e.?value.orValue('') in {literal(NO_DEVICE)}))"
    )
    limit = f"resources: {{limits: {{{WHOLE_GPU if WHOLE_GPU in rules.resources else rules.resources[0]}: 1}}}}"
    yield {
        "expression": f"!variables.new_containers.exists(c, c.?env.orValue([]).exists(e, {takes_devices}))",
        "message": (
            f"The pod sets {VISIBLE}, which takes GPUs behind the scheduler's back. Remove that variable, and give the"
            f" container: {limit}"
        ),
    }
    yield from (_needs_toleration(rules, demand) for demand in rules.demands)
    yield {
        "expression": (
            f"variables.asks || {cel.HAS_CLAIMS} ||"
            f" !{any_of(_lands_on(target, by_name=True) for target in rules.every_target)}"
        ),
        "message": (
            "The pod tolerates a GPU taint, and asks for no GPU. Remove that toleration and any GPU limit of 0, or"
            f" give the container: {limit}"
        ),
    }


def placement(rules: Rules, mode: str, exempt: list[str]) -> list[Json]:
    if mode == "disabled":
        return []
    blanket = {
        "expression": (
            "!variables.tolerations.exists(t, t.?key.orValue('') == '' && t.?effect.orValue('') in ['', 'NoSchedule'])"
        ),
        "message": (
            "The pod tolerates every taint, so it can land on GPU nodes and on nodes under maintenance. Give each"
            " toleration a key."
        ),
    }
    outside = {"operator": "NotIn", "values": exempt}
    return [
        *_pair(NAME, rules, list(_validations(rules)), "Deny" if mode == "deny" else "Warn", outside, [NOT_OF_A_NODE]),
        *_pair("gpufleet-blanket-toleration", rules, [blanket], "Warn", outside, [NOT_OF_A_NODE]),
    ]


def name_for(tenant: str) -> str:
    return f"gpufleet-tenant-{tenant}"


def only_pools(rules: Rules, tenant: str, selectors: dict[str, dict[str, str]]) -> list[Json]:
    """Whatever asks for a GPU, or could land on another pool, must select one of these. The kubelet holds even a pod with nodeName to that."""
    names = sorted(selectors)
    others = [target for target in rules.targets if target.name not in names]
    reaches = any_of(
        [
            *(_lands_on(target, by_name=False) for target in others),
            f"(!variables.exists && {literal(POOL)} in variables.selector)",
        ]
    )
    chosen = [*({POOL: name} for name in names), *selectors.values()]
    selects = any_of(
        all_of(cel.selects(key, value, if_silent=False) for key, value in sorted(labels.items())) for labels in chosen
    )
    by_affinity = (
        "(size(variables.pools) > 0 && variables.pools.all(term, term.exists(pools, pools.all(pool, pool in"
        f" {literal(names)}))))"
    )
    # A queue may add the selector to a suspended Job, whose pods are judged anyway.
    suspended = "variables.parent.?suspend.orValue(false)"
    validation = {
        "expression": (
            f"!((!variables.exists && (variables.asks || {cel.HAS_CLAIMS})) || {reaches}) || {selects} || {by_affinity}"
            f" || {suspended}"
        ),
        "message": (
            f"The tenant {tenant} may use only the pools {listed(names, 20)}. Add this to the pod's spec: nodeSelector:"
            f" {{{POOL}: {names[0]}}}"
        ),
    }
    return _pair(
        name_for(tenant),
        rules,
        [validation],
        "Deny",
        {"operator": "In", "values": [tenant]},
        [],
        {**WATCHED, "apps": [*WATCHED["apps"], "daemonsets"]},
    )
