"""Input that would do nothing, or more than it says, is refused."""

import sys

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base import secrets
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description

POOL = {"name": "training", "selector": {"rack": "r12"}}
WAIVER = {"reason": "RMA", "until": "2099-01-31"}
MARKER = "s3cr3t"


def parse(**settings):
    return description.parse({"name": "prod", "pools": [POOL], **settings})


def refusal(**settings):
    with pytest.raises(FleetError) as raised:
        parse(**settings)
    return str(raised.value)


@pytest.mark.parametrize("key", ["only_pools", "only_nodes", "only_namespaces"])
@pytest.mark.parametrize("empty", [None, "", " ", "\n", [], ",", " , ", [""], [None], [" ", ","]], ids=repr)
def test_an_empty_limit_is_refused(key, empty):
    assert f"gpufleet_{key} is set but empty" in refusal(**{key: empty})


@pytest.mark.parametrize(
    ("limits", "pool", "whole_pool", "node"),
    [
        ({}, True, True, True),
        ({"only_pools": "training"}, True, True, True),
        ({"only_pools": "other"}, False, False, False),
        ({"only_nodes": "n1, n2"}, True, False, True),
        ({"only_nodes": "n2"}, True, False, False),
        ({"only_nodes": "n1", "only_pools": "other"}, False, False, False),
    ],
)
def test_a_node_is_in_scope_where_both_limits_allow_it(limits, pool, whole_pool, node):
    scope = parse(**limits).scope
    assert (scope.has_pool("training"), scope.has_whole_pool("training"), scope.has_node("n1", "training")) == (
        pool,
        whole_pool,
        node,
    )
    assert scope.is_whole_fleet == (not limits)


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("teardown_only_pools", "pools"),
        ("teardown_pools", "pools"),
        ("teardown_onyl_pools", "pools"),
        ("skip_pools", "pools"),
        ("pool_name", "pools"),
        ("gpufleet_only_pools", "pools"),
        ("upgrade_nodes", "nodes"),
        ("maintenance_node_list", "nodes"),
        ("exclude_nodes", "nodes"),
        ("target_hosts", "nodes"),
        ("limit", "nodes"),
        ("only_rack", "nodes"),
    ],
)
def test_an_unknown_variable_that_reads_as_a_limit_is_refused(key, meant):
    assert f"Did you mean gpufleet_only_{meant}?" in refusal(**{key: "inference"})


@pytest.mark.parametrize(
    "key", ["training_pool", "memory_limit", "node_memory_limit", "read_only", "ticket", "teardown"]
)
def test_a_users_own_variable_changes_nothing(key):
    assert parse(**{key: "x"}) == parse()


def test_a_waiver_needs_a_check_that_exists():
    own = [{"id": "gpu.hot", "that": "a"}]
    assert "no check gpu.xids, so it would waive nothing. Did you mean gpu.xid?" in refusal(
        waivers=[{**WAIVER, "check": "gpu.xids"}]
    )
    assert "Did you mean gpu.hot?" in refusal(checks=own, waivers=[{**WAIVER, "check": "gpu.hott"}])
    assert parse(checks=own, waivers=[{**WAIVER, "check": "GPU.hot"}]).verification.waivers[0].check == "gpu.hot"


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("nvidia.com/gpus", "nvidia.com/gpu"),
        ("requests.nvidia.com/gup", "nvidia.com/gpu"),
        ("nvidia.com.gpu", "nvidia.com/gpu"),
        ("gpu", "nvidia.com/gpu"),
        ("nvidia.com/gpu-shared", "nvidia.com/gpu.shared"),
        ("nvidia.com/mig-1g.10", "nvidia.com/mig-1g.10gb"),
        ("nvidia.com/3g.40gb", "nvidia.com/mig-3g.40gb"),
        ("nvidia.com/mig-1g.10gb+me", "nvidia.com/mig-1g.10gb.me"),
        ("amd.com/gpus", "amd.com/gpu"),
    ],
)
def test_a_quota_on_no_possible_gpu_is_refused(key, meant):
    assert f"would limit no GPU. Did you mean {meant}?" in refusal(tenants=[{"name": "ml", "quota": {key: 1}}])


def test_a_quota_may_name_every_real_resource():
    gpus = [
        "gpu",
        "gpu.shared",
        "gpumem",
        "gpu-a100",
        "mig-1g.10gb.shared",
        "mig-1g.24gb-me",
        "mig-1g.24gb.me.all",
        "mig-1c.3g.40gb",
    ]
    gpus = [*(f"nvidia.com/{name}" for name in gpus), "amd.com/gpu", "amd.com/cpx_nps4"]
    others = [
        "cpu",
        "hugepages-2Mi",
        "rdma/hca",
        "nvidia.com/hostdev",
        "count/gpujobs.example.com",
        "gpu.nvidia.com.deviceclass.resource.k8s.io/devices",
    ]
    (tenant,) = parse(tenants=[{"name": "ml", "quota": dict.fromkeys(gpus + others, 1)}]).tenants
    assert (list(tenant.gpus), len(tenant.quota)) == (gpus, len(others))


@pytest.mark.parametrize(
    "url",
    [
        f"https://me:{MARKER}/x@mimir.example/push",
        f"https://me:{MARKER} x@mimir example",
        f"https:/me:{MARKER}@mimir.example",
        f"me:{MARKER}@mimir.example/push",
        f"htps://mimir.example/push?api_key={MARKER}",
    ],
)
@pytest.mark.parametrize(
    "place",
    [
        lambda url: {"monitoring": {"remote_write": url}},
        lambda url: {"monitoring": {"remote_write": {"url": [url]}}},
        lambda url: {"monitoring": {"alertmanagers": url}},
        lambda url: {"monitoring": {"prometheus": url}},
        lambda url: {"prometheus_service": url},
        lambda url: {"operator": {"nvidia": {"chart": "a", "version": "1.0.0", "repository": f"x{url}"}}},
        lambda url: {"pools": [{**POOL, "driver": {"version": "580", "repository": url}}]},
        lambda url: {"pools": [{**POOL, "labels": {"source": url}}]},
    ],
)
def test_no_refusal_quotes_the_credential_of_a_url(place, url):
    assert MARKER not in refusal(**place(url))


@pytest.mark.parametrize("url", [f"https://hooks.example/x?token={MARKER}", f"https://me:{MARKER}@git.example"])
def test_a_credential_is_refused_where_it_cannot_be_hidden(url):
    said = refusal(tenants=[{"name": "ml", "annotations": {"hook": url}}])
    assert said.startswith("gpufleet_tenants[0].annotations.hook has a URL with a credential")
    assert MARKER not in said + refusal(checks=[{"id": "gpu.x", "that": "a", "remedy": f"See {url} first"}])
    assert MARKER not in refusal(monitoring={"external_labels": {"source": url}})


def test_a_password_that_is_a_word_is_hidden_in_its_url_and_not_in_the_sentence():
    said = secrets.scrubbed("https://me:valid@host?key=valid is not a valid name.", "https://me:valid@host?key=valid")
    assert said == "https://(hidden)@host?key=(hidden) is not a valid name."


def test_a_link_or_a_digest_is_no_credential():
    link = "https://wiki.example/view?page=gpu-runbook#reset"
    fleet = parse(
        tenants=[{"name": "ml", "annotations": {"help": link}}], images={"agent": "mirror:5000/busybox@sha256:abc"}
    )
    assert fleet.tenants[0].annotations == {"help": link}


def lines_run(count):
    pools = [
        {"name": f"pool-{index}", "selector": {"rack": str(index)}, "cache": {"path": "/mnt/cache"}}
        for index in range(count)
    ]
    tenants = [{"name": f"team-{index}", "pools": [f"pool-{index}"]} for index in range(count)]
    lines = 0

    def trace(frame, event, argument):
        nonlocal lines
        lines += 1
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        parse(pools=pools, tenants=tenants)
    finally:
        sys.settrace(earlier)
    return lines


def test_the_work_of_parsing_grows_with_the_description_and_no_faster():
    parse()
    assert lines_run(400) < 4.1 * lines_run(100)
