"""A user's tasks are parsed before the first cordon, and can delegate to the controller."""

import json

import pytest
import yaml

from tests.support import lab

SOUND = "- debug: {msg: hello}\n"
BROKEN = {
    "- debug: {msg: [\n": "YAML",
    "- comand: reboot\n": "comand",
    "- local_action: comand reboot\n": "comand",
    "- debug:\n  whne: true\n": "whne",
    "- block: [debug: ]\n  rescue: [comand: reboot]\n": "comand",
    "- import_tasks: absent.yml\n": "absent.yml",
    "- import_tasks: 1.yml\n": "comand",
    "- include_tasks: 1.yml\n": "comand",
    "- import_role: {name: absent}\n": "absent",
    "- include_role: {name: absent}\n": "absent",
    "- hosts: all\n  tasks: [debug: ]\n": "must be a list of tasks",
    "debug: {msg: hello}\n": "must be a list of tasks",
}
ACCEPTED = {
    "- import_tasks: sound.yml\n- meta: noop\n- local_action: command true\n": 3,
    "- action: '{{ manager }}'\n- include_tasks: '{{ model }}.yml'\n": 2,
    "- include_tasks: 1.yml\n  when: false\n- include_tasks: written_later.yml\n": 2,
    "- include_tasks: 15.yml\n  when: again\n": 1,
}


def test_the_collections_own_task_files_are_accepted(tmp_path):
    files = [
        "playbooks/tasks/upgrade_node.yml",
        "playbooks/tasks/undo_upgrade.yml",
        "roles/mig/tasks/change.yml",
        "roles/driver/tasks/undo.yml",
    ]
    prepare = {"import_role": {"name": "gpufleet.cluster.maintenance", "tasks_from": "prepare"}}
    (tmp_path / "relative.yml").write_text(SOUND)
    tasks = [
        {**prepare, "vars": {"maintenance_tasks": str(path)}}
        for path in [*(lab.CHECKOUT / name for name in files), "relative.yml"]
    ]
    (tmp_path / "play.yml").write_text(yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    output = lab.finish(lab.start("ansible-playbook", "-i", "a,", tmp_path / "play.yml"), True).text
    assert (f"ok={len(tasks)} " in output, "WARNING" in output) == (True, False)


def test_mistakes_are_found_and_what_ansible_can_run_is_accepted(tmp_path):
    texts = [*BROKEN, *ACCEPTED]
    (tmp_path / "sound.yml").write_text(SOUND)
    for index, text in enumerate(texts):
        (tmp_path / f"{index}.yml").write_text(text)
    paths = [str(tmp_path / f"{index}.yml") for index in range(len(texts))]
    parse = {
        "gpufleet.cluster.maintenance_tasks_info": {"files": ["{{ item }}"]},
        "loop": paths,
        "register": "parsed",
        "ignore_errors": True,
    }
    keep = {"copy": {"content": "{{ parsed.results | to_json }}", "dest": str(tmp_path / "results.json")}}
    (tmp_path / "play.yml").write_text(
        yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "tasks": [parse, keep]}])
    )
    output = lab.finish(lab.start("ansible-playbook", "-i", "a,", tmp_path / "play.yml"), True).text
    results = dict(zip(texts, json.loads((tmp_path / "results.json").read_text()), strict=True))
    assert {text: results[text] for text, cause in BROKEN.items() if cause not in results[text].get("msg", "")} == {}
    assert {text: sum(results[text].get("counts", {}).values()) for text in ACCEPTED} == ACCEPTED
    assert output.count("fails if it is reached") == 2


@pytest.fixture
def maintain(cluster, tmp_path):
    cluster.settings["agent"] = "disabled"
    cluster.provision(training=["n1"])

    def run(playbook="gpufleet.cluster.maintain", hosts="localhost\n", **files):
        """With the fleet in the variables of localhost alone."""
        (tmp_path / "host_vars").mkdir()
        (tmp_path / "hosts").write_text(hosts)
        fleet = {
            f"gpufleet_{key}": value
            for key, value in {**cluster.settings, "kubeconfig": str(cluster.kubeconfig)}.items()
        }
        (tmp_path / "host_vars/localhost.yml").write_text(yaml.safe_dump(fleet))
        for name, text in files.items():
            (tmp_path / f"{name}.yml").write_text(text)
        variables = {f"maintenance_{name}": str(tmp_path / f"{name}.yml") for name in files}
        environment = {"KUBECONFIG": str(tmp_path / "absent"), "ANSIBLE_SSH_EXECUTABLE": "false"}
        with cluster.settling():
            return lab.finish(
                lab.start(
                    "ansible-playbook", "-i", tmp_path / "hosts", playbook, "-e", json.dumps(variables), env=environment
                ),
                None,
            )

    return run


@pytest.mark.parametrize("caller", ["playbook", "role"])
def test_a_mistyped_module_cordons_no_node(cluster, maintain, tmp_path, caller):
    before = cluster.node("n1")["metadata"]["resourceVersion"]
    if caller == "playbook":
        finished = maintain(tasks=SOUND, undo_tasks="- comand: reboot\n")
    else:
        role = {"role": "gpufleet.cluster.maintenance", "maintenance_node": "n1"}
        (tmp_path / "own.yml").write_text(
            yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "roles": [role]}])
        )
        finished = maintain(tmp_path / "own.yml", tasks="- comand: reboot\n")
    assert cluster.node("n1")["metadata"]["resourceVersion"] == before
    assert (finished.status, "tasks.yml:1:3" in finished.text, "no node is cordoned" in finished.text) == (
        2,
        True,
        True,
    )


def test_tasks_delegate_to_a_listed_localhost_and_act_on_the_cluster_that_was_planned(cluster, maintain, tmp_path):
    touch = {"command": f"touch {tmp_path}/{{{{ inventory_hostname }}}}", "delegate_to": "localhost"}
    # No exporter answers a real playbook, so the turn ends before the node's checks.
    maintain(tasks=yaml.safe_dump([touch, {"fail": {"msg": "far enough"}}]))
    assert ((tmp_path / "n1").exists(), "far enough" in cluster.record("n1")["failure"]) == (True, True)
