"""A fleet's description on a bare API server, and short ways to write pods."""

import importlib

from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import ApiError, Client

from lab.host.system import wait_until

GPU, MIG, SHARED, AMD = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb", "nvidia.com/gpu.shared", "amd.com/gpu"
SETTINGS = {
    "name": "prod",
    "pools": [
        {"name": "training", "selector": {"rack": "a"}},
        {
            "name": "reserved",
            "selector": {"rack": "b"},
            "taints": [f"{GPU}=present:NoSchedule", "team=ml:NoExecute", "soft=yes:PreferNoSchedule"],
        },
        {
            "name": "slices",
            "selector": {"rack": "c"},
            "taints": ["sku=mig:NoSchedule"],
            "mig": {"layout": {"1g.10gb": 5, "2g.20gb": 1}},
        },
        {"name": "notebooks", "selector": {"rack": "d"}, "taints": []},
    ],
    "admission": {"mode": "deny", "exempt_namespaces": ["vendor"]},
    "tenants": [{"name": "confined", "pools": ["slices"], "pod_security": "privileged"}],
}


def container(limits=None, env=None, name="main"):
    source = {"value": env} if isinstance(env, str) else env
    variables = [] if source is None else [{"name": "NVIDIA_VISIBLE_DEVICES", **source}]
    return {"name": name, "image": "job", "resources": {"limits": limits or {}}, "env": variables}


def spec(limits=None, *tolerated, env=None, **more):
    tolerations = [{"key": entry, "operator": "Exists"} if isinstance(entry, str) else entry for entry in tolerated]
    return {"containers": [container(limits, env)], "tolerations": tolerations, **more}


def affinity(*pools):
    terms = [{"matchExpressions": [{"key": "gpufleet/pool", "operator": "In", "values": [pool]}]} for pool in pools]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    }


def item(kind, pod_spec, namespace="jobs", name="case", metadata=None, **more):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec}
    job = {"template": {**template, "spec": {**pod_spec, "restartPolicy": "Never"}}, **more}
    version, own = {
        "Pod": ("v1", pod_spec),
        "Job": ("batch/v1", job),
        "CronJob": ("batch/v1", {"schedule": "0 0 * * *", "jobTemplate": {"spec": job}}),
    }.get(kind, ("apps/v1", {"selector": {"matchLabels": {"app": name}}, "template": template}))
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace, **(metadata or {})},
        "spec": own,
    }


class Cluster:
    def __init__(self, kubeconfig, version, like_aks):
        self.access, self.version, self.like_aks = {"kubeconfig": str(kubeconfig)}, version, like_aks
        self.client = Client(self.access)

    def module(self, name, check_mode=False, **settings):
        module = importlib.import_module(f"ansible_collections.gpufleet.cluster.plugins.modules.{name}")
        return module.work({**self.access, "settings": {**SETTINGS, **settings}}, check_mode)

    def create(self, thing):
        return self.client.request("POST", self.client.path_of(thing).rpartition("/")[0], thing)

    def answer(self, thing):
        """The refusal's text, or `warn` and the warnings, or `allow`."""
        try:
            warnings = self.client.try_to_create(thing)[1]
        except ApiError as error:
            return str(error)
        ours = [warning for warning in warnings if "gpufleet" in warning]
        return f"warn {ours}" if ours else "allow"

    def await_answer(self, thing, text):
        wait_until(lambda: text in self.answer(thing), f"the answer {text}", 30)

    def prepare(self):
        for name in ("jobs", "vendor", "gpufleet-system"):
            self.create(
                {
                    "apiVersion": "v1",
                    "kind": "Namespace",
                    "metadata": {"name": name, "labels": {"gpufleet/exempt": "true"}},
                }
            )
        node = {"metadata": {"name": "t4", "labels": {"rack": "d"}}, "status": {"capacity": {SHARED: "4"}}}
        self.create({"apiVersion": "v1", "kind": "Node", **node})
        scheduling = {"tolerations": [{"key": GPU, "operator": "Exists"}]}
        self.create(
            {
                "apiVersion": "node.k8s.io/v1",
                "kind": "RuntimeClass",
                "metadata": {"name": "tolerant"},
                "handler": "nvidia",
                "scheduling": scheduling,
            }
        )
        for kind in ("Pod", "Deployment"):
            self.create(
                item(kind, spec(env="all"), name=f"old-{kind.lower()}", metadata={"finalizers": ["example.com/keep"]})
            )
        self.refused_switch = self.violators_of_the_switch()
        self.module("placement", admission_confirm=True)
        self.module("tenants")
        self.await_answer(item("Pod", spec({GPU: 1}, GPU), "confined"), "may use only")

    def violators_of_the_switch(self):
        try:
            self.module("placement")
        except Exception as error:
            return error.returned()["violators"], self.answer(item("Pod", spec(env="all")))
