import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.tenancy.placement import (
    converge as placement,
)
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.tenancy.placement import rules
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import ApiError, Client
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description

from tests.support.admission import AMD, GPU, MIG, SETTINGS, SHARED, affinity, container, item, spec

ALLOW, BLANKET = "allow", "tolerates every taint"
UNTOLERATED, SQUATS, VISIBLE = "does not tolerate the taints", "asks for no GPU", "sets NVIDIA_VISIBLE_DEVICES"
ONE = {GPU: 1}
RESERVED = {"nodeSelector": {"gpufleet/pool": "reserved"}}
FORGED = {
    "ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "x", "uid": "1", "controller": True}]
}
OUR_LABELS = {"labels": {"app.kubernetes.io/managed-by": "gpufleet", "gpufleet/exempt": "true"}}
FROM_FIELD = {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}

# The object, the answer, and the answer where it differs with ExtendedResourceToleration.
TABLE = {
    "a plain pod": (item("Pod", {"containers": [{"name": "main", "image": "web"}]}), ALLOW),
    "a GPU and its toleration": (item("Pod", spec(ONE, GPU)), ALLOW),
    "a toleration with the taint's value": (
        item("Pod", spec(ONE, {"key": GPU, "value": "present", "effect": "NoSchedule"})),
        ALLOW,
    ),
    "a toleration with another value": (item("Pod", spec(ONE, {"key": GPU, "value": "true"})), UNTOLERATED, ALLOW),
    "a toleration of another effect": (
        item("Pod", spec(ONE, {"key": GPU, "operator": "Exists", "effect": "NoExecute"})),
        UNTOLERATED,
        ALLOW,
    ),
    "a GPU and no toleration": (
        item("Pod", spec(ONE)),
        "tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]",
        ALLOW,
    ),
    "a GPU in an init container": (item("Pod", spec(initContainers=[container(ONE, name="init")])), UNTOLERATED, ALLOW),
    "an init container's GPU and the toleration": (
        item("Pod", spec(None, GPU, initContainers=[container(ONE, name="init")])),
        ALLOW,
    ),
    "one of a pool's two taints": (
        item("Pod", spec(ONE, GPU, **RESERVED)),
        "effect: NoSchedule}, {key: team, operator: Exists, effect: NoExecute}]",
    ),
    "both of a pool's taints": (item("Pod", spec(ONE, GPU, "team", **RESERVED)), ALLOW),
    "a GPU on nodes outside the fleet": (item("Pod", spec(ONE, nodeSelector={"rack": "z"})), ALLOW),
    "a pool chosen by affinity": (item("Pod", spec(ONE, GPU, **affinity("reserved"))), "the pool reserved"),
    "a pool's toleration on other nodes": (item("Pod", spec(None, "team", nodeSelector={"rack": "z"})), ALLOW),
    "a slice and its pool's taint": (item("Pod", spec({MIG: 1}, "sku")), ALLOW),
    "a slice and another pool's taint": (item("Pod", spec({MIG: 1}, GPU)), "the pool slices, so it would never run"),
    "a shared GPU of an untainted pool": (item("Pod", spec({SHARED: 1})), ALLOW),
    "an AMD GPU and no toleration": (item("Pod", spec({AMD: 1}, GPU)), "{key: amd.com/gpu", ALLOW),
    "an AMD GPU and its toleration": (item("Pod", spec({AMD: 1}, AMD)), ALLOW),
    "the GPU toleration alone": (item("Pod", spec(None, GPU)), "resources: {limits: {nvidia.com/gpu: 1}}"),
    "a pool's own toleration alone": (item("Pod", spec(None, "sku")), SQUATS),
    "the toleration and a limit of 0": (item("Pod", spec({GPU: 0}, GPU)), SQUATS),
    "a limit of 0 alone": (item("Pod", spec({GPU: 0})), ALLOW, SQUATS),
    "the toleration and a network card": (item("Pod", spec({"nvidia.com/hostdev": 1}, GPU)), SQUATS),
    "the toleration and a claim": (item("Pod", spec(None, GPU, resourceClaims="CLAIMS")), ALLOW),
    "an unrelated toleration": (item("Pod", spec(None, "spot", "soft")), ALLOW),
    "a blanket toleration": (item("Pod", spec(None, {"operator": "Exists"})), BLANKET),
    "a blanket toleration and a GPU": (
        item("Deployment", spec(ONE, {"operator": "Exists", "effect": "NoSchedule"})),
        BLANKET,
    ),
    "all devices by variable": (item("Pod", spec(env="all")), VISIBLE),
    "the variable beside a limit": (item("Pod", spec(ONE, GPU, env="0,1")), VISIBLE),
    "the variable from a field": (item("Pod", spec(env=FROM_FIELD)), VISIBLE),
    "the variable in an init container": (
        item("Job", spec(initContainers=[container(env="all", name="init")])),
        VISIBLE,
    ),
    "the variable as void": (item("Pod", spec(env="void")), ALLOW),
    "the variable as none": (item("Deployment", spec(env="none")), ALLOW),
    **{
        f"a sound {kind}": (item(kind, spec(ONE, GPU)), ALLOW)
        for kind in ("Deployment", "StatefulSet", "Job", "CronJob")
    },
    **{
        f"a {kind} with no toleration": (item(kind, spec(ONE)), UNTOLERATED, ALLOW)
        for kind in ("Deployment", "StatefulSet", "Job", "CronJob")
    },
    "a CronJob with the toleration alone": (item("CronJob", spec(None, GPU)), SQUATS),
    "a Deployment of slices with no toleration": (item("Deployment", spec({MIG: 1})), UNTOLERATED),
    "a toleration from a RuntimeClass": (item("Deployment", spec(ONE, runtimeClassName="tolerant")), ALLOW),
    "a Job that waits in a queue": (item("Job", spec({MIG: 1}), suspend=True), ALLOW),
    "a pod that waits in a queue": (
        item("Pod", spec({MIG: 1}, schedulingGates=[{"name": "example.com/queue"}])),
        ALLOW,
    ),
    "a DaemonSet": (item("DaemonSet", spec(None, GPU, env="all")), ALLOW),
    "a forged owner": (item("Pod", spec(None, GPU), metadata=FORGED), SQUATS),
    "our labels on another's pod": (item("Pod", spec(None, GPU), metadata=OUR_LABELS), SQUATS),
    **{
        f"a pod in {name}": (item("Pod", spec(None, GPU, env="all"), name), ALLOW)
        for name in ("kube-system", "gpufleet-system", "vendor")
    },
}


def for_version(thing, version):
    source = {"resourceClaimName": "gpu"}
    claims = [{"name": "gpu", **({"source": source} if version == "1.30" else source)}]
    return (
        {**thing, "spec": {**thing["spec"], "resourceClaims": claims}} if "resourceClaims" in thing["spec"] else thing
    )


@pytest.fixture(scope="session")
def found(cluster):
    return placement.read_rules(cluster.client, description.parse(SETTINGS))


@pytest.mark.parametrize("case", TABLE)
def test_the_server_and_the_list_of_violators_agree_with_the_table(cluster, found, case):
    thing, *answers = TABLE[case]
    thing, expected = for_version(thing, cluster.version), answers[-1 if cluster.like_aks else 0]
    answer = cluster.answer(thing)
    assert answer == ALLOW if expected == ALLOW else expected in answer
    assert ("denied request" in answer, found.tolerates_resources) == (
        expected not in (ALLOW, BLANKET),
        cluster.like_aks,
    )
    if thing["metadata"]["namespace"] == "jobs" and thing["kind"] != "DaemonSet":
        assert any(rules.faults(found, thing)) == ("denied request" in answer)


def test_the_daemon_set_controller_is_exempt_for_its_own_pods(cluster):
    controller = Client(cluster.access)
    login = controller.credentials.current()
    headers = login.headers() | {"Impersonate-User": "system:serviceaccount:kube-system:daemon-set-controller"}
    object.__setattr__(login, "headers", lambda: headers)
    assert controller.try_to_create(item("Pod", spec(None, GPU, env="all"), metadata=FORGED))[1] == []
    with pytest.raises(ApiError, match=SQUATS):
        controller.try_to_create(item("Pod", spec(None, GPU)))


def test_deny_stops_at_running_violators_and_a_second_run_changes_nothing(cluster):
    lines = [f"Deployment jobs/old-deployment {VISIBLE}", f"Pod jobs/old-pod {VISIBLE}"]
    assert cluster.refused_switch == (lines, ALLOW)
    again = cluster.module("placement")
    assert (again["changed"], again["violators"]) == (False, lines)


def test_what_exists_can_be_updated_and_deleted_and_cannot_gain_a_violation(cluster):
    def patch(path, body):
        return cluster.client.request("PATCH", path, body, kind="application/strategic-merge-patch+json", dryRun="All")

    pod, deployment = "/api/v1/namespaces/jobs/pods/old-pod", "/apis/apps/v1/namespaces/jobs/deployments/old-deployment"
    assert (
        patch(pod, {"metadata": {"finalizers": None}, "spec": {"containers": [{"name": "main", "image": "new"}]}})[
            "spec"
        ]["containers"][0]["image"]
        == "new"
    )
    assert patch(deployment, {"metadata": {"finalizers": None}, "spec": {"replicas": 0}})["spec"]["replicas"] == 0
    assert "deletionTimestamp" in cluster.client.request("DELETE", pod, dryRun="All")["metadata"]
    tolerations = [*cluster.client.get(pod)["spec"]["tolerations"], {"key": GPU, "operator": "Exists"}]
    for path, body, text in (
        (pod, {"spec": {"tolerations": tolerations}}, SQUATS),
        (
            f"{pod}/ephemeralcontainers",
            {"spec": {"ephemeralContainers": [{**container(env="all", name="debug"), "resources": {}}]}},
            VISIBLE,
        ),
        (deployment, {"spec": {"template": {"metadata": {"annotations": {"restarted": "now"}}}}}, VISIBLE),
    ):
        with pytest.raises(ApiError, match=text):
            patch(path, body)


def test_warn_admits_and_disabled_removes(cluster):
    for mode, answer in (("warn", "warn ["), ("disabled", ALLOW), ("deny", "denied request")):
        settings = {"admission": {**SETTINGS["admission"], "mode": mode}, "admission_confirm": True}
        assert [
            cluster.module("placement", check_mode, **settings)["changed"] for check_mode in (True, False, False)
        ] == [True, True, False]
        cluster.await_answer(item("Pod", spec(env="all")), answer)
