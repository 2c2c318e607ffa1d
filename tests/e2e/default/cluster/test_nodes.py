import json
import os

import pytest

from lab.host import layout
from tests.support import lab


@pytest.mark.parametrize("over", ["node", "ssh"])
def test_gpu_info_needs_no_pynvml_on_the_node(ansible, over):
    assert "No module named" in lab.ctl("shell", "a100-1", "python3", "-c", "import pynvml", ok=False)
    ssh = {
        "ansible_connection": "ssh",
        "ansible_ssh_common_args": f"-F {layout.RUN}/ssh_config",
        "ansible_ssh_args": "-o ControlMaster=no",
    }
    gpus = ansible.module("gpu_info", {}, hosts="a100-1", keywords={"vars": ssh} if over == "ssh" else {})["gpus"]
    assert [gpu["name"] for gpu in gpus] == ["NVIDIA A100 80GB PCIe"] * 2
    assert [device["profile"] for gpu in gpus for device in gpu["mig_devices"]] == ["1g.10gb"] * 14
    assert len({device["uuid"] for gpu in gpus for device in (gpu, *gpu["mig_devices"])}) == 16


def test_the_inventory_groups_nodes_by_pool():
    groups = json.loads(lab.run("ansible-inventory", "-i", lab.INVENTORY, "--list").raw)
    assert groups["gpufleet_nodes"]["hosts"] == lab.GPU_NODES
    assert groups["gpufleet_pool_training"]["hosts"] == ["h100-1", "h100-2"]


@pytest.mark.parametrize("pipelining", [True, False])
def test_the_connection_moves_files_and_becomes_another_user(ansible, pipelining):
    content = os.urandom(3_000_000)
    (ansible.folder / "sent").write_bytes(content)
    remote = f"/root/it's here {pipelining}"
    tasks = [
        {"copy": {"src": "sent", "dest": remote}},
        {"fetch": {"src": remote, "dest": "fetched", "flat": True}},
        {
            "command": "id -un",
            "become": True,
            "become_user": "ops",
            "register": "user",
            "failed_when": "user.stdout != 'ops'",
        },
        {"raw": "hostname; exit 7", "register": "raw", "failed_when": "raw.rc != 7 or raw.stdout_lines != ['h100-2']"},
    ]
    ansible.tasks(tasks, "-e", f"ansible_pipelining={pipelining}", hosts="h100-2")
    assert (ansible.folder / "fetched").read_bytes() == content


@pytest.mark.slow
def test_the_mig_module_predicts_changes_and_names_who_keeps_a_mode_pending(ansible):
    one_gpu = {"layout": [{"devices": [7], "layout": {"3g.40gb": 2}}]}
    predicted = ansible.module("mig", one_gpu, "--check", "--diff", hosts="h100-2")
    assert (predicted["diff"]["before"]["GPU 7"], predicted["diff"]["after"]["GPU 7"]) == ("disabled", {"3g.40gb": 2})
    pending = ansible.module("mig", one_gpu, hosts="h100-2")
    assert (pending["failed"], pending["reboot_required"]) == (True, True)
    assert sorted(holder["name"] for holder in pending["holders"]) == [
        "dcgm-exporter",
        "nvidia-device-p",
        "nvidia-persiste",
    ]
    assert ansible.module("mig", {"layout": "disabled"}, hosts="h100-2")["changed"]
    assert not ansible.module("mig", {"layout": {"1g.10gb": 7}}, hosts="a100-1")["changed"]
    assert "needs a config_file" in ansible.module("mig", {"layout": "all-balanced"}, hosts="h100-2")["msg"]


@pytest.mark.parametrize("source", ["tarball", "git"])
@pytest.mark.slow
def test_site_runs_from_an_installed_collection(ansible, tmp_path, source):
    env = {"ANSIBLE_COLLECTIONS_PATH": str(tmp_path / "collections"), "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH": "false"}
    if source == "tarball":
        lab.run("ansible-galaxy", "collection", "build", "--output-path", tmp_path)
        origin = next(tmp_path.glob("*.tar.gz"))
    else:
        origin = f"git+file://{lab.CHECKOUT}"
    lab.run("ansible-galaxy", "collection", "install", "--offline", origin, env=env, cwd=tmp_path)
    variables = json.dumps({"gpufleet_monitoring": {"interval": 2}, "gpufleet_verify_probe": "none"})
    output = lab.run(
        "ansible-playbook", "-i", lab.INVENTORY, "gpufleet.cluster.site", "-e", variables, "-vv", env=env, cwd=tmp_path
    )
    assert f"{tmp_path}/collections/ansible_collections/gpufleet/cluster/roles/exporter" in output.text
    assert json.loads((tmp_path / "reports/verify.json").read_text())["status"] == "pass"


def test_a_delegated_task_runs_on_the_delegate(ansible):
    by_address = {"vars": {"ansible_host": lab.layout.find_node("h100-2").address}}
    tasks = [
        {"command": "hostname", "delegate_to": "a100-1", "register": "delegated"},
        {"command": "hostname", "register": "addressed", **by_address},
        {"assert": {"that": "[delegated.stdout, addressed.stdout] == ['a100-1', 'h100-2']"}},
    ]
    ansible.tasks(tasks, hosts="h100-1")


def test_the_connection_follows_a_new_agent_and_a_kubeconfig_that_is_written_anew(ansible):
    kubeconfig = ansible.folder / "kubeconfig"
    kubeconfig.write_text(layout.KUBECONFIG.read_text())
    pods = [str(layout.PROGRAMS / "kubectl"), f"--kubeconfig={kubeconfig}", "--namespace=gpufleet-system"]
    agent = ["pods", "--selector=app.kubernetes.io/name=node-agent", "--field-selector=spec.nodeName=h100-2"]
    tasks = [
        {"raw": "true"},
        {"command": {"argv": [*pods, "delete", *agent]}, "delegate_to": "localhost"},
        {
            "command": {"argv": [*pods, "rollout", "status", "daemonset/node-agent-training"]},
            "delegate_to": "localhost",
        },
        {"raw": "true"},
        {"copy": {"content": "not a kubeconfig", "dest": str(kubeconfig)}, "delegate_to": "localhost"},
        {"raw": "true", "ignore_unreachable": True, "register": "moved"},
        {"assert": {"that": "'kubeconfig' in moved.msg"}},
    ]
    ansible.tasks(tasks, hosts="h100-2", kubeconfig=str(kubeconfig))
