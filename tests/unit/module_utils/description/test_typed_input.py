"""The same input, as people type it and as their editors save it."""

import codecs
import os
import threading
from dataclasses import replace

import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.module_utils._base import values
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring import own_dashboards
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.azure import sign_in
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import credentials
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.prometheus import Prometheus
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import aks, description, mig_layout
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.metrics.counters import as_csv
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify import saved

CLEAN = """
name: prod
pools:
  - name: training
    selector: {Rack: R12}
    taints: ["Team=ML:NoSchedule", {key: a, effect: NoExecute}]
    mig: {layout: [{devices: all, layout: disabled}, {devices: [0], layout: {1g.10gb+me: 1}}], strategy: mixed}
    cache: {path: /mnt/Cache, namespaces: [vision]}
  - {name: batch, aks: {vm_size: Standard_NC24ads_A100_v4, max_surge: 33%}}
aks: {resource_group: ml, cluster: prod,
  upgrade_channel: {window: {start_time: "22:00", not_allowed: [{start: "2027-01-01", end: "2027-01-02"}]}}}
tenants: [{name: vision, pools: training,
  quota: {nvidia.com/gpu: 2, requests.memory: 64Gi, requests.cpu: 500m, hugepages-2Mi: 500M}}]
monitoring: {storage_size: 20Gi, retention: 1w2d, extra_counters: [DCGM_FI_DEV_ENC_UTIL], scrape_namespaces: vision}
waivers: [{check: gpu.xid, reason: RMA, until: "2027-01-31", node: h100-1, device: GPU-5e0a}]
only_nodes: h100-1,h100-2
upgrade_max_unavailable: 10%
usage_end: "2027-01-01T12:00:00Z"
agent: disabled
"""
TYPED = """
name: "prod\\r"
pools:
  - Name: " training"
    "selector ": {" Rack": "R12 "}
    Taints: [" Team = ML : noschedule\\r\\n", {Key: "a ", Effect: NOEXECUTE}]
    MIG: {Layout: [{Devices: "All ", layout: Disabled}, {devices: [" 0"], layout: {"1G.10GB+ME ": 1}}], strategy: Mixed}
    cache: {path: "/mnt/Cache ", namespaces: [Vision]}
  - {name: batch, AKS: {VM_Size: "Standard_NC24ads_A100_v4 ", max_surge: 33 %}}
aks: {Resource_Group: ml, cluster: prod,
  upgrade_channel: {window: {start_time: "22:00 ", not_allowed: [{start: " 2027-01-01", end: "2027-01-02 "}]}}}
tenants: [{name: vision, pools: Training,
  quota: {NVIDIA.com/GPU: 2, Requests.Memory: 64 GiB, requests.CPU: 500m, hugepages-2Mi: 500mb}}]
monitoring: {storage_size: 20gi, retention: 1W 2D, extra_counters: [" dcgm_fi_dev_enc_util"],
  scrape_namespaces: VISION, stack: " "}
waivers: [{check: GPU.XID, reason: RMA, until: "2027-01-31 ", node: H100-1, device: gpu-5E0A}]
only_nodes: "H100-1\\r\\nh100-2\\r\\nh100-1"
upgrade_max_unavailable: "10 % "
usage_end: "2027-01-01t12:00:00z"
agent: "False"
verify_probe: "\\r\\n"
"""
PARTED = (
    'version: v1\nmig-configs:\n  mine:\n  - devices: all\n    device-filter: "0x233010DE"\n    mig-enabled: true\n   '
    " mig-devices: {1g.10gb: 7}\n"
)
COUNTERS = (
    '# FIELD, type, "help\n\nDCGM_FI_DEV_GPU_TEMP , gauge, Heat (°C).\nDCGM_FI_DEV_XID_ERRORS,   counter, Last XID\n'
)
SAVED = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


def counters(path, **more):
    return description.parse({"monitoring": {"counters_file": str(path), **more}}).monitoring.counters


def test_a_description_is_the_same_in_another_case_and_with_stray_spaces():
    fleet = description.parse(yaml.safe_load(TYPED))
    assert fleet == description.parse(yaml.safe_load(CLEAN))
    training = fleet.pools[0]
    assert (training.selector, training.cache["path"]) == ({"Rack": "R12"}, "/mnt/Cache")
    assert training.taints[0] == {"key": "Team", "value": "ML", "effect": "NoSchedule"}
    assert fleet.tenants[0].quota == {"requests.memory": "64Gi", "requests.cpu": "500m", "hugepages-2Mi": "500M"}
    assert (fleet.monitoring.retention, fleet.only_nodes, fleet.verification.waivers[0].devices) == (
        9 * 86400,
        ["h100-1", "h100-2"],
        ["GPU-5e0a"],
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monitoring": {"retention": "3M"}}, "may be minutes or months"),
        ({"monitoring": {"retention": "1 0"}}, "is not a time"),
        ({"monitoring": {"memory_limit": "500m"}}, "Write it like 50Gi"),
        ({"monitoring": {"stack": "auto", "Stack": "bundled"}}, "gpufleet_monitoring.stack is given twice"),
        ({"monitoring": {"node_selector": {"a": "1", "a ": "2"}}}, "has a key twice"),
        ({"monitoring": {"remote_write": " https://me:secret@host"}}, "would store a secret"),
        ({"monitoring": {"counters": ["DCGM_FI_DEV_GPU_TEMP"], "counters_file": "x"}}, "both replace the list"),
        ({"tenants": [{"name": "Vision"}]}, "Write it in lower case"),
        (
            {"waivers": [{"check": "gpu.xid", "reason": "RMA", "until": "2027-01-31", "node": " "}]},
            "would waive it everywhere",
        ),
        ({"ONLY_NODES": "a"}, "Did you mean gpufleet_only_nodes?"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(settings, message):
    with pytest.raises(FleetError) as refusal:
        description.parse(settings)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("typed", "amount"),
    [("1K", "1k"), ("1ki", "1Ki"), ("2 g", "2G"), ("1.5TiB", "1.5Ti"), (16, "16"), ("5m", "5m"), ("5M", "5M")],
)
def test_an_amount_gets_kubernetes_spelling(typed, amount):
    assert values.quantity(r".*", "")(typed, "amount") == amount


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("text", [PARTED, PARTED.upper()], ids=["lower", "upper"])
def test_a_mig_parted_file_is_the_same_however_it_is_saved(tmp_path, save, text):
    (tmp_path / "mig.yml").write_bytes(save(text))
    assert mig_layout.rules("Mine ", str(tmp_path / "mig.yml"), "layout") == [
        {"devices": "all", "filters": ["0x233010DE"], "layout": {"1g.10gb": 7}}
    ]


def test_layouts_that_differ_only_by_case_need_the_exact_name(tmp_path):
    (tmp_path / "mig.yml").write_text(PARTED + "  MINE: [{devices: all, mig-enabled: false}]\n")
    assert mig_layout.rules("MINE", str(tmp_path / "mig.yml"), "layout")[0]["layout"] is None
    with pytest.raises(FleetError, match="may be mine or MINE"):
        mig_layout.rules("Mine", str(tmp_path / "mig.yml"), "layout")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PARTED + "  mine: [{devices: all, mig-enabled: false}]\n", "line 8: mine is given twice"),
        (PARTED.replace("1g.10gb: 7", "1g.10gb: 2, 1g.10gb: 3"), "line 7: 1g.10gb is given twice"),
        (PARTED.replace("1g.10gb: 7", "1g.10gb: 2, 1G.10GB: 3"), "1g.10gb is given twice, as '1g.10gb' and '1G.10GB'"),
    ],
    ids=["layout", "profile", "profile in another case"],
)
def test_a_key_that_is_twice_in_a_mig_parted_file_is_refused(tmp_path, text, message):
    (tmp_path / "mig.yml").write_text(text)
    with pytest.raises(FleetError, match=message):
        mig_layout.rules("mine", str(tmp_path / "mig.yml"), "layout")


def test_an_entry_may_override_the_one_that_it_merges(tmp_path):
    (tmp_path / "mig.yml").write_text(
        "version: v1\nmig-configs:\n  mine: [&first {devices: [0], mig-enabled: false}, {<<: *first, devices: [1]}]\n"
    )
    assert [rule["devices"] for rule in mig_layout.rules("mine", str(tmp_path / "mig.yml"), "layout")] == [[0], [1]]


def test_a_device_filter_that_could_match_nothing_is_refused(tmp_path):
    (tmp_path / "mig.yml").write_text(PARTED.replace("0x", ""))
    with pytest.raises(FleetError, match='Write it like "0x233010DE"'):
        mig_layout.rules("mine", str(tmp_path / "mig.yml"), "layout")


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize(
    "text",
    [
        COUNTERS,
        COUNTERS.replace("DCGM_FI_DEV_GPU_TEMP", "  dcgm_fi_dev_gpu_temp")
        .replace("counter", "COUNTER")
        .replace("#", " #"),
        "sep=;\n" + COUNTERS.replace(",", ";"),
        COUNTERS.replace(",", "\t"),
        COUNTERS.replace(",", "\t,\t"),
        (
            'Field,Metric type,Help\n"# a, b",,\n,,\n"DCGM_FI_DEV_GPU_TEMP","gauge","Heat'
            ' (°C).",\nDCGM_FI_DEV_XID_ERRORS,counter,Last\xa0XID,\n'
        ),
    ],
    ids=["upstream", "case", "semicolons", "tabs", "tabs and commas", "spreadsheet"],
)
def test_a_counters_file_is_the_same_however_it_is_saved(tmp_path, save, text):
    (tmp_path / "counters.csv").write_bytes(save(text))
    assert (
        as_csv(counters(tmp_path / "counters.csv"))
        == "DCGM_FI_DEV_GPU_TEMP, gauge, Heat (°C).\nDCGM_FI_DEV_XID_ERRORS, counter, Last XID\n"
    )


def test_a_help_text_keeps_its_commas_and_extra_counters_add_to_a_file(tmp_path):
    (tmp_path / "counters.csv").write_text("DCGM_FI_DEV_GPU_TEMP, gauge, Hot, or not; in C\n")
    found = counters(tmp_path / "counters.csv", extra_counters=["DCGM_FI_DEV_ENC_UTIL"])
    assert [(counter.name, counter.help) for counter in found] == [
        ("DCGM_FI_DEV_GPU_TEMP", "Hot, or not; in C"),
        ("DCGM_FI_DEV_ENC_UTIL",) * 2,
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"# nothing\n", "names no field"),
        (COUNTERS.encode("cp1252"), "is not UTF-8"),
        (b"\nDCGM_FI_DEV_GPU_TEMP, guage, x\n", "line 2, type: 'guage' is not a valid choice. Did you mean gauge?"),
        (b"Heat, gauge, DCGM_FI_DEV_GPU_TEMP\n", "in that order"),
        (b"dcgm_gpu_temp, gauge, x\n", "dcgm-exporter 1.x. Write DCGM_FI_DEV_GPU_TEMP"),
        (b"DCGM_FI_DEV_GPU_TEMP, gauge, x\nDCGM_FI_DEV_GPU_TEMP, label, x\n", "is a label here, and a gauge above"),
        (b"DCGM_FI_DEV_XID_ERRORS, gauge, x\n", "counters_file has no field that every GPU reports"),
        pytest.param(b"x" * 200_000, "line 1 is not CSV", id="one long line"),
    ],
)
def test_a_wrong_counters_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "counters.csv").write_bytes(content)
    with pytest.raises(FleetError) as refusal:
        counters(tmp_path / "counters.csv")
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    "name", ["default-counters-4.8.2.csv", "dcp-metrics-included-4.8.2.csv", "default-counters-4.9.0-active-rows.csv"]
)
def test_upstreams_counters_files_are_read(captures, name):
    path = captures / "dcgm-counters" / name
    rows = [
        tuple(cell.strip() for cell in line.split(","))
        for line in path.read_text().splitlines()
        if line.startswith("DCGM")
    ]
    assert [(counter.name, counter.kind) for counter in counters(path)] == list(dict.fromkeys(row[:2] for row in rows))


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_dashboard_is_the_same_however_it_is_saved(tmp_path, save):
    (tmp_path / "mine.JSON").write_bytes(save('{\n"title": "Größe",\n"uid": "Mine "\n}\n'))
    assert list(own_dashboards.read([str(tmp_path)], set()).values()) == [{"title": "Größe", "uid": "Mine", "id": None}]


def ask_prometheus(path):
    source = replace(description.parse({}).source, ca_cert=path)
    return Prometheus(None, "", "", source)._tls


def choose_sign_in(path):
    return sign_in.resolve(
        aks.parse_cluster(
            {"resource_group": "ml", "cluster": "prod", "auth": "cli", "subscription_id": "0", "ca_bundle": path}, "aks"
        ),
        {},
    )


@pytest.mark.parametrize(
    ("read", "mib"),
    [
        (lambda path: mig_layout.rules("mine", path, "layout"), 1),
        (counters, 1),
        (lambda path: own_dashboards.read([path], set()), 8),
        (saved.load, 512),
        (lambda path: credentials.load({"kubeconfig": f" {path}\r"}), 16),
        (lambda path: credentials.load({"host": "unused.invalid", "api_key": "t", "ca_cert": path}), 16),
        (ask_prometheus, 16),
        (choose_sign_in, 16),
    ],
)
def test_a_file_past_its_limit_is_refused(tmp_path, read, mib):
    path = tmp_path / "large"
    path.touch()
    os.truncate(path, mib * 2**20 + 1)
    with pytest.raises(FleetError, match=f"large is larger than {mib} MiB"):
        read(str(path))


def test_a_file_at_its_limit_is_read_and_a_pipe_past_it_is_not(tmp_path):
    content = COUNTERS.encode()
    content += (b"#" * 1023 + b"\n") * 1023 + b"#" * (1024 - len(content))
    (tmp_path / "full").write_bytes(content)
    assert (len(content), len(counters(tmp_path / "full"))) == (2**20, 2)
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=(content + b"#",), daemon=True).start()
    with pytest.raises(FleetError, match="larger than 1 MiB"):
        counters(tmp_path / "pipe")
