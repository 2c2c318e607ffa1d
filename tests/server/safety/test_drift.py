"""Drift in our objects fails verify, shows in check mode, and is repaired by site."""

import json
from dataclasses import replace

import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import apply, inventory
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.kube.documents import title

from lab.host.system import wait_until
from tests.support import lab

RBAC = "rbac.authorization.k8s.io"
POLICIES = "/apis/networking.k8s.io/v1/namespaces/team/networkpolicies"
QUOTA = "/api/v1/namespaces/team/resourcequotas/gpufleet"
LIMITS = "/api/v1/namespaces/team/limitranges/gpufleet"
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
BINDING = f"{ADMISSION}/validatingadmissionpolicybindings/gpufleet-placement"
SCRAPING = f"/apis/{RBAC}/v1/namespaces/team/rolebindings/gpufleet-scraping"
EXPORTER = "/apis/apps/v1/namespaces/gpufleet-system/daemonsets/meter"
SERVICE = "/api/v1/namespaces/gpufleet-system/services/meter"
INVENTORY = "/api/v1/namespaces/gpufleet-system/configmaps/gpufleet-objects"
POD = "/spec/template/spec"
TENANT = {
    "name": "team",
    "quota": {"nvidia.com/gpu": 2, "cpu": 0.5, "memory": "1024Mi"},
    "default_limits": {"cpu": 0.1, "memory": "64Mi"},
    "egress": [{"ports": [{"port": 443}], "to": []}],
}
DEFINITIONS = """
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: meter, namespace: gpufleet-system}
spec:
  selector: {matchLabels: {app: meter}}
  template:
    metadata: {labels: {app: meter}}
    spec:
      nodeSelector: {absent: "true"}
      containers:
        - {name: meter, image: "meter:1", env: [{name: MODE, value: fast}], ports: [{name: http, containerPort: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: meter, namespace: gpufleet-system}
spec: {selector: {app: meter}, ports: [{name: http, port: 80}]}
"""
WITH_CONTROLLERS = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: store, namespace: gpufleet-system}
spec:
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec: {containers: [{name: store, image: "store:1"}], tolerations: [], nodeSelector: {}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: store, namespace: gpufleet-system}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: store, namespace: gpufleet-system}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: store}
spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /store},
  claimRef: {namespace: gpufleet-system, name: store}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: store}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
"""
STORE = "/apis/apps/v1/namespaces/gpufleet-system/deployments/store"
IN_SYSTEM = "/api/v1/namespaces/gpufleet-system"
CONTROLLERS = "kube-controller-manager"
# The object, the field manager, and its merge patch.
FILLED_IN = [
    (STORE, CONTROLLERS, {"metadata": {"annotations": {"deployment.kubernetes.io/revision": "2"}}}),
    (f"{STORE}/status", CONTROLLERS, {"status": {"observedGeneration": 1, "replicas": 1}}),
    (
        STORE,
        "kubectl-rollout",
        {"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}}}},
    ),
    (
        f"{IN_SYSTEM}/serviceaccounts/store",
        "openshift",
        {"secrets": [{"name": "token"}], "imagePullSecrets": [{"name": "pull"}]},
    ),
    (
        f"{IN_SYSTEM}/persistentvolumeclaims/store",
        CONTROLLERS,
        {"spec": {"volumeName": "store", "storageClassName": "standard"}},
    ),
    (
        "/api/v1/persistentvolumes/store",
        CONTROLLERS,
        {"spec": {"claimRef": {"kind": "PersistentVolumeClaim", "uid": "1"}}},
    ),
    (
        f"/apis/{RBAC}/v1/clusterroles/store",
        "kubectl-label",
        {"metadata": {"labels": {f"{RBAC}/aggregate-to-view": "true"}}},
    ),
]


def add(path, value):
    return {"op": "add", "path": path, "value": value}


def remove(path):
    return {"op": "remove", "path": path}


# The object, its JSON patch or None to delete it, and words of the finding.
TENANTS_DRIFT = [
    (
        f"{POLICIES}/gpufleet-deny",
        [add("/spec/ingress", [{}]), add("/spec/egress", [{}])],
        "spec.egress was added, spec.ingress was added",
    ),
    (
        f"{POLICIES}/gpufleet-usual",
        [add("/spec/podSelector", {"matchLabels": {"a": "b"}})],
        "spec.podSelector.matchLabels.a was added",
    ),
    (f"{POLICIES}/gpufleet-added", [add("/spec/egress/0/ports/0/endPort", 9000)], "spec.egress was changed"),
    (QUOTA, [remove("/spec/hard/cpu")], "the quota cpu=0.5"),
    (QUOTA, [add("/spec/hard/pods", "1")], "spec.hard.pods was added"),
    (LIMITS, None, "the LimitRange gpufleet"),
    (LIMITS, [add("/spec/limits/0/max", {"cpu": "1"})], "spec.limits was changed"),
]
OTHER_DRIFT = [
    (BINDING, [add("/spec/matchResources", {"objectSelector": {"matchLabels": {"a": "b"}}})], "spec.matchResources."),
    (
        f"{ADMISSION}/validatingadmissionpolicies/gpufleet-blanket-toleration",
        None,
        "gpufleet-blanket-toleration was removed",
    ),
    (SCRAPING, [add("/subjects/-", {"kind": "User", "name": "guest"})], "subjects[guest] was added"),
    (
        EXPORTER,
        [add(f"{POD}/containers/0/env/-", {"name": "DEBUG", "value": "1"})],
        "containers[meter].env[DEBUG] was added",
    ),
    (
        EXPORTER,
        [add(f"{POD}/containers/0/env/0", {"name": "FIRST"}), add(f"{POD}/containers/0/image", "meter:2")],
        "image was changed",
    ),
    (EXPORTER, [add(f"{POD}/containers/0/imagePullPolicy", "Never")], "imagePullPolicy was changed"),
    (
        EXPORTER,
        [add(f"{POD}/containers/0/livenessProbe", {"exec": {"command": ["true"]}})],
        "livenessProbe.exec.command was added",
    ),
    (EXPORTER, [add(f"{POD}/containers/0/ports/0/containerPort", 81)], "ports[http].containerPort was changed"),
    (
        EXPORTER,
        [add(f"{POD}/containers/0/env", [{"name": "MODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}])],
        "value was removed",
    ),
    (EXPORTER, [remove(f"{POD}/containers/0/env")], "env[MODE] was removed"),
    (EXPORTER, [add("/metadata/managedFields", [{}]), add(f"{POD}/hostPID", True)], "hostPID was added"),
    (SERVICE, [add("/spec/type", "NodePort")], "spec.type was changed"),
]


@pytest.fixture
def fleet(cluster, tmp_path):
    cluster.settings |= {"tenants": [TENANT], "report_dir": str(tmp_path), "verify_settle": 0, "verify_probe": "none"}
    cluster.provision(training=["n1"])
    site(cluster)
    # No controller counts a quota's use, and until then the server refuses verify's trials.
    hard = cluster.api.get(QUOTA)["spec"]["hard"]
    cluster.api.patch(
        f"{QUOTA}/status", {"status": {"hard": hard, "used": dict.fromkeys(hard, "0")}}, "kube-controller-manager"
    )
    return cluster


def site(cluster, check_mode=False):
    """The diffs of the tasks that changed."""
    run = cluster.run(check_mode)
    run.module("manifests", scope="gpufleet.meter", definitions=DEFINITIONS, wait=False)
    run.module("placement")
    run.module("tenants")
    return [diff for __, result in run.results if result["changed"] for diff in result["diff"]]


def checks(cluster, settings=None, **arguments):
    path = cluster.run(**(settings or {})).module("verify", **arguments)["summary"]["report"]
    with open(path) as file:
        return [check for check in json.load(file)["checks"] if check["id"] in ("node.objects", "tenant.namespace")]


def failures(cluster, settings=None, **arguments):
    return [
        (check["id"], check["message"])
        for check in checks(cluster, settings, **arguments)
        if check["status"] not in ("pass", "skipped")
    ]


def edit(cluster, path, patch):
    if patch is None:
        cluster.api.remove(path)
    else:
        cluster.api.request("PATCH", path, patch, kind="application/json-patch+json", fieldManager="kubectl-edit")


def content(cluster, path):
    return {key: value for key, value in cluster.api.get(path).items() if key not in ("metadata", "status")}


def rounds(cases):
    """Each round has one case for an object, so that few runs cover them all."""
    left = list(cases)
    while left:
        batch = list({case[0]: case for case in left}.values())
        left = [case for case in left if case not in batch]
        yield batch


def test_each_drift_is_found_shown_and_repaired(fleet):
    assert [check["status"] for check in checks(fleet)] == ["pass", "pass"]
    for batch in rounds(TENANTS_DRIFT + OTHER_DRIFT):
        before = {path: content(fleet, path) for path, __, __ in batch}
        for path, patch, __ in batch:
            edit(fleet, path, patch)
        found = failures(fleet)
        for case in batch:
            expected = "tenant.namespace" if case in TENANTS_DRIFT else "node.objects"
            assert any(name == expected and case[2] in message for name, message in found), (case, found)
        fleet.writes.clear()
        shown = site(fleet, check_mode=True)
        assert (len(shown), fleet.writes) == (len(batch), [])
        assert site(fleet) == shown
        assert {path: content(fleet, path) for path in before} == before
    assert (site(fleet), failures(fleet)) == ([], [])


def test_a_finding_has_its_object_or_its_tenant_in_a_field(fleet):
    (path, patch, __) = OTHER_DRIFT[0]
    drifted = title(fleet.api.get(path))
    edit(fleet, path, patch)
    found = {check["id"]: (check["namespace"], check["object"]) for check in checks(fleet)}
    site(fleet)
    assert found == {"node.objects": (None, drifted), "tenant.namespace": ("team", None)}


def test_a_policy_that_was_opened_fails_and_is_closed_again(fleet):
    deny = f"{POLICIES}/gpufleet-deny"
    closed = content(fleet, deny)
    edit(fleet, deny, [add("/spec/ingress", [{}]), add("/spec/egress", [{}])])
    found = [name for name, __ in failures(fleet)]
    site(fleet)
    assert (found, content(fleet, deny)) == (["tenant.namespace"], closed)


def test_a_tenant_that_the_release_made_is_held_against_the_description(fleet):
    fleet.api.remove(INVENTORY)
    assert [(check["id"], check["status"]) for check in checks(fleet)] == [
        ("node.objects", "skipped"),
        ("tenant.namespace", "pass"),
    ]
    cases = list({case[0]: case for case in TENANTS_DRIFT}.values())
    for path, patch, __ in cases:
        edit(fleet, path, patch)
    ((__, message),) = failures(fleet)
    assert [words for __, __, words in cases if words not in message] == []


def test_what_others_may_add_is_no_drift(fleet):
    marks = {"labels": {"cost": "ml"}, "annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}
    fleet.api.patch(EXPORTER, {"metadata": marks, "spec": {"template": {"metadata": marks}}})
    fleet.api.patch(QUOTA, {"metadata": marks})
    fleet.api.patch(EXPORTER, {"metadata": {"annotations": {"gpufleet/allow-fields-of": "kyverno"}}})
    fleet.api.patch(EXPORTER, {"spec": {"template": {"spec": {"imagePullSecrets": [{"name": "mirror"}]}}}}, "kyverno")
    assert (failures(fleet), site(fleet)) == ([], [])


def test_an_allowed_scope_on_a_quota_is_no_drift(fleet):
    scope = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["none"]}]}
    fleet.api.patch(
        QUOTA,
        {"metadata": {"annotations": {"gpufleet/allow-fields-of": "kubectl-patch"}}, "spec": {"scopeSelector": scope}},
    )
    assert (failures(fleet), site(fleet)) == ([], [])


def test_what_controllers_fill_in_is_no_drift(cluster, tmp_path):
    def converge():
        return cluster.run().module("manifests", scope="gpufleet.store", definitions=WITH_CONTROLLERS, wait=False)[
            "changed"
        ]

    cluster.settings |= {"report_dir": str(tmp_path), "verify_settle": 0, "verify_probe": "none"}
    cluster.provision(training=["n1"])
    converge()
    for path, manager, patch in FILLED_IN:
        cluster.api.patch(path, patch, manager)
    assert ([check["status"] for check in checks(cluster)], converge()) == (["pass"], False)


def test_an_injected_sidecar_is_no_drift_and_outlasts_a_repair(fleet):
    # A webhook runs after the server has noted who set what, so what it adds has no manager.
    managers = fleet.api.get(EXPORTER)["metadata"]["managedFields"]
    edit(fleet, EXPORTER, [add(f"{POD}/containers/-", {"name": "proxy", "image": "proxy:1"})])
    edit(fleet, EXPORTER, [add("/metadata/managedFields", managers)])
    assert failures(fleet) == []
    edit(fleet, EXPORTER, [add(f"{POD}/containers/-", {"name": "debug", "image": "shell"})])
    site(fleet)
    assert [entry["name"] for entry in fleet.api.get(EXPORTER)["spec"]["template"]["spec"]["containers"]] == [
        "meter",
        "proxy",
    ]
    assert site(fleet) == []


def test_a_restore_from_a_backup_is_no_drift(fleet):
    for path in (EXPORTER, SERVICE, LIMITS, BINDING, f"{POLICIES}/gpufleet-usual"):
        item = fleet.api.get(path)
        fleet.api.remove(path)
        item["metadata"] = {
            key: value
            for key, value in item["metadata"].items()
            if key in ("name", "namespace", "labels", "annotations")
        }
        item["spec"] = {key: value for key, value in item["spec"].items() if not key.startswith("clusterIP")}
        fleet.api.create(item, "velero")
    assert (failures(fleet), site(fleet)) == ([], [])


def test_a_default_that_the_record_lacks_is_recorded_once_it_looks_like_drift(fleet):
    # As after an upgrade of the server, and then a restore.
    name = "DaemonSet gpufleet-system/meter"
    inventory.update(fleet.api, lambda entries: {**entries, name: replace(entries[name], filled={})}, False)
    assert (failures(fleet), site(fleet)) == ([], [])
    edit(fleet, EXPORTER, [add("/metadata/managedFields", [{}])])
    assert failures(fleet) != []
    assert (len(site(fleet)), failures(fleet), site(fleet)) == (1, [], [])


def test_a_field_that_cannot_be_changed_back_names_the_command(fleet):
    quota = fleet.api.get(QUOTA)
    fleet.api.remove(QUOTA)
    metadata = {key: quota["metadata"][key] for key in ("name", "namespace", "labels")}
    fleet.api.create({**quota, "metadata": metadata, "spec": {**quota["spec"], "scopes": ["Terminating"]}})
    with pytest.raises(FleetError, match=r"kubectl delete --namespace=team resourcequota/gpufleet$"):
        site(fleet)


def test_what_others_add_to_a_users_own_scope_stays(cluster):
    cluster.add_namespace("gpufleet-system")

    def converge():
        return cluster.run().module("manifests", scope="mine", definitions=DEFINITIONS, wait=False)["changed"]

    converge()
    edit(cluster, EXPORTER, [add("/spec/minReadySeconds", 5)])
    assert (converge(), cluster.api.get(INVENTORY)) == (False, None)


def test_a_task_that_does_not_prune_keeps_the_record_of_what_it_leaves_out(cluster):
    """As the cache's role does in a run on some nodes."""
    cluster.add_namespace("gpufleet-system")
    metadata = {"name": "cache", "namespace": "gpufleet-system", "labels": {"gpufleet/pool": "training"}}

    def converge(definitions, prune):
        return cluster.run().module(
            "manifests", scope="gpufleet.nvme-cache", pools=["training"], definitions=definitions, prune=prune
        )["changed"]

    whole = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}]
    assert [converge(whole, True), converge([], False), converge(whole, True)] == [True, False, False]


def test_a_pool_that_was_torn_down_is_not_missed(fleet):
    fleet.provision(inference=["n2"])
    fleet.settings["pools"].pop()
    fleet.run(only_pools=["inference"]).teardown()
    assert failures(fleet) == failures(fleet, {"pools": []}) == []


def test_the_auditor_finds_drift_with_and_without_the_description(fleet, tmp_path):
    for item in yaml.safe_load((lab.CHECKOUT / "extensions/auditor.yml").read_text())["items"]:
        apply.send(fleet.api, item)
    granted = fleet.api.request(
        "POST", "/api/v1/namespaces/default/serviceaccounts/gpufleet-auditor/token", {"spec": {}}
    )
    config = json.loads(fleet.kubeconfig.read_text())
    config["users"][0]["user"]["token"] = granted["status"]["token"]
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    review = {
        "spec": {
            "user": "system:serviceaccount:default:gpufleet-auditor",
            "resourceAttributes": {"verb": "list", "resource": "nodes"},
        }
    }
    wait_until(
        lambda: fleet.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"][
            "allowed"
        ],
        "the role",
    )
    edit(fleet, f"{POLICIES}/gpufleet-deny", [add("/spec/ingress", [{}])])
    edit(fleet, EXPORTER, [add(f"{POD}/hostPID", True)])
    for settings, expected in (
        ({}, ["node.objects", "tenant.namespace"]),
        ({"pools": [], "tenants": None}, ["node.objects"] * 2),
    ):
        assert [name for name, __ in failures(fleet, settings, kubeconfig=str(tmp_path / "kubeconfig"))] == expected
