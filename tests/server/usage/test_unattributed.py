"""Devices that are in use while the exporter names no pod on them."""

import csv
import io

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import prometheus_source
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.usage import formats, run
from ansible_collections.gpufleet.cluster.plugins.plugin_utils import _usage_page
from playwright.sync_api import expect

from tests.server.usage.conftest import load, serving
from tests.server.usage.history import H100, Card, Cluster, Device, Node, date
from tests.server.usage.test_history import assert_true_to_history

TRAINER = Device(("ml/trainer",), 0.9, 70)
FREE = Device(gib=0.5)
SIGNS_OF_USE = [
    Card(0, 0, 1, 600, [TRAINER]),
    Card(0, 1, 2, 600, [TRAINER._replace(named=False)]),
    Card(1, 0, 2, 120, [Device(("ml/waiting",), 0, 30, named=False)]),
    Card(
        2,
        0,
        2,
        280,
        [
            Device(("ml/small",), 0.5, 0.2, "3g.40gb", named=False),
            Device(("ml/named",), 0.5, 5, "2g.20gb"),
            FREE._replace(profile="1g.10gb"),
        ],
    ),
    Card(3, 0, 2, 70, [FREE]),
]
AT_REST = [
    Card(0, 0, 2, 70, [Device(("ml/asleep",), named=False)]),
    Card(1, 0, 2, 600, [TRAINER]),
    Card(2, 0, 2, 70, [FREE]),
]
IN_USE = Cluster("in-use", [Node("n1", "", H100, 80, SIGNS_OF_USE)])
REQUESTED = Cluster("requested", [Node("n1", "", H100, 80, AT_REST, kube_state=True)])
BOTH = Cluster("both", [Node("n1", "", H100, 80, [*SIGNS_OF_USE[:2], SIGNS_OF_USE[-1]], kube_state=True)])
NAMED = Cluster("named", [Node("n1", "", H100, 80, AT_REST[1:], kube_state=True)])


def measure(url, cluster):
    fleet = description.parse(
        {
            "prometheus_url": url,
            "prometheus_selector": f'cluster="{cluster.name}"',
            "usage_window": "1d",
            "usage_end": date(1.5),
        }
    )
    return run.measure(prometheus_source.find({}, fleet), fleet)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with serving(load(tmp_path_factory.mktemp("unattributed"), [IN_USE, REQUESTED, BOTH, NAMED]).parent) as url:
        yield url


@pytest.fixture(scope="module")
def report(url):
    return measure(url, IN_USE)


def test_a_device_that_works_or_has_memory_in_use_is_unknown_and_so_is_its_energy(report):
    assert_true_to_history(report, IN_USE, 0.5, 1.5)
    assert report["unattributed_gpu_hours"] == pytest.approx(12 + 24 + 24 * 3 / 7, rel=0.01)


@pytest.mark.parametrize(("cluster", "hours"), [(REQUESTED, 24), (BOTH, 12), (NAMED, 0)], ids=["rest", "both", "named"])
def test_a_running_pods_request_shows_a_device_that_is_allocated(url, cluster, hours):
    report = measure(url, cluster)
    assert_true_to_history(report, cluster, 0.5, 1.5)
    assert report["unattributed_gpu_hours"] == pytest.approx(hours, rel=0.01)
    assert len(report["warnings"]) == bool(hours)


def test_the_table_the_csv_and_the_page_agree_and_warn(report, open_html):
    hours = report["totals"]["unknown_gpu_hours"]
    (warning,) = report["warnings"]
    assert f"{hours:.2f} GPU-hours" in warning and "n1" in warning
    in_csv = {row["namespace"]: row for row in csv.DictReader(io.StringIO(formats.as_csv(report)))}
    assert float(in_csv["(unknown)"]["unknown_gpu_hours"]) == hours
    in_table = {line.split()[0]: line.split() for line in formats.table(report).splitlines()}
    assert in_table["(unknown)"][5] == f"{hours:.2f}"
    page = open_html(_usage_page.render(report))
    expect(page.locator("#totals div", has_text="Unknown")).to_contain_text(f"{hours:.2f}")
    expect(page.locator("#warnings")).to_have_text(warning)
