"""Every query, within the limits of Azure Monitor and Google's managed Prometheus. Neither store is run."""

import json
import re
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring import (
    alertmanager,
    delivery_checks,
    rules,
    shard_checks,
)
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.prometheus import LONGEST_GET, Prometheus
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.usage import run
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read import stores

from tests.server.rules.exporter import written
from tests.server.rules.test_series import INLINED
from tests.server.usage import history
from tests.server.usage.conftest import add_blocks, load, serving
from tests.server.usage.history import DAY, H100, START, Card, Cluster, Device, Node, date
from tests.server.usage.test_history import assert_true_to_history
from tests.support import lab
from tests.support.dashboards import DASHBOARDS, filled, queries, variables
from tests.support.evidence import scrape_of
from tests.support.managed_stores import ignoring_case, violations

RULES = [rule for group in rules.groups({"vision": "training"}, 60, tenants=["vision"]) for rule in group["rules"]]
RULES += [rule for rule in rules.groups({}, 60, only_ours=True)[0]["rules"] if rule not in RULES]
NAMES = [f"gpufleet:{name}" for name in INLINED]
CARDS = [
    Card(0, 0, 1, 120, [Device(("ml/small",), 0.2, 12)]),
    Card(1, 0, 1, 280, [Device(("ml/llm",), 0.8, 35, "3g.40gb"), Device(("ml/x",), 0.5, 5, "1g.10gb", named=False)]),
]
FLEET = Cluster("prod", [Node("n1", "gpus", H100, 80, CARDS)])
# Its requests lead usage to its queries of kube-state-metrics.
REQUESTS = Node("n3", "gpus", H100, 80, CARDS[:1], kube_state=True)
NOON = START + DAY // 2
UUIDS = [f"GPU-{number:08x}-aaaa-bbbb-cccc-dddddddddddd" for number in range(8)]


@pytest.mark.parametrize(
    ("promql", "found"),
    [
        ('sum(rate({__name__=~"a|b"}[1m]))', "a pattern for a name"),
        ('a or {__name__!="b", job="c"}', "a pattern for a name"),
        ('topk(1, {job="a"})', "not one name"),
        ('max_over_time({__name__="a", __name__="b"}[1h:1m])', "not one name"),
        ("(topk(1, a)) ^ 0", "a power of 0"),
        ('sort_by_label(a, "b")', "the function"),
        ('label_replace(a, "b", "c", "model", ".*A30.*")', "letter case in the pattern"),
        ("max by (GPU_I_ID) (a)", "letter case in the label"),
        ("a and on (UUID) b", "letter case in the label"),
        ("last_over_time(a[30d] offset 3d)", "more than 32 days"),
    ],
)
def test_the_limits_catch_a_query(promql, found):
    assert found in violations(promql)[0]


def test_the_limits_catch_a_range():
    assert violations("a", 33 * DAY, 59) == ["more than 32 days", "a step under a minute"]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.get("record") or rule["alert"])
def test_each_rule_and_the_queries_in_its_templates(rule):
    templates = " ".join(rule.get("annotations", {}).values())
    asked = re.findall(r'printf ("(?:[^"\\]|\\.)*")[^|}]*\| query', templates)
    assert len(asked) == len(re.findall(r"\{\{[^}]*\bquery\b|\| query", templates))
    for promql in (rule["expr"], *(json.loads(text).replace("%q", '"x"') for text in asked)):
        assert violations(promql) == []


@pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)
def test_each_panel_and_variable(dashboard):
    for promql in queries(dashboard):
        assert violations(filled(promql, dashboard, metric="tokens_total")) == []
    # Azure lists no label's values but the names', and takes no regular expression in a request for series.
    forms = {entry["query"].partition("(")[0] for entry in variables(dashboard).values() if entry["type"] == "query"}
    assert forms <= {"query_result", "metrics"}


class Store(Prometheus):
    """A real Prometheus, which is asked only what both stores would answer."""

    def __init__(self, url, in_lower_case=False):
        source = description.parse({"prometheus_url": url, "prometheus_selector": 'cluster="prod"'}).source
        super().__init__(None, url, "the store", source)
        self.spelled = ignoring_case if in_lower_case else str
        self.longest = 0

    def _allowed(self, promql, *times):
        assert violations(promql, *times) == []
        self.longest = max(self.longest, len(urlencode({"query": promql})))
        return self.spelled(promql)

    def query(self, promql, time=None):
        return super().query(self._allowed(promql), time or NOON)

    def query_range(self, promql, start, end, step):
        return super().query_range(self._allowed(promql, end - start, step), start, end, step)


@pytest.fixture(scope="module", params=[False, True], ids=["as scraped", "in lower case"])
def connect(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    history.write(folder / "history", [FLEET])
    lines = (folder / "history").read_text().splitlines()[:-1]
    # An AMD card in another place, whose energy stands still, and the same of an NVIDIA card.
    of_amd = {"cluster": "prod", "gpu_id": "0", "serial_number": "PCB0469", "hostname": "n2", "instance": "n2:5000"}
    still = [
        written("gpu_energy_consumed", of_amd),
        written("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", {"cluster": "prod", "UUID": "GPU-n1-0"}),
    ]
    lines.append(f"{written('up', {'cluster': 'prod', 'job': alertmanager.JOB})} 1 {NOON}")
    lines += [f"{series} 7 {moment}" for series in still for moment in range(NOON - 900, NOON + 1, 60)]
    add_blocks(folder, map(str.lower, lines) if request.param else lines)
    with serving(folder) as url:
        yield lambda: Store(url, request.param)


def test_no_other_file_makes_a_query():
    """The tests below and test_sums.py call each of these. A query from elsewhere needs one too."""
    asking = {
        path.name for path in lab.CHECKOUT.glob("plugins/**/*.py") if re.search(r"\.query(_range)?\(", path.read_text())
    }
    assert asking == {"prometheus.py", "grid.py", "sums.py", "delivery_checks.py", "shard_checks.py"}


def test_verify_reads_the_same_and_needs_only_short_gets(connect):
    store = connect()
    assert (store.has_our_rules(), store.namespace_of_rules()) == (False, None)
    assert store.witnesses()[0] == "DCGM_FI_DEV_POWER_USAGE"
    assert {key: (series.profile, series.pods) for key, series in store.devices("DCGM_FI_DEV_POWER_USAGE").items()} == {
        ("GPU-n1-0", None): (None, {"ml/small"}),
        ("GPU-n1-1", 2): ("3g.40gb", {"ml/llm"}),
        ("GPU-n1-1", 3): ("1g.10gb", set()),
    }
    assert store.frozen_gpus() == {"gpu-n1-0", "pcb0469"}
    assert [store.activity_of("ml", pod) for pod in ("small", "llm", "p" * 63)] == [20, 0.8, None]
    assert store.longest < LONGEST_GET


def test_the_check_of_our_alertmanager(connect):
    assert delivery_checks._of_ours(connect()).status == "pass"


def test_the_check_of_the_shards(connect):
    assert "nothing from prometheus" in shard_checks._of_store(connect(), 2).message


def test_a_card_is_found_under_the_name_that_its_exporter_gives_it():
    page = 'gpu_health{gpu_id="0",serial_number="PCB0469",hostname="n2"} 1'
    index = stores.SeriesIndex()
    index.add(scrape_of(page.lower()).devices)
    assert list(index.of_node(SimpleNamespace(scrape=scrape_of(page)))) == [("PCB0469", None)]


def test_a_bundle_has_each_series_once_and_needs_only_short_gets(connect):
    store = connect()
    rows = [row["metric"] for row in store.series_of_node("n1", UUIDS, NOON - 3600, NOON, 60)]
    of_slice = sorted(labels["__name__"].upper() for labels in rows if labels.get("GPU_I_ID") == "2")
    assert of_slice == ["DCGM_FI_DEV_FB_USED", "DCGM_FI_DEV_POWER_USAGE", "DCGM_FI_PROF_GR_ENGINE_ACTIVE"]
    assert store.longest < LONGEST_GET


def measure(store, days):
    settings = {"usage_window": round(days * DAY), "usage_end": date(1), "usage_by": "pod"}
    return run.measure(store, description.parse(settings))


def test_usage_from_raw_samples(connect):
    # In 0.07 hours, a seventh of a GPU needs no rounding.
    days = 252 / DAY
    assert_true_to_history(measure(connect(), days), FLEET, 1 - days, 1)


@pytest.mark.parametrize("with_amd", [False, True])
def test_each_series_from_raw_samples(with_amd):
    for name in NAMES:
        assert violations(rules.inline(name, 'cluster="prod"', {"vision": "training"}, with_amd, ["vision"])) == []


def record(folder):
    """Adds what the rules would have written while the Prometheus ran."""
    with serving(folder) as url:
        store = Store(url)
        defined = {name: rules.inline(name, "", {}) for name in NAMES} | {"gpufleet:rules:info": "group(up)"}
        lines = [
            f"{written(name, row['metric'] | {'cluster': 'prod'})} {value} {moment}"
            for name, promql in defined.items()
            for row in store.query_range(f"{promql} * 1", START, START + DAY - 1, history.INTERVAL)
            for moment, value in row["values"]
        ]
    add_blocks(folder, lines)


def test_usage_from_recorded_series_needs_only_short_gets_also_over_an_outage_and_forty_days(tmp_path):
    fleet = Cluster("prod", [*FLEET.nodes, REQUESTS], prometheus_outages=((0.3, 0.7),))
    record(load(tmp_path, [fleet]).parent)
    with serving(tmp_path) as url:
        store = Store(url)
        report = measure(store, 40)
    assert report["totals"]["physical_gpu_hours"] == pytest.approx(3 * 24, rel=0.01)
    assert report["unattributed_gpu_hours"] == pytest.approx(0.6 * 24 / 7, rel=0.03)
    assert store.longest < LONGEST_GET
