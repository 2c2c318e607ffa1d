"""The gpufleet_* variables as typed values. variables.py has their names and defaults, and pools.py a pool's keys."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from .._base import secrets, syntax, values
from .._base.errors import FleetError
from .._base.text import suggestion
from .._base.values import Settings
from .._model.owners import Vendor
from .._model.scope import Scope
from .._model.status import SEVERITIES, Status
from . import aks, charts, gpu_resources, metric_source, monitoring, pools, scope, tenancy, user_checks, variables
from .aks import AksCluster
from .monitoring import Monitoring
from .pools import Pool

ProbeScope = Literal["none", "pool", "node"]

VARIABLES = tuple(variables.ALL)
# What the collection's own playbooks pass on to a later job of a workflow.
OUTPUTS = (
    *("accept", "verify", "upgrade", "versions", "node_images", "usage", "teardown", "plan"),
    *("diagnose", "quarantine", "repair"),
)
# These reach the cluster, diffs or reports as they are written.
SHOWN = ("pools", "tenants", "checks", "waivers", "images", "reason")
LONGEST_REASON = 500
NO_DESCRIPTION = (
    "gpufleet_pools is not set. Describe the fleet in group_vars/all of your inventory, and check the path after -i."
)
max_unavailable = values.share(r"[1-9][0-9]*|([1-9][0-9]?|100)%", "2 or 10%")


@dataclass(frozen=True)
class Verification:
    probe: ProbeScope
    fail_on: tuple[Status, ...]
    settle: int | None
    probe_timeout: int
    nvml_timeout: int
    save_evidence: bool
    from_evidence: str | None
    baseline: str | None
    alerts: Literal["none", "check", "send"]
    throughput: bool
    amd_load: list[str]
    names_probe_image: bool
    own_checks: list[user_checks.OwnCheck]
    waivers: list[user_checks.Waiver]


@dataclass(frozen=True)
class Upgrade:
    max_unavailable: str
    wait_for_jobs: int
    evict: bool
    drain_timeout: int
    stop_after: int | None
    os: bool
    probe: bool
    measure: bool
    rollback: bool


@dataclass(frozen=True)
class Incidents:
    reason: str | None
    bug_report: bool
    repair_confirm: list[str]
    max_alike: str | None


@dataclass(frozen=True)
class Fleet:
    """The whole description, and the settings of this run."""

    name: str | None
    pools: list[Pool]
    monitoring: Monitoring
    images: dict[str, str]
    scope: Scope
    report_dir: str
    source: metric_source.Source
    usage: metric_source.Usage
    agent: bool
    rollout_timeout: int
    verification: Verification
    upgrade: Upgrade
    incidents: Incidents
    teardown_confirm: list[str]
    admission: tenancy.Admission
    operator: dict[Vendor, charts.Chart]
    # None where they are left as found.
    tenants: list[tenancy.Tenant] | None
    quota_confirm: bool
    # The user's own names of GPU resources.
    own_gpus: list[str]
    # It may hold a secret.
    aks: AksCluster | None = field(repr=False)

    @property
    def workloads(self) -> dict[str, str]:
        """Each tenant's workload label, for the pods that have none themselves."""
        return {tenant.name: tenant.labels["workload"] for tenant in self.tenants or [] if "workload" in tenant.labels}

    @property
    def tenant_names(self) -> list[str]:
        return [tenant.name for tenant in self.tenants or []]

    def require_description(self) -> None:
        if not self.pools:
            raise FleetError(NO_DESCRIPTION)

    @property
    def only_pools(self) -> list[str]:
        return list(self.scope.pools or ())

    @property
    def only_nodes(self) -> list[str]:
        return list(self.scope.nodes or ())

    def check_only_pools(self, known: list[str]) -> None:
        self.scope.check_pools(known)

    def check_only_nodes(self, known: list[str]) -> None:
        self.scope.check_nodes(known)


def _nearest_variable(typed: str) -> str | None:
    for name in VARIABLES:
        if name in (f"only_{typed}", f"only_{typed}s", f"upgrade_{typed}"):
            return name
    return next(iter(difflib.get_close_matches(typed, VARIABLES, n=1, cutoff=0.8)), None)


def unknown_variables(keys: Iterable[str]) -> list[str]:
    """The names that may be the user's own. A near miss of ours is refused, and so is a possible limit."""
    unknown = [key for key in keys if key not in VARIABLES + OUTPUTS]
    for key in unknown:
        if scope.could_be_limit(str(key)):
            meant = next((f"{thing}s" for thing in ("namespace", "pool") if thing in values.word(key)), "nodes")
            raise FleetError(
                f"gpufleet_{key} is not a known variable, and would not narrow the run. "
                f"Did you mean gpufleet_only_{meant}? If it is your own, give it another prefix."
            )
        if nearest := _nearest_variable(values.word(key)):
            raise FleetError(f"gpufleet_{key} is not a known variable. Did you mean gpufleet_{nearest}?")
    return unknown


def _known_variables(settings: Mapping[str, object]) -> Settings:
    unknown_variables(settings)
    known = {key: value for key, value in settings.items() if key in VARIABLES}
    return Settings(known, "gpufleet", variables.ALL, separator="_")


def _pools(value: object, where: str) -> list[Pool]:
    parsed = values.list_of(pools.parse)(value, where)
    if repeated := values.repeated(pool.name for pool in parsed):
        raise FleetError(f"{where} has two pools named {repeated}. Rename one.")
    if repeated := values.repeated(pool.aks["name"] for pool in parsed if pool.aks):
        raise FleetError(f"{where} has two entries for the AKS pool {repeated}. Remove one.")
    return parsed


def _with_claims(described: list[Pool], tenants: list[tenancy.Tenant]) -> Iterator[Pool]:
    """Each tenant that may use a pool gets a claim on its cache."""
    everywhere = [tenant.name for tenant in tenants if not tenant.pools]
    confined = defaultdict(list)
    for tenant in tenants:
        for name in tenant.pools:
            confined[name].append(tenant.name)
    for pool in described:
        if not pool.cache:
            yield pool
            continue
        namespaces = sorted({*pool.cache["namespaces"], *everywhere, *confined[pool.name]})
        yield replace(pool, cache={**pool.cache, "namespaces": namespaces})


def _fail_on(value: object, where: str) -> tuple[Status, ...]:
    """The mildest status named, and all that are worse."""
    choice = values.one_of(*SEVERITIES[1:], "never", "none")
    named = {choice(name, where) for name in values.names(value, where)}
    for index, status in enumerate(SEVERITIES):
        if status in named:
            return SEVERITIES[index:]
    return ()


def _confirmation(value: object, _where: str) -> list[str]:
    """The confirmed names. An AWX survey gives them in one string, and a list may hold such strings."""
    words = value if isinstance(value, list) else [value]
    return [name for word in words for name in str(word).replace(",", " ").split()]


def _command(value: object, where: str) -> list[str]:
    return value.split() if isinstance(value, str) else values.list_of(values.text)(value, where)


def _agent(value: object, where: str) -> bool:
    return values.one_of("enabled", "disabled", "true", "false")(value, where) in ("enabled", "true")


def _upgrade(given: Settings) -> Upgrade:
    return Upgrade(
        max_unavailable=given.setting("upgrade_max_unavailable", max_unavailable),
        wait_for_jobs=given.setting("upgrade_wait_for_jobs", values.seconds),
        evict=given.setting("upgrade_evict", values.boolean),
        drain_timeout=given.setting("upgrade_drain_timeout", values.seconds),
        stop_after=given.optional("upgrade_stop_after", values.seconds),
        os=given.setting("upgrade_os", values.boolean),
        probe=given.setting("upgrade_probe", values.boolean),
        measure=given.setting("upgrade_measure", values.boolean),
        rollback=given.setting("upgrade_rollback", values.boolean),
    )


def _reason(value: object, where: str) -> str:
    reason = values.text(value, where)
    if len(reason) > LONGEST_REASON:
        raise FleetError(f"{where} has {len(reason)} characters. Shorten it to {LONGEST_REASON}.")
    return reason


def _incidents(given: Settings) -> Incidents:
    return Incidents(
        reason=given.optional("reason", _reason),
        bug_report=given.setting("diagnose_bug_report", values.boolean),
        repair_confirm=given.get("repair_confirm", _confirmation, []),
        max_alike=given.optional("repair_max_alike", max_unavailable),
    )


def _refuse_credentials(given: Settings) -> None:
    for key in SHOWN:
        for where, text in secrets.texts(given.values.get(key), given.prefix + key):
            if secrets.has_credential(text):
                raise FleetError(
                    f"{where} has a URL with a credential, which diffs and reports would show. Remove the credential."
                )


def _own_checks(given: Settings, pool_names: set[str]) -> list[user_checks.OwnCheck]:
    checks = given.get("checks", values.list_of(user_checks.own_check), [])
    for name in (name for check in checks for name in check.pools):
        if pool_names and name not in pool_names:
            raise FleetError(f"gpufleet_checks: there is no pool {name}. {suggestion(name, pool_names)}")
    return checks


def _aks_cluster(given: Settings, described: list[Pool]) -> AksCluster | None:
    if not given.values.get("aks") and not any(pool.aks for pool in described):
        return None
    cluster = given.required("aks", aks.parse_cluster)
    if cluster["fetch_kubeconfig"] and ("kubeconfig" in given or "context" in given):
        raise FleetError(
            "gpufleet_aks.fetch_kubeconfig and gpufleet_kubeconfig or gpufleet_context both name the cluster."
            " Remove one."
        )
    return cluster


def _verification(given: Settings, own_checks: list[user_checks.OwnCheck], names_probe_image: bool) -> Verification:
    return Verification(
        probe=given.setting("verify_probe", values.one_of("none", "pool", "node")),
        fail_on=given.setting("verify_fail_on", _fail_on),
        settle=given.optional("verify_settle", values.seconds),
        probe_timeout=given.setting("verify_probe_timeout", values.seconds),
        nvml_timeout=given.setting("verify_nvml_timeout", values.seconds),
        save_evidence=given.setting("verify_save_evidence", values.boolean),
        from_evidence=given.optional("verify_from_evidence", values.text),
        baseline=given.optional("verify_baseline", values.text),
        alerts=given.setting("verify_alerts", values.one_of("none", "check", "send")),
        throughput=given.setting("verify_throughput", values.boolean),
        amd_load=given.get("verify_amd_load", _command, []),
        names_probe_image=names_probe_image,
        own_checks=own_checks,
        waivers=given.get("waivers", lambda value, where: user_checks.waivers(value, where, own_checks), []),
    )


def _fleet(given: Settings, read_only: bool) -> Fleet:
    described = given.get("pools", _pools, [])
    pool_names = {pool.name for pool in described}
    monitoring_settings = monitoring.parse(given.settings("monitoring", variables.MONITORING))
    own_checks = _own_checks(given, pool_names)
    own_gpus = given.get("gpu_resources", gpu_resources.parse, [])
    tenants = given.optional("tenants", lambda value, where: tenancy.tenants(value, where, pool_names, own_gpus))
    operators = given.get("operator", charts.parse, {})
    cluster = _aks_cluster(given, described)
    images = given.settings("images", variables.IMAGES)
    return Fleet(
        name=given.required("name", syntax.short_name) if described else given.optional("name", syntax.short_name),
        pools=list(_with_claims(described, tenants or [])),
        monitoring=monitoring_settings,
        images=monitoring.parse_images(images),
        scope=scope.parse(given, read_only),
        report_dir=given.setting("report_dir", values.text),
        source=metric_source.source(given),
        usage=metric_source.usage(given),
        agent=given.setting("agent", _agent),
        rollout_timeout=given.setting("rollout_timeout", values.seconds),
        verification=_verification(given, own_checks, names_probe_image="probe" in images),
        upgrade=_upgrade(given),
        incidents=_incidents(given),
        teardown_confirm=given.get("teardown_confirm", _confirmation, []),
        admission=tenancy.admission(given, [chart.namespace for chart in operators.values()]),
        operator=operators,
        tenants=tenants,
        quota_confirm=given.setting("quota_confirm", values.boolean),
        own_gpus=own_gpus,
        aks=cluster,
    )


def parse(settings: Mapping[str, object], read_only: bool = False) -> Fleet:
    """The checked description.

    The keys of `settings` are the variables' names without `gpufleet_`. An empty limit is refused, unless `read_only`.
    """
    with secrets.kept_out_of_errors(settings):
        given = _known_variables(settings)
        fleet = _fleet(given, read_only)
        _refuse_credentials(given)
    return fleet
