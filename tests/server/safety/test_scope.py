"""A limit never widens a run, and no part of the description is ignored in silence. Through Ansible itself."""

import json

import pytest
import yaml

from tests.support import lab

POOLS = [{"name": "training", "selector": {"rack": "training"}}]
EAST = {"gpufleet_name": "prod", "gpufleet_pools": POOLS}
PLAY = """
- hosts: localhost
  gather_facts: false
  tasks:
    - {block: TASKS, ignore_errors: true, module_defaults: {group/gpufleet.cluster.cluster: {kubeconfig: KUBECONFIG}}}
    - copy: {content: "{{ NAMES | map('extract', hostvars.localhost) | to_json }}", dest: RESULTS}
      connection: local
      vars: {ansible_python_interpreter: "{{ ansible_playbook_python }}"}
"""


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))


def play(cluster, folder, tasks, *arguments):
    """Each task's result, and the output."""
    tasks = [{**task, "register": f"result_{index}"} for index, task in enumerate(tasks)]
    text = PLAY.replace("TASKS", json.dumps(tasks)).replace("NAMES", str([task["register"] for task in tasks]))
    write(
        folder,
        {
            "play.yml": (
                text.replace("RESULTS", str(folder / "results.json")).replace("KUBECONFIG", str(cluster.kubeconfig))
            )
        },
    )
    output = lab.finish(
        lab.start("ansible-playbook", "-i", folder / "inventory", folder / "play.yml", *arguments), True
    ).text
    return json.loads((folder / "results.json").read_text()), output


def call(module, variables=None, **arguments):
    return {f"gpufleet.cluster.{module}": arguments, "vars": variables or {}}


def test_an_empty_or_misnamed_limit_writes_nothing_however_it_arrives(cluster, tmp_path):
    cluster.provision(training=["n1", "n2"])
    write(tmp_path, {"inventory/hosts": "localhost\n", "inventory/group_vars/all.yml": EAST})
    cases = [
        (call("maintenance_info", {"gpufleet_only_nodes": []}), "gpufleet_only_nodes is set but empty"),
        (call("maintenance_info", {"gpufleet_only_pools": ""}), "gpufleet_only_pools is set but empty"),
        (call("fleet_info", {"gpufleet_only_nodes": None}), "gpufleet_only_nodes is set but empty"),
        (call("maintenance_info", nodes=None), "nodes is set but empty"),
        (call("node_pool", name="training", state="absent", only_nodes=[]), "only_nodes is set but empty"),
        (call("node_pool", name="training", state="absent", only_nodes=None), "only_nodes is set but empty"),
        (call("teardown", settings={"only_pools": " "}), "gpufleet_only_pools is set but empty"),
        (call("teardown", {"gpufleet_teardown_only_pools": "inference"}), "Did you mean gpufleet_only_pools?"),
        (call("teardown", {"gpu_fleet_only_pools": "inference"}), "Did you mean gpufleet_only_pools?"),
        (call("teardown", {"gpufleet_Teardown_Pools": "inference"}), "Did you mean gpufleet_only_pools?"),
    ]
    with cluster.settling():
        results, __ = play(cluster, tmp_path, [task for task, __ in cases])
    assert [
        task for (task, expected), result in zip(cases, results, strict=True) if expected not in result.get("msg", "")
    ] == []
    assert [cluster.node(name)["metadata"]["labels"]["gpufleet/pool"] for name in ("n1", "n2")] == ["training"] * 2


def test_what_does_no_harm_is_a_warning_once_a_run(cluster, tmp_path):
    cluster.provision(training=["n1", "n2"])
    own = {"gpufleet_ticket": "{{ not_defined }}", "gpufleet_only_nodes": "{{ wanted | default(omit) }}"}
    write(tmp_path, {"inventory/hosts": "localhost\n", "inventory/group_vars/all.yml": EAST | own})
    judged = {"only_pools": "", "verify_from_evidence": str(tmp_path / "absent.json")}
    results, output = play(
        cluster,
        tmp_path,
        [call("maintenance_info"), call("maintenance_info", {"wanted": "n2"}), call("verify", settings=judged)],
    )
    assert [result.get("order") for result in results] == [["n1", "n2"], ["n2"], None]
    assert "absent.json" in results[2]["msg"]
    assert output.count("Unknown variables are ignored: gpufleet_ticket.") == 1
    assert "gpufleet_only_pools is empty, and is ignored" in output


@pytest.mark.parametrize(
    ("hosts", "variables", "expected"),
    [
        (
            "[east]\na\n[west]\nb\n",
            {"group_vars/east": EAST, "group_vars/west": EAST},
            "gpufleet_name, gpufleet_pools of the group east",
        ),
        (
            "[east]\n[east:vars]\ngpufleet_context=east\n",
            {"group_vars/all": EAST},
            "gpufleet_context of the group east",
        ),
        ("a gpufleet_only_nodes=n1\n", {"group_vars/all": EAST}, "gpufleet_only_nodes of the host a"),
        ("localhost\n", {"group_vars/prod.yml": EAST}, "gpufleet_name, gpufleet_pools of group_vars/prod"),
        (
            "[a]\nlocalhost\n[b]\nlocalhost\n",
            {"group_vars/a": {"gpufleet_name": "a"}, "group_vars/b": EAST},
            "differ in gpufleet_name",
        ),
    ],
    ids=["groups", "context", "host", "unlisted", "rivals"],
)
def test_a_description_that_the_run_cannot_see_is_refused(cluster, tmp_path, hosts, variables, expected):
    write(tmp_path / "inventory", {"hosts": hosts, **variables})
    arguments = ("-i", tmp_path / "inventory", "-m", "gpufleet.cluster.maintenance_info", "-a", "nodes=n1", "localhost")
    assert (
        expected
        in lab.finish(lab.start("ansible", *arguments, env={"KUBECONFIG": str(cluster.kubeconfig)}), False).text
    )


@pytest.mark.parametrize("is_chosen", [False, True])
def test_an_inventory_that_hides_nothing_is_accepted(cluster, tmp_path, is_chosen):
    """With our plugin's host variables, a later source that reaches its node by SSH, a node's own settings, and a vault
    that is not this run's.
    """
    cluster.provision(training=["n1"])
    inventory = {
        "hosts": "[prod]\nlocalhost\n[locked]\n[west]\n",
        "nodes.yml": {"plugin": "gpufleet.cluster.nodes", "kubeconfig": str(cluster.kubeconfig)},
        "ssh.yml": {"all": {"hosts": {"n1": {"ansible_connection": "ssh"}}}},
        "group_vars/all": {"gpufleet_name": "default"},
        "group_vars/prod": EAST,
        "group_vars/west": {"gpufleet_name": "west", "gpufleet_pools": [], "gpufleet_tenants": []} if is_chosen else {},
        "group_vars/gpufleet_pool_training": {"gpufleet_upgrade_evict": True},
        "group_vars/locked": "$ANSIBLE_VAULT;1.1;AES256\n3030\n",
    }
    write(tmp_path / "inventory", inventory)
    arguments = (
        "-i",
        tmp_path / "inventory",
        "-m",
        "gpufleet.cluster.maintenance_info",
        "localhost",
        "-e",
        json.dumps(EAST if is_chosen else {}),
    )
    assert (
        "n1: idle"
        in lab.finish(lab.start("ansible", *arguments, env={"KUBECONFIG": str(cluster.kubeconfig)}), True).text
    )
