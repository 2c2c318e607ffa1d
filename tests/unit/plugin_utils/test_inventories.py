"""Inventories as Windows saves them, through Ansible's own commands."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.plugin_utils import _ini_files, _paths


def save(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")


def ansible(folder, command, *arguments):
    environment = {
        **os.environ,
        "ANSIBLE_COLLECTIONS_PATH": f"{sys.prefix}/collections",
        "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
    }
    done = subprocess.run(
        [Path(sys.executable).with_name(command), *arguments],
        cwd=folder,
        env=environment,
        input="",
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stdout, " ".join((done.stdout + done.stderr).split())


@pytest.fixture
def kubeconfig(tmp_path):
    """Each context sees one node, which is named like it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            node = {
                "metadata": {"name": self.path.split("/")[1], "labels": {"gpufleet/pool": "training"}},
                "status": {},
            }
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"items": [node], "metadata": {}}).encode())

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    names = ("prod", "test")
    config = {
        "current-context": "test",
        "clusters": [
            {"name": name, "cluster": {"server": f"http://127.0.0.1:{server.server_port}/{name}"}} for name in names
        ],
        "contexts": [{"name": name, "context": {"cluster": name, "user": "me"}} for name in names],
        "users": [{"name": "me", "user": {"token": "t"}}],
    }
    save(tmp_path / "kubeconfig", json.dumps(config, indent=1))
    yield tmp_path / "kubeconfig"
    server.shutdown()
    server.server_close()


def test_the_plugins_file_is_read_in_another_case_and_with_stray_spaces(tmp_path, kubeconfig):
    save(
        tmp_path / "Nodes.yml",
        f"plugin: gpufleet.cluster.nodes \nKubeconfig: ' {{{{ \"{kubeconfig}\" }}}}'\nContext: 'prod '\nGroups: {{mine:"
        " true}\n",
    )
    status, stdout, said = ansible(tmp_path, "ansible-inventory", "-i", "Nodes.yml", "--list")
    assert status == 0, said
    found = json.loads(stdout)
    assert found["gpufleet_pool_training"] == found["mine"] == {"hosts": ["prod"]}


def test_a_misspelt_key_does_not_lead_to_another_cluster(tmp_path, kubeconfig):
    save(tmp_path / "nodes.yml", f"plugin: gpufleet.cluster.nodes\nkubeconfig: {kubeconfig}\ncontxt: prod\n")
    status, _, said = ansible(tmp_path, "ansible-inventory", "-i", "nodes.yml", "--list")
    assert status != 0
    assert "contxt is not a known key. Did you mean context?" in said


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("other=1", "inventory/counters.csv, line 2, type: 'guage'"),
        ("GPUFLEET_ONLY_NODES=a", "case-sensitive. Write gpufleet_only_nodes"),
    ],
)
def test_a_mistake_stops_a_run_before_it_needs_a_cluster(tmp_path, extra, message):
    save(tmp_path / "inventory/hosts.yml", "all: {hosts: {localhost: }}\n")
    save(
        tmp_path / "inventory/group_vars/all.yml",
        "gpufleet_name: prod\ngpufleet_monitoring:\n  Counters_File: 'counters.csv '\n",
    )
    save(tmp_path / "inventory/counters.csv", "\nDCGM_FI_DEV_GPU_TEMP, guage, Heat\n")
    status, _, said = ansible(
        tmp_path, "ansible", "-i", "inventory/hosts.yml", "localhost", "-m", "gpufleet.cluster.fleet_info", "-e", extra
    )
    assert status != 0
    assert message in said


def test_a_run_does_not_go_on_without_the_variables_of_an_ini_file_that_ansible_skipped(tmp_path):
    save(tmp_path / "inventory/hosts.yml", "all: {hosts: {localhost: }}\n")
    save(tmp_path / "inventory/prod", "[all:vars]\ngpufleet_context=prod\n")
    status, _, said = ansible(tmp_path, "ansible", "-i", "inventory", "localhost", "-m", "gpufleet.cluster.fleet_info")
    assert status != 0
    assert "inventory/prod starts with a byte order mark" in said


@pytest.mark.parametrize(
    "harmless",
    [
        "",
        "localhost\n",
        "[local]\nlocalhost ansible_connection=local\n",
        "# GPUs\nh100-1\n",
        "all:\n  hosts: {h100-1: }\n",
    ],
)
@pytest.mark.parametrize(
    "misread", ["h100-1 ansible_host=10.0.0.1\n", "[gpus]\nh100-1\n", "localhost gpufleet_context=prod\n"]
)
def test_a_byte_order_mark_is_refused_only_where_ansible_loses_something(tmp_path, harmless, misread):
    save(tmp_path / "a", harmless)
    save(tmp_path / "a.csv", "DCGM_FI_DEV_GPU_TEMP, gauge, Heat\n")
    (tmp_path / "b").write_text(misread)
    save(tmp_path / "c.ini", misread)
    with pytest.raises(FleetError, match=r"/c\.ini starts with a byte order mark"):
        _ini_files.check(["h100-1," * 100, str(tmp_path)])


def test_files_are_found_beside_the_inventory_under_any_spelling_of_their_key(tmp_path):
    save(tmp_path / "mig.yml", "version: v1\nmig-configs: {mine: [{devices: all, mig-enabled: false}]}\n")
    save(tmp_path / "board.json", "{}")
    (tmp_path / "chart").mkdir()
    settings = {
        "name": "prod",
        "pools": [{"name": "a", "selector": {"a": "b"}, "MIG": {"Config_File ": " mig.yml"}}],
        "monitoring": {"Dashboards": "board.json\r"},
        "operator": {"NVIDIA": {"Chart": " ./chart"}, "amd": {"chart": "chart", "version": "1.0.0"}},
    }
    fleet = description.parse(
        _paths.resolved(settings, {"ansible_inventory_sources": [str(tmp_path)], "playbook_dir": "/nonexistent"})
    )
    assert (fleet.pools[0].mig_strategy, fleet.monitoring.dashboards) == ("none", [f"{tmp_path}/board.json"])
    assert {vendor: chart.chart for vendor, chart in fleet.operator.items()} == {
        "nvidia": f"{tmp_path}/chart",
        "amd": "chart",
    }
