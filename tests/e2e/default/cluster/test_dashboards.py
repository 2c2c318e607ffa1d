"""Every query of every dashboard, against the lab's Prometheus, with three pods whose load is known."""

import contextlib
import json
import re
import time
import urllib.parse
import urllib.request

import pytest

from lab.host import layout
from lab.host.system import wait_until
from tests.support import lab
from tests.support.dashboards import DASHBOARDS, choices, filled, is_a_menu, opened, variables

# The trainer loads two H100s, the server loads one slice of an A100, and the sleeper holds an H100 and does nothing.
LOAD, SLICE, GIB = 0.97, 1 / 7, 2**30
HELD, BUSY = 3 + SLICE, (2 + SLICE) * LOAD
H100_IDLE, H100_BUSY, A100_IDLE, A100_BUSY = 70, 613.2, 30, 262.8
TRAINER_WATTS, SERVER_WATTS = 2 * H100_BUSY, A100_BUSY * SLICE
TRAINING_WATTS, INFERENCE_WATTS = TRAINER_WATTS + 14 * H100_IDLE, A100_BUSY + A100_IDLE
FREE_WATTS = {"training": 13 * H100_IDLE, "inference": INFERENCE_WATTS - SERVER_WATTS}
TRAINER, SERVER, SLEEPER = "jobs/trainer on h100-1", "jobs/server on a100-1", "jobs/sleeper on h100-2"

# The uptime in hundredths of a second is a counter that rises by 100 a second.
SERVE_METRICS = """
httpd -p 8000 -h /www
while read up _ < /proc/uptime; do
  n=${up%.*}${up#*.}
  printf 'step_seconds 0.25\\ntokens_total %s\\nlatency_seconds_sum %s\\nlatency_seconds_count %s0\\n' \\
    $n $n $n > /www/next
  mv /www/next /www/metrics
  sleep 0.1
done
"""
EMPTY_WHEN_HEALTHY = {"Firing alerts", "Throttling"}


def by_pod(trainer, server, sleeper):
    return {TRAINER: trainer, SERVER: server, SLEEPER: sleeper}


def on_nodes(busy, idle, busy_a100, idle_a100, suffix="", idle_on_a100=1):
    """The lines of a graph by card or by device.

    Which GPU a pod gets is not known, so a legend is cut down to its node and its suffix.
    """
    lines = {
        "h100-1": [busy] * 2 + [idle] * 6,
        "h100-2": [idle] * 8,
        "a100-1": [busy_a100] + [idle_a100] * idle_on_a100,
    }
    return {f"{node} {suffix}".strip(): values for node, values in lines.items() if None not in values}


def by_device(busy):
    return on_nodes(busy, 0, busy, 0, idle_on_a100=13)


def traffic():
    """The stand-in reports none under MIG."""
    return on_nodes(2e9 * LOAD, 0, None, None, "sent") | on_nodes(2e9 * LOAD, 0, None, None, "received")


def holders(free):
    return {
        "GPUs held": [1, 1, 1, SLICE] + [0] * free,
        "Utilisation": [LOAD] * 3 + [0] * (1 + free),
        "Memory": [GIB] * 3 + [0] * (1 + free),
    }


# By panel, then by legend or column.
EXPECTED = {
    "fleet.json": {
        "GPUs": 18,
        "Allocated": HELD,
        "Unallocated": 18 - HELD,
        "Not reporting": 0,
        "Utilisation": BUSY / 18,
        "Power": TRAINING_WATTS + INFERENCE_WATTS,
        "GPUs by state": {
            "Busy": BUSY,
            "Allocated, idle": HELD - BUSY,
            "Unallocated": 18 - HELD,
            "Not reporting": 0,
        },
        "Allocated GPUs by namespace": {"jobs": HELD},
        "Utilisation by pool": {"training": 2 * LOAD / 16, "inference": SLICE * LOAD / 2},
        "Unallocated GPUs by pool": {"training": 13, "inference": 2 - SLICE},
        "Power by pool": {"training": TRAINING_WATTS, "inference": INFERENCE_WATTS},
        "Pools": {
            "GPUs": [16, 2],
            "Allocated": [3, SLICE],
            "Unallocated": [13, 2 - SLICE],
            "Not reporting": [0, 0],
            "Utilisation": [2 * LOAD / 16, SLICE * LOAD / 2],
            "Power": [TRAINING_WATTS, INFERENCE_WATTS],
        },
        "Nodes": {
            "GPUs": [8, 8, 2],
            "Allocated": [2, 1, SLICE],
            "Unallocated": [6, 7, 2 - SLICE],
            "Not reporting": [0, 0, 0],
            "Utilisation": [2 * LOAD / 8, 0, SLICE * LOAD / 2],
            "Power": [TRAINER_WATTS + 6 * H100_IDLE, 8 * H100_IDLE, INFERENCE_WATTS],
            "Hottest GPU": [69, 31, 69],
        },
        "Who holds each GPU": holders(free=26),
    },
    "node.json": {
        "Who holds each GPU": holders(free=26),
        "Utilisation by card": on_nodes(LOAD, 0, LOAD * SLICE, 0),
        "Utilisation by device": by_device(LOAD),
        "Memory used": on_nodes(1024 / 81559, 0, 1024 / 9728, 0, idle_on_a100=13),
        "SM activity": by_device(LOAD * 0.95),
        "SM occupancy": by_device(LOAD * 0.3),
        "Tensor core activity": by_device(LOAD * 0.8),
        "Memory bandwidth": by_device(LOAD * 0.4),
        "PCIe": traffic(),
        "NVLink": traffic(),
        "Power": on_nodes(H100_BUSY, H100_IDLE, A100_BUSY, A100_IDLE),
        "Temperature": on_nodes(69, 31, 69, 31, "core") | on_nodes(73, 35, 73, 35, "memory"),
        "SM clock": on_nodes(1980e6, 345e6, 1410e6, 210e6),
        "ECC errors per minute": on_nodes(0, 0, 0, 0, "corrected") | on_nodes(0, 0, 0, 0, "uncorrected"),
        "Health": {
            "Reporting": [1] * 18,
            "Last XID": [0] * 18,
            "Corrected ECC": [0] * 18,
            "Uncorrected ECC": [0] * 18,
            "Remap pending": [0] * 16,
            "Remap failed": [0] * 16,
        },
        "MIG slices": {
            "Size in GPUs": [SLICE] * 14,
            "Utilisation": [LOAD] + [0] * 13,
            "Memory used": [GIB] + [0] * 13,
            "Memory": [9.5 * GIB] * 14,
        },
    },
    "gpus-by-pod.json": {
        "Allocated GPUs": HELD,
        "Busy GPUs": BUSY,
        "Utilisation": BUSY / HELD,
        "Power": TRAINER_WATTS + SERVER_WATTS + H100_IDLE,
        "Namespaces": {
            "Allocated GPUs": HELD,
            "Busy GPUs": BUSY,
            "Utilisation": BUSY / HELD,
            "Power": TRAINER_WATTS + SERVER_WATTS + H100_IDLE,
        },
        "Workloads": {
            "Allocated GPUs": [2, 1 + SLICE],
            "Busy GPUs": [2 * LOAD, SLICE * LOAD],
            "Utilisation": [LOAD, LOAD / 8],
            "Power": [TRAINER_WATTS, SERVER_WATTS + H100_IDLE],
        },
        "Allocated GPUs by workload": {"jobs training": 2, "jobs": 1 + SLICE},
        "Utilisation by workload": {"jobs training": LOAD, "jobs": LOAD / 8},
        "Utilisation by pod": by_pod(LOAD, LOAD, 0),
        "Your metric: $metric": {TRAINER: 0.25},
        "Memory by pod": by_pod(2 * GIB, GIB, 0),
        "Power by pod": by_pod(TRAINER_WATTS, SERVER_WATTS, H100_IDLE),
        "SM occupancy by pod": by_pod(LOAD * 0.3, LOAD * 0.3, 0),
        "Tensor core activity by pod": by_pod(LOAD * 0.8, LOAD * 0.8, 0),
        "Memory bandwidth by pod": by_pod(LOAD * 0.4, LOAD * 0.4, 0),
        "Who holds each GPU": holders(free=0),
    },
    "waste.json": {
        "Allocated GPUs": HELD,
        "Idle GPUs": HELD - BUSY,
        "Idle share": 1 - BUSY / HELD,
        "Power of unallocated GPUs": sum(FREE_WATTS.values()),
        "Idle GPUs by workload": {"jobs training": 2 * (1 - LOAD), "jobs": 1 + SLICE * (1 - LOAD)},
        "Idle GPUs by pod": by_pod(2 * (1 - LOAD), SLICE * (1 - LOAD), 1),
        "Pods, most idle first": {
            "Allocated GPUs": [2, SLICE, 1],
            "Idle GPUs": [2 * (1 - LOAD), SLICE * (1 - LOAD), 1],
            "Utilisation": [LOAD, LOAD, 0],
            "Peak memory": [GIB, GIB, 0],
            "Device memory": [81559 * 2**20, 9.5 * GIB, 81559 * 2**20],
            "Power": [TRAINER_WATTS, SERVER_WATTS, H100_IDLE],
        },
        "Work: $metric": {TRAINER: 0.25},
        "Work per watt: $metric": {TRAINER: 0.25 / TRAINER_WATTS},
        "Busy GPUs per kilowatt": {
            "jobs training": 1000 * 2 * LOAD / TRAINER_WATTS,
            "jobs": 1000 * SLICE * LOAD / (SERVER_WATTS + H100_IDLE),
        },
        "Power of unallocated GPUs by pool": FREE_WATTS,
    },
}
CHOICES = {
    "cluster": set(),
    "pool": {"training", "inference"},
    "node": set(lab.GPU_NODES),
    "namespace": {"jobs"},
    "workload": {"training"},
    "pod": {"trainer", "server", "sleeper"},
    "job": {"gpufleet-workloads"},
    "metric": {"step_seconds", "tokens_total", "latency_seconds", "latency_seconds_count"},
}


class Viewer:
    """Asks Prometheus what Grafana would, and keeps the newest values."""

    def __init__(self, url):
        self.url = url

    def ask(self, promql, instant=True):
        now = int(time.time())
        path, times = (
            ("query", {"time": now}) if instant else ("query_range", {"start": now - 10, "end": now, "step": 2})
        )
        with urllib.request.urlopen(
            f"{self.url}/api/v1/{path}?{urllib.parse.urlencode({'query': promql, **times})}", timeout=10
        ) as response:
            newest = [
                (row["metric"], row.get("value") or row["values"][-1]) for row in json.load(response)["data"]["result"]
            ]
        return [(labels, float(value)) for labels, (moment, value) in newest if moment == now]

    def rows(self, file, title, **chosen):
        (panel,) = [panel for panel in DASHBOARDS[file]["panels"] if panel["title"] == title]
        values = opened(self.get, DASHBOARDS[file], **{"metric": "step_seconds", **chosen})
        for target in panel["targets"]:
            for labels, value in self.ask(filled(target["expr"], DASHBOARDS[file], **values), target["instant"]):
                yield target["legendFormat"], labels, value

    def panel(self, file, title, **chosen):
        shown = {}
        for legend, labels, value in self.rows(file, title, **chosen):
            template = re.sub(r"GPU {{gpu}}|{{profile}}|{{slice}}", "", legend)
            name = re.sub(r"{{(\w+)}}", lambda found, labels=labels: labels.get(found[1], ""), template)
            shown.setdefault(" ".join(name.split()), []).append(value)
        return {name: sorted(values) for name, values in shown.items()}

    def get(self, route, **form):
        with urllib.request.urlopen(f"{self.url}/api/v1/{route}?{urllib.parse.urlencode(form)}", timeout=10) as reply:
            return json.load(reply)["data"]


def about(expected, within=0.01):
    """The exporter's total memory leaves out the little that the driver keeps."""
    return {
        name: pytest.approx(sorted(values) if isinstance(values, list) else [values], rel=within, abs=1e-9)
        for name, values in expected.items()
    }


def start_pods():
    def pod(name, spec, **metadata):
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "jobs", **metadata},
            "spec": spec,
        }

    trainer, sleeper = lab.job_spec("h100-1", gpus=2, volumes=[{"name": "www", "emptyDir": {}}]), lab.job_spec("h100-2")
    mounts = [{"name": "www", "mountPath": "/www"}]
    trainer["containers"].append(
        {
            "name": "metrics",
            "image": "lab.invalid/busybox:1",
            "command": ["sh", "-c", SERVE_METRICS],
            "volumeMounts": mounts,
        }
    )
    sleeper["containers"][0] |= {"image": "lab.invalid/busybox:1", "command": ["sleep", "3600"]}
    scrape = {"prometheus.io/scrape": "true", "prometheus.io/port": "8000"}
    lab.apply(
        pod("trainer", trainer, labels={"workload": "training"}, annotations=scrape),
        pod("server", lab.job_spec("a100-1")),
        pod("sleeper", sleeper),
    )


@contextlib.contextmanager
def prometheus_url():
    """One proxy, since a kubectl for each query would take most of the time."""
    with lab.start(layout.PROGRAMS / "kubectl", f"--kubeconfig={layout.KUBECONFIG}", "proxy", "--port=0") as proxy:
        try:
            yield f"http://{proxy.stdout.readline().split()[-1]}/api/v1/namespaces/gpufleet-monitoring/services/prometheus:http/proxy"
        finally:
            proxy.kill()


@pytest.fixture(scope="module")
def viewer():
    try:
        start_pods()
        with prometheus_url() as url:
            viewer = Viewer(url)
            # Then a rate has a full window, and every rule has seen the load.
            loaded = (
                'count(gpufleet:pod:busy_gpus{namespace="jobs"} offset 4s > 0) == 3 and count(gpufleet:pod:busy_gpus'
                " offset 4s) == 4"
            )
            wait_until(
                lambda: viewer.ask(f"{loaded} and on () tokens_total offset 8s"),
                "the pods' load and metrics",
                seconds=90,
            )
            yield viewer
    finally:
        lab.kubectl("delete", "--namespace=jobs", "pods", "--all")


@pytest.mark.parametrize("file", DASHBOARDS)
def test_every_panel_shows_the_expected_values(viewer, file):
    shown = {panel["title"]: viewer.panel(file, panel["title"]) for panel in DASHBOARDS[file]["panels"]}
    expected = {
        title: about(values if isinstance(values, dict) else {title: values})
        for title, values in EXPECTED[file].items()
    }
    assert shown == expected | {title: {} for title in EMPTY_WHEN_HEALTHY & set(shown)}


@pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)
def test_every_variable_offers_the_expected_choices(viewer, dashboard):
    offered = {
        name: choices(viewer.get, dashboard, variable)
        for name, variable in variables(dashboard).items()
        if is_a_menu(variable)
    }
    if "metric" in offered:
        # It lists the whole store, which keeps the metrics of other tests' pods.
        offered["metric"] &= {*CHOICES["metric"], "up", "DCGM_FI_DEV_GPU_TEMP", "latency_seconds_sum"}
    assert offered == {name: CHOICES[name] for name in offered}


def test_each_device_is_shown_with_its_holder(viewer):
    rows = [
        labels
        for column, labels, value in viewer.rows("fleet.json", "Who holds each GPU")
        if column == "GPUs held" and value
    ]
    assert sorted((row["pod"], row["node"], row.get("profile", ""), row.get("workload", "")) for row in rows) == [
        ("server", "a100-1", "1g.10gb", ""),
        ("sleeper", "h100-2", "", ""),
        *[("trainer", "h100-1", "", "training")] * 2,
    ]


@pytest.mark.parametrize(("metric", "value", "work"), [("tokens_total", 100, 100), ("latency_seconds", 0.1, 1000)])
def test_a_counter_is_a_rate_and_a_summary_is_a_mean(viewer, metric, value, work):
    assert viewer.panel("gpus-by-pod.json", "Your metric: $metric", metric=metric) == about(
        {TRAINER: value}, within=0.2
    )
    assert viewer.panel("waste.json", "Work per watt: $metric", metric=metric) == about(
        {TRAINER: work / TRAINER_WATTS}, within=0.2
    )


def test_the_variables_narrow_the_panels(viewer):
    assert viewer.panel("fleet.json", "GPUs", pool="inference") == {"GPUs": [2]}
    assert viewer.panel("fleet.json", "Allocated", node="h100-2") == {"Allocated": [1]}
    assert viewer.panel("waste.json", "Allocated GPUs", workload="training") == {"Allocated GPUs": [2]}
    assert viewer.panel("node.json", "Power", top="2") == about({"h100-1": [H100_BUSY] * 2})


def test_a_fleet_that_does_not_report_shows_nothing_and_not_zero(viewer):
    assert [
        panel["title"]
        for file in DASHBOARDS
        for panel in DASHBOARDS[file]["panels"]
        if viewer.panel(file, panel["title"], cluster="other")
    ] == []


def test_usage_adds_up_the_same_pods_from_the_recorded_series(viewer, tmp_path):
    wait_until(lambda: viewer.ask(f"sum(gpufleet:pod:busy_gpus offset 15s) > {BUSY - 0.01}"), "a whole step of load")
    lab.Ansible(tmp_path).play("usage", usage_window=13, usage_by="pod")
    rows = {row["pod"]: row for row in json.loads((tmp_path / "usage.json").read_text())["rows"]}
    hours = {
        name: [row[f"{state}_gpu_hours"] for state in ("allocated", "busy", "unallocated")]
        for name, row in rows.items()
    }
    gpus = {
        "trainer": [2, 2 * LOAD, 0],
        "server": [SLICE, SLICE * LOAD, 0],
        "sleeper": [1, 0, 0],
        "(unallocated)": [0, 0, 18 - HELD],
    }
    assert hours == {
        name: pytest.approx([count * 13 / 3600 for count in counts], abs=0.0001) for name, counts in gpus.items()
    }


def test_grafana_has_the_dashboards_and_reaches_prometheus():
    ask = (
        "import base64, os, sys, urllib.request as r; login = base64.b64encode(b'admin:' +"
        " os.environb[b'GF_SECURITY_ADMIN_PASSWORD']).decode();[print(r.urlopen(r.Request('http://127.0.0.1:3000/api/'"
        " + path, headers={'Authorization': 'Basic ' + login})).read()) for path in sys.argv[1:]]"
    )
    answers = lab.kubectl(
        "exec",
        "--namespace=gpufleet-monitoring",
        "deployment/grafana",
        "--",
        "python3",
        "-c",
        ask,
        "search",
        "datasources/uid/gpufleet-prometheus/health",
    )
    assert all(dashboard["title"] in answers for dashboard in DASHBOARDS.values())
    assert '"status": "OK"' in answers
