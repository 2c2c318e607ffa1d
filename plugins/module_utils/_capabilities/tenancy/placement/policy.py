"""The ValidatingAdmissionPolicies and their bindings. No I/O."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from ...._base.text import listed
from ...._base.types import Json
from ...._description.tenancy import AdmissionMode
from ...._model.kube.objects import BY_CLASS
from ...._model.names import POOL
from . import cel, claims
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


def _policy_and_binding(
    name: str,
    rules: Rules,
    validations: list[Json],
    action: Literal["Deny", "Warn"],
    namespaces: Json,
    conditions: list[Json],
    kinds: dict[str, list[str]] = WATCHED,
) -> list[Json]:
    """A policy and its binding. `kinds` has the resources that it watches, by API group."""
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
    """Whether the pod's selector and affinity allow this pool."""
    by_selector = [cel.selects(key, value, if_silent=True) for key, value in sorted(target.labels.items())]
    in_a_term = f"variables.pools.exists(term, term.all(pools, {literal(target.name)} in pools))"
    return all_of([*by_selector, any_of(["size(variables.pools) == 0", in_a_term])])


def _lands_on(target: Target, by_name: bool) -> str:
    tolerates = any_of(cel.tolerates(taint, by_name) for taint in gpu_taints([target]))
    return all_of([tolerates, _aims_at(target)])


def _lands_on_gpus(rules: Rules) -> str:
    return any_of(_lands_on(target, by_name=True) for target in rules.every_target)


def _lines_to_add(target: Target) -> str:
    # The server allows no line break in a message.
    entries = ", ".join(
        f"{{key: {taint['key']}, operator: Exists, effect: {taint['effect']}}}" for taint in target.taints
    )
    place = f"the pool {target.name}" if target.name else "its nodes"
    return (
        f"The pod asks for a GPU, and does not tolerate the taints of {place}, so it would never run."
        f" Add this to the pod's spec: tolerations: [{entries}]"
    )


def _is_admitted_to(target: Target) -> str:
    return all_of([_aims_at(target), all_of(map(cel.tolerates, target.taints))])


def _of_demand(rules: Rules, demand: Demand) -> Json:
    if demand.names:
        is_demanded = f"r in {literal(demand.names)}"
    else:
        is_demanded = f"{cel.starts_with(demand.prefixes)} && !(r in {literal(rules.resources)})"
    return _needs_toleration(cel.asks_for(is_demanded), demand.targets)


def _needs_toleration(wants_gpu: str, targets: list[Target]) -> Json:
    aims_at_any = any_of(map(_aims_at, targets))
    barred_from_all = all_of(f"!{_is_admitted_to(target)}" for target in targets)
    never_runs = all_of([wants_gpu, aims_at_any, barred_from_all])
    # The message is about the first pool that the pod aims at.
    *earlier, last = targets
    advice = "".join(f"{_aims_at(target)} ? {literal(_lines_to_add(target))} : " for target in earlier)
    return {
        "expression": f"variables.exists || variables.queued || !{never_runs}",
        "messageExpression": advice + literal(_lines_to_add(last)),
    }


def _validations(rules: Rules) -> Iterator[Json]:
    takes_devices = (
        f"e.name == {literal(VISIBLE)} && (has(e.valueFrom) || !(e.?value.orValue('') in {literal(NO_DEVICE)}))"
        f" && !{cel.IS_SET_BY_KAI}"
    )
    resource = WHOLE_GPU if WHOLE_GPU in rules.resources else rules.resources[0]
    limit = f"resources: {{limits: {{{resource}: 1}}}}"
    yield {
        "expression": f"!variables.new_containers.exists(c, c.?env.orValue([]).exists(e, {takes_devices}))",
        "message": (
            f"The pod sets {VISIBLE}, which gives it GPUs that the scheduler has not allocated."
            f" Remove that variable, and give the container: {limit}"
        ),
    }
    yield from (_of_demand(rules, demand) for demand in rules.demands)
    yield {
        "expression": f"variables.asks || {cel.HAS_CLAIMS} || !{_lands_on_gpus(rules)}",
        "message": (
            "The pod tolerates a GPU taint, and asks for no GPU."
            f" Remove that toleration and any GPU limit of 0, or give the container: {limit}"
        ),
    }


def _of_claims(rules: Rules, action: Literal["Deny", "Warn"], namespaces: Json) -> list[Json]:
    """The policy for pods that name a claim's template. The server tries it with each one in their namespace."""
    choices = cel.choices()
    needs_gpu = f"{choices}.exists(names, names.all(name, name in {literal(rules.classes.gpus)}))"
    gives_none = f"{choices}.all(names, names.all(name, name in {literal(rules.classes.others)}))"
    is_only_claim = f"variables.spec.resourceClaims.all(c, {cel.IS_PARAM})"
    squats = {
        "expression": f"variables.asks || !{all_of([is_only_claim, gives_none, _lands_on_gpus(rules)])}",
        "message": (
            "The pod tolerates a GPU taint, but its resource claim is not for a GPU."
            " Remove that toleration, or claim a GPU."
            f" If the claim's device class does provide GPUs, add {BY_CLASS}CLASS to gpufleet_gpu_resources."
        ),
    }
    validations = [_needs_toleration(needs_gpu, rules.targets), squats]
    conditions = [NOT_OF_A_NODE, cel.names_param()]
    policy, binding = _policy_and_binding(f"{NAME}-claims", rules, validations, action, namespaces, conditions)
    # With Fail, a server that stopped serving this version would refuse every pod.
    policy["spec"] |= {
        "paramKind": {"apiVersion": rules.classes.version, "kind": claims.TEMPLATE},
        "failurePolicy": "Ignore",
    }
    binding["spec"]["paramRef"] = {"selector": {}, "parameterNotFoundAction": "Allow"}
    return [policy, binding]


def placement(rules: Rules, mode: AdmissionMode, exempt: list[str]) -> list[Json]:
    """The fleet's policies and their bindings."""
    if mode == "disabled":
        return []
    blanket = {
        "expression": (
            "!variables.tolerations.exists(t, t.?key.orValue('') == '' && t.?effect.orValue('') in ['', 'NoSchedule'])"
        ),
        "message": (
            "The pod tolerates every taint, so it can land on GPU nodes and on nodes under maintenance."
            " Give each toleration a key."
        ),
    }
    action: Literal["Deny", "Warn"] = "Deny" if mode == "deny" else "Warn"
    outside = {"operator": "NotIn", "values": exempt}
    return [
        *_policy_and_binding(NAME, rules, list(_validations(rules)), action, outside, [NOT_OF_A_NODE]),
        *_policy_and_binding("gpufleet-blanket-toleration", rules, [blanket], "Warn", outside, [NOT_OF_A_NODE]),
        *(_of_claims(rules, action, outside) if rules.classes else []),
    ]


def name_for(tenant: str) -> str:
    return f"gpufleet-tenant-{tenant}"


def _selects_one_of(selectors: dict[str, dict[str, str]]) -> str:
    """Whether the pod's nodeSelector names one of these pools, or has one's selector."""
    choices = [*({POOL: name} for name in sorted(selectors)), *selectors.values()]
    return any_of(
        all_of(cel.selects(key, value, if_silent=False) for key, value in sorted(labels.items())) for labels in choices
    )


def only_pools(rules: Rules, tenant: str, selectors: dict[str, dict[str, str]]) -> list[Json]:
    """The policy, with its binding, that keeps a tenant to these pools.

    Whatever asks for a GPU, or could land on another pool, must select one of them.
    The kubelet holds even a pod with nodeName to its selector.
    """
    names = sorted(selectors)
    asks = f"(!variables.exists && (variables.asks || {cel.HAS_CLAIMS}))"
    names_a_pool = f"(!variables.exists && {literal(POOL)} in variables.selector)"
    lands_on_others = [_lands_on(target, by_name=False) for target in rules.targets if target.name not in names]
    must_select = any_of([asks, any_of([*lands_on_others, names_a_pool])])
    by_affinity = (
        "(size(variables.pools) > 0"
        f" && variables.pools.all(term, term.exists(pools, pools.all(pool, pool in {literal(names)}))))"
    )
    # A queue may add the selector to a suspended Job, whose pods are judged anyway.
    suspended = "variables.parent.?suspend.orValue(false)"
    validation = {
        "expression": f"!{must_select} || {_selects_one_of(selectors)} || {by_affinity} || {suspended}",
        "message": (
            f"The tenant {tenant} may use only the pools {listed(names, 20)}."
            f" Add this to the pod's spec: nodeSelector: {{{POOL}: {names[0]}}}"
        ),
    }
    inside = {"operator": "In", "values": [tenant]}
    kinds = {**WATCHED, "apps": [*WATCHED["apps"], "daemonsets"]}
    return _policy_and_binding(name_for(tenant), rules, [validation], "Deny", inside, [], kinds)
