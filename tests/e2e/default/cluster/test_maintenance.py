"""Three nodes and two forks, so that some nodes wait for a fork as well as for a slot."""

import json
import time

import pytest

from lab.host.system import wait_until
from tests.support import lab

FORKS = "--forks=2"


def record(node):
    return json.loads(lab.get("node", node)["metadata"]["annotations"].get("gpufleet/maintenance", "{}"))


class Work:
    """A file of tasks that notes each node it reaches."""

    def __init__(self, ansible):
        self.ansible = ansible
        self.log = ansible.folder / "log"
        self.log.touch()

    def tasks(self, *more, name="tasks.yml"):
        note = {"shell": f"echo {{{{ inventory_hostname }}}} >> {self.log}", "delegate_to": "localhost"}
        return {"maintenance_tasks": str(self.ansible.file(name, [note, *more])), "maintenance_pause_clients": False}

    def reached(self):
        return self.log.read_text().split()


@pytest.fixture
def work(ansible):
    yield Work(ansible)
    for node in lab.cordoned():
        lab.kubectl("uncordon", node)
        lab.kubectl(
            "annotate",
            "node",
            node,
            "gpufleet/maintenance-",
            "cluster-autoscaler.kubernetes.io/scale-down-disabled-",
            "karpenter.sh/do-not-disrupt-",
        )
    lab.kubectl("delete", "--namespace=gpufleet-system", "configmap/gpufleet-maintenance", "--ignore-not-found")


def most_cordoned_during(*processes):
    """From a watch, which sees every state of every node."""
    template = '--template={{.metadata.name}} {{.spec.unschedulable}}{{"\\n"}}'
    watch = lab.start(
        lab.layout.PROGRAMS / "kubectl", f"--kubeconfig={lab.layout.KUBECONFIG}", "get", "nodes", "--watch", template
    )
    try:
        for process in processes:
            lab.finish(process)
    finally:
        watch.terminate()
    state, most = {}, 0
    for name, _, value in (line.partition(" ") for line in watch.communicate()[0].splitlines()):
        state[name] = value == "true"
        most = max(most, sum(state.values()))
    return most


@pytest.mark.every_commit
def test_two_runs_at_once_stay_within_the_budget(ansible, work):
    runs = [
        ansible.start("maintain", FORKS, maintenance_reason=reason, **work.tasks(name=f"{reason}.yml"))
        for reason in ("firmware", "bios")
    ]
    assert most_cordoned_during(*runs) == 1
    assert sorted(work.reached()) == sorted(lab.GPU_NODES * 2)
    assert lab.cordoned() == []


@pytest.mark.slow
def test_the_canary_goes_alone_and_a_long_job_holds_only_one_slot(ansible, work):
    lab.start_job("long", "a100-1")
    run = ansible.start("maintain", FORKS, upgrade_max_unavailable="2", upgrade_wait_for_jobs="10m", **work.tasks())
    wait_until(
        lambda: work.reached() == ["h100-1", "h100-2"] and lab.cordoned() == ["a100-1"], "the idle nodes to finish", 180
    )
    assert lab.get("pod", "long", "--namespace=jobs")["status"]["phase"] == "Running"
    lab.kubectl("delete", "--namespace=jobs", "pod/long")
    lab.finish(run)
    assert work.reached() == ["h100-1", "h100-2", "a100-1"]


@pytest.mark.slow
def test_a_failed_node_stops_the_rollout_and_stays_cordoned(ansible, work):
    failing = {"fail": {"msg": "the flash failed"}, "when": "inventory_hostname == 'h100-1'"}
    output = ansible.play("maintain", FORKS, ok=False, **work.tasks(failing))
    assert work.reached() == ["a100-1", "h100-1"]
    assert lab.cordoned() == ["h100-1"]
    assert (record("h100-1")["phase"], record("h100-1")["failure"]) == ("failed", "the flash failed")
    assert "h100-2 stopped" in output.text

    other_work = ansible.play("maintain", FORKS, maintenance_reason="other", **work.tasks())
    assert "the maintenance budget of 1 is used up by h100-1" in other_work.text
    assert ansible.module("node_maintenance", {"name": "h100-1", "state": "released"})["changed"]
    assert (lab.cordoned(), work.reached()) == ([], ["a100-1", "h100-1"])


@pytest.mark.slow
def test_an_unreachable_node_stops_the_rollout(ansible, work):
    cut_off = {"ping": {}, "vars": {"ansible_kubernetes_node": "gone"}, "when": "inventory_hostname == 'h100-1'"}
    output = ansible.play("maintain", FORKS, ok=False, **work.tasks(cut_off))
    assert work.reached() == ["a100-1", "h100-1"]
    assert lab.cordoned() == ["h100-1"]
    assert "unreachable" in record("h100-1")["failure"]
    assert "h100-1 failed: it is unreachable" in output.text


@pytest.mark.every_commit
def test_a_killed_run_is_resumed_from_the_recorded_phase(ansible, work):
    hanging = {"command": "sleep 600", "delegate_to": "localhost", "when": "inventory_hostname == 'h100-2'"}
    run = ansible.start("maintain", FORKS, only_pools="training", **work.tasks(hanging))
    wait_until(lambda: "h100-2" in work.reached(), "the second node", 180)
    # Longer than a lease: the slot must outlast a long task.
    time.sleep(35)
    ledger = json.loads(
        lab.get("configmap", "gpufleet-maintenance", "--namespace=gpufleet-system")["data"]["ledger.json"]
    )
    assert ledger["slots"]["h100-2"]["expires"] > time.time()
    lab.kill_tree(run.pid)
    run.wait()
    assert (lab.cordoned(), record("h100-2")["phase"]) == (["h100-2"], "changing")

    output = ansible.play("maintain", FORKS, **work.tasks())
    assert "h100-2: resumes from changing" in output.text
    assert work.reached() == ["h100-1", "h100-2", "h100-2", "a100-1", "h100-1"]
    assert lab.cordoned() == []


def test_a_hold_a_job_and_anothers_cordon_are_respected(ansible, work):
    lab.start_job("trainer", "h100-1")
    lab.kubectl("annotate", "node", "a100-1", "gpufleet/hold=audit")
    lab.kubectl("cordon", "h100-2")
    try:
        output = ansible.play("maintain", FORKS, upgrade_max_unavailable=2, **work.tasks())
    finally:
        lab.kubectl("annotate", "node", "a100-1", "gpufleet/hold-")
    assert (work.reached(), lab.cordoned(), record("h100-2")) == (["h100-2"], ["h100-2"], {})
    assert "h100-1 skipped: it is busy with jobs/trainer" in output.text
    assert "a100-1 skipped: it has the annotation gpufleet/hold" in output.text


@pytest.mark.slow
def test_check_mode_lists_the_stakes_and_a_refused_replacement_prevents_the_eviction(ansible, work):
    lab.apply(lab.workload("Deployment", "trainer", lab.job_spec("h100-1")))
    budget = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "trainer"}}}
    lab.apply(
        {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": "guard", "namespace": "jobs"},
            "spec": budget,
        }
    )
    lab.kubectl("rollout", "status", "--namespace=jobs", "deployment/trainer")
    (pod,) = [pod["metadata"]["name"] for pod in lab.get("pods", "--namespace=jobs")["items"]]
    before = lab.writes()
    predicted = ansible.play("maintain", "--check", upgrade_evict=True, **work.tasks())
    assert f"h100-1: busy; pods jobs/{pod}; budgets jobs/guard" in predicted.text
    assert lab.writes() == before

    lab.kubectl("label", "namespace", "jobs", "pod-security.kubernetes.io/enforce=restricted")
    try:
        output = ansible.play("maintain", ok=False, only_nodes="h100-1", upgrade_evict=True, **work.tasks())
    finally:
        lab.kubectl("label", "namespace", "jobs", "pod-security.kubernetes.io/enforce-")
    assert f"jobs/{pod} was not evicted, since its replacement would be refused" in output.text
    assert (work.reached(), lab.cordoned()) == ([], [])


@pytest.mark.slow
def test_a_hold_during_the_wait_saves_the_job_and_an_uncordon_is_undone(ansible, work):
    lab.start_job("trainer", "h100-1")
    run = ansible.start("maintain", only_nodes="h100-1", upgrade_evict=True, upgrade_wait_for_jobs="2m", **work.tasks())
    wait_until(lab.cordoned, "the cordon")
    lab.kubectl("uncordon", "h100-1")
    wait_until(lab.cordoned, "the cordon to come back")
    assert "A run is maintaining h100-1" in ansible.play("teardown", "--check", ok=False).text
    lab.kubectl("annotate", "node", "h100-1", "gpufleet/hold=mine")
    try:
        assert "h100-1 skipped: it has the annotation gpufleet/hold" in lab.finish(run).text
    finally:
        lab.kubectl("annotate", "node", "h100-1", "gpufleet/hold-")
    assert (lab.cordoned(), lab.get("pod", "trainer", "--namespace=jobs")["status"]["phase"]) == ([], "Running")


@pytest.mark.slow
def test_a_process_counts_as_a_job_also_when_nvml_is_broken(ansible, work):
    lab.ctl("fault", "h100-2", "stray-process")
    wait_until(lambda: ansible.module("gpu_info", {}, hosts="h100-2")["gpus"][0]["processes"], "the process")
    lab.ctl("fault", "h100-2", "driver-mismatch")
    try:
        assert (
            "h100-2 skipped: it is busy with the process python3"
            in ansible.play("maintain", only_nodes="h100-2", **work.tasks()).text
        )
    finally:
        lab.ctl("heal", "h100-2")
