"""Placement of pods with resource claims. They have a server of their own, since device classes change the rules."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.tenancy import converge, dry_runs
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.tenancy.placement import (
    converge as placement,
)
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.tenancy.placement import rules, violators
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description

from lab.host import api_server
from lab.host.system import wait_until
from tests.support import admission, lab
from tests.support.admission import GPU, SETTINGS, item, spec

ALLOW, UNTOLERATED, SQUATS, VISIBLE = "allow", "does not tolerate", "is not for a GPU", "sets NVIDIA_VISIBLE_DEVICES"
VERSION, SERVED = "resource.k8s.io/v1", "example.com/a100"
POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
TRAINING = {"nodeSelector": {"gpufleet/pool": "training"}}
DRIVERS = {
    "gpu.nvidia.com": "gpu.nvidia.com",
    "mig.nvidia.com": "gpu.nvidia.com",
    "a100": "gpu.nvidia.com",
    "compute-domain-default-channel.nvidia.com": "compute-domain.nvidia.com",
    "nic": "dra.net",
}


def exactly(device_class, **more):
    return {"exactly": {"deviceClassName": device_class, **more}}


def first_of(*classes):
    return {"firstAvailable": [{"name": f"c{place}", "deviceClassName": name} for place, name in enumerate(classes)]}


# The templates.
REQUESTS = {
    "gpu": [exactly("gpu.nvidia.com")],
    "slice": [exactly("mig.nvidia.com")],
    "admin": [exactly("gpu.nvidia.com", adminAccess=True)],
    "nic": [exactly("nic")],
    "channel": [exactly("compute-domain-default-channel.nvidia.com")],
    "nic-and-gpu": [exactly("nic"), exactly("a100")],
    "any-gpu": [first_of("gpu.nvidia.com", "mig.nvidia.com")],
    "gpu-or-nic": [first_of("gpu.nvidia.com", "nic")],
    "nothing": [],
    "later": [exactly("a-later-class")],
}
# A pod's templates, and the answers with and without the toleration.
TABLE = {
    "gpu": (ALLOW, UNTOLERATED),
    "slice": (ALLOW, UNTOLERATED),
    "admin": (ALLOW, UNTOLERATED),
    "nic": (SQUATS, ALLOW),
    "channel": (SQUATS, ALLOW),
    "nic-and-gpu": (ALLOW, UNTOLERATED),
    "any-gpu": (ALLOW, UNTOLERATED),
    "gpu-or-nic": (ALLOW, ALLOW),
    "nothing": (SQUATS, ALLOW),
    "later": (ALLOW, ALLOW),
    "absent": (ALLOW, ALLOW),
    "nic gpu": (ALLOW, UNTOLERATED),
    "nic nic": (SQUATS, ALLOW),
}


def claiming(names, *tolerated, key="resourceClaimTemplateName", limits=None, **more):
    entries = [{"name": f"c{place}", key: name} for place, name in enumerate(names.split())]
    return spec(limits, *tolerated, resourceClaims=entries, **{**TRAINING, **more})


OTHERS = {
    **{kind: (item(kind, claiming("gpu")), UNTOLERATED) for kind in ("Deployment", "StatefulSet", "Job", "CronJob")},
    "a Job that waits in a queue": (item("Job", claiming("gpu"), suspend=True), ALLOW),
    "nodes outside the fleet": (item("Pod", claiming("gpu", nodeSelector={"rack": "z"})), ALLOW),
    "a limit beside a compute domain": (item("Pod", claiming("channel", GPU, limits={GPU: 1})), ALLOW),
    "a claim and the variable": (item("Pod", claiming("gpu", GPU, env="all")), VISIBLE),
    "a claim by name, which may be for a GPU": (item("Pod", claiming("nic", GPU, key="resourceClaimName")), ALLOW),
    "a claim by name, which may be for none": (item("Pod", claiming("gpu", key="resourceClaimName")), ALLOW),
    "another namespace's name": (item("Pod", claiming("nic", GPU), "default"), ALLOW),
    "a resource that a class serves": (item("Pod", spec({SERVED: 1}, GPU)), ALLOW),
}


def add_classes(cluster):
    for name, driver in DRIVERS.items():
        selectors = [{"cel": {"expression": f"device.driver == '{driver}'"}}]
        own = {"selectors": selectors, **({"extendedResourceName": SERVED} if name == "a100" else {})}
        cluster.create({"apiVersion": VERSION, "kind": "DeviceClass", "metadata": {"name": name}, "spec": own})


def add_templates(cluster):
    labels = {"resource.kubernetes.io/admin-access": "true"}
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "jobs", "labels": labels}})
    for name, requests in REQUESTS.items():
        wanted = {"devices": {"requests": [{"name": f"r{place}", **entry} for place, entry in enumerate(requests)]}}
        head = {"apiVersion": VERSION, "metadata": {"name": name, "namespace": "jobs"}}
        cluster.create({**head, "kind": "ResourceClaimTemplate", "spec": {"spec": wanted}})


@pytest.fixture(scope="module")
def with_dra(tmp_path_factory):
    lab.require_lab()
    flags = ["--feature-gates=DRAExtendedResource=true"]
    with api_server.running(tmp_path_factory.mktemp("server"), flags=flags) as server:
        cluster = admission.Cluster(server.kubeconfig, "1.34", False)
        add_classes(cluster)
        add_templates(cluster)
        cluster.create(item("Deployment", claiming("gpu"), name="stranded"))
        cluster.create(item("Pod", claiming("nic", GPU), name="squatter"))
        cluster.create(item("Pod", claiming("gpu", GPU), name="sound"))
        cluster.violators = cluster.module("placement", admission_confirm=True)["violators"]
        cluster.module("tenants")
        cluster.await_answer(item("Pod", spec({GPU: 1}, GPU), "confined"), "may use only")
        cluster.await_answer(item("Pod", claiming("gpu")), UNTOLERATED)
        yield cluster


@pytest.fixture(scope="module")
def judge(with_dra):
    found = placement.read_rules(with_dra.client, description.parse(SETTINGS))
    lookup = violators.templates_in(with_dra.client, found)

    def judge(thing, expected):
        answer = with_dra.answer(thing)
        assert answer == ALLOW if expected == ALLOW else expected in answer
        assert any(rules.faults(found, thing, lookup)) == (expected != ALLOW)

    return judge


@pytest.mark.parametrize("names", TABLE)
def test_both_forms_of_the_rules_judge_a_claim_by_its_classes(judge, names):
    tolerating, intolerant = TABLE[names]
    judge(item("Pod", claiming(names, GPU)), tolerating)
    judge(item("Pod", claiming(names)), intolerant)


@pytest.mark.parametrize("case", OTHERS)
def test_a_claim_is_judged_as_a_limit_is(judge, case):
    judge(*OTHERS[case])


def test_site_lists_the_violators_and_then_changes_nothing(with_dra):
    assert [line.split(maxsplit=2)[1:] for line in with_dra.violators] == [
        ["jobs/stranded", "claims a GPU and lacks the toleration"],
        ["jobs/squatter", "tolerates the GPU taint and claims no GPU"],
    ]
    assert not with_dra.module("placement")["changed"]


def test_a_tenants_claims_are_kept_to_its_pools_and_verify_proves_it(with_dra):
    assert "may use only" in with_dra.answer(item("Pod", spec({SERVED: 1}), "confined"))
    fleet = description.parse(SETTINGS)
    keys = converge.gpu_keys(with_dra.client, fleet, [])
    nodes = list(with_dra.client.each("/api/v1/nodes"))

    def proof():
        (check,) = dry_runs.of_tenant(with_dra.client, fleet, fleet.tenants[0], keys)
        return check

    assert (proof().status, dry_runs.of_placement(with_dra.client, fleet, nodes).status) == ("pass", "pass")
    path = f"{POLICIES}/gpufleet-tenant-confined"
    policy = with_dra.client.get(path)
    (validation,) = policy["spec"]["validations"]
    validation["expression"] = f"has(variables.spec.resourceClaims) || {validation['expression']}"
    with_dra.client.request("PUT", path, policy)
    unpinned = item("Pod", claiming("gpu", nodeSelector={}), "confined")
    wait_until(lambda: with_dra.answer(unpinned) == ALLOW, "the weakened policy", 30)
    assert "a pod with a claim for any pool is admitted" in proof().message


def test_a_cluster_with_no_device_class_gets_no_policy_for_claims(cluster):
    assert [policy for policy in cluster.client.each(POLICIES) if "paramKind" in policy["spec"]] == []
