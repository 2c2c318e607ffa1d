"""Two real shards and a real VictoriaMetrics, beside one Prometheus that scrapes the same nodes.

The tests build on each other: the fleet starts with one Prometheus, gets two shards, and goes back.
"""

import json
import signal
import time
from types import SimpleNamespace
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring.usage_rules import SILENT
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import prometheus_source
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.usage import run as usage

from lab.host import unstable
from lab.host.system import wait_until
from tests.support import dashboards, prometheus, shards
from tests.support.shards import HOME, HOST, NODE_NAMES, STORE_PORT, settings

ALONE_URL, STORE_URL = f"http://{HOST}:9190", f"http://{HOST}:{STORE_PORT}"
CARDS = 2 * len(NODE_NAMES) - 1
WINDOW = 78
# VictoriaMetrics shows a sample only after 30 s.
DELAY = 40


def server(url, selector=None):
    return prometheus_source.find({}, description.parse({"prometheus_url": url, "prometheus_selector": selector}))


def statuses(checks):
    return sorted((check["id"], check["node"] or "", check["device"] or "", check["status"]) for check in checks)


def sleep_until(moment):
    time.sleep(max(moment - time.time(), 0))


def add_another_cluster():
    """The store gets a copy of all that it has, as from a fleet whose nodes have the same names."""
    with urlopen(f"{STORE_URL}/api/v1/export?{urlencode({'match[]': '{cluster=`prod`}'})}") as reply:
        copy = reply.read().replace(b'"cluster":"prod"', b'"cluster":"other"')
    urlopen(f"{STORE_URL}/api/v1/import", copy).close()
    wait_until(lambda: server(STORE_URL).query('up{cluster="other"}'), "the other cluster's series")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    prometheus.server()
    unstable.victoria_metrics()
    with shards.running(tmp_path_factory.mktemp("shards")) as cluster:
        cluster.start_store()
        cluster.add_node("mute", "10.77.2.99")
        cluster.site(settings())
        files = cluster.files_of("prometheus")
        alone = yaml.safe_load(files["prometheus.yml"]) | {"remote_write": []}
        cluster.start_prometheus("alone", 9190, files | {"prometheus.yml": yaml.safe_dump(alone)})
        first = cluster.start_shard(0)
        wait_until(
            lambda: first.query(f"count(count_over_time(gpufleet:gpu:info[1m]) > 5) == {CARDS}"), "the rules", 90
        )
        wait_until(first.alertmanagers, "the Alertmanager")
        unsharded = cluster.verify(settings(verify_settle=0))

        cluster.site(settings(2))
        changed = time.time()
        running = [cluster.start_shard(shard) for shard in range(2)]
        wait_until(lambda: running[1].query("gpufleet:node:physical_gpus"), "the second shard's series", 90)
        end = int(time.time()) + 10 + WINDOW
        sleep_until(end + DELAY)
        add_another_cluster()
        yield SimpleNamespace(cluster=cluster, unsharded=unsharded, changed=changed, end=end)


def by_labels(rows):
    def labels(row):
        return json.dumps({key: text for key, text in row["metric"].items() if key != "cluster"}, sort_keys=True)

    found = {labels(row): float(row["value"][1]) for row in rows}
    assert len(found) == len(rows)
    return found


@pytest.mark.parametrize(
    "query",
    [
        '{__name__=~"gpufleet:(gpu|device|pod|node):.+",%s}',
        "max without (shard,shards) (up{%s})",
        # Our scrape job gives these more labels, which stay at home.
        'sum by (__name__,job,instance,node,pool,UUID,GPU_I_ID,namespace,pod) ({__name__=~"DCGM.+",%s})',
    ],
)
def test_the_store_has_the_same_series_of_each_node(fleet, query):
    expected = by_labels(server(ALONE_URL).query(query % 'cluster=""', fleet.end))
    assert len(expected) > CARDS
    # Only the energy counters move, and by little.
    assert by_labels(server(STORE_URL).query(query % 'cluster="prod"', fleet.end)) == pytest.approx(expected, rel=0.01)


def test_other_series_name_their_shard_and_a_workload_keeps_its_own_label(fleet):
    store = server(STORE_URL)
    rows = store.query('gpufleet:rules:info{cluster="prod",shards="2"}', fleet.end)
    assert sorted(row["metric"]["shard"] for row in rows) == ["0", "1"]
    assert len(store.query('queue_length{cluster="prod",exported_shard="0"}', fleet.end)) == len(NODE_NAMES)


def test_the_sums_for_usage_name_their_shard(fleet):
    # A node without an exporter has a sum each minute. The others would take a quarter of an hour.
    (row,) = server(STORE_URL).query(
        f'last_over_time({SILENT}{{cluster="prod",shards="2",node="mute"}}[2m])', fleet.end
    )
    assert row["metric"]["shard"] in ("0", "1")


def assert_each_card_counts_once(since, until):
    cards = 'gpufleet:gpu:info{cluster="prod"}'
    (row,) = server(STORE_URL).query_range(f"count(last_over_time({cards}[5m]))", int(since), int(until), 1)
    assert {value for __, value in row["values"]} == {str(CARDS)}
    # Two shards that wrote one series would double its samples.
    (row,) = server(STORE_URL).query(f"max(count_over_time({cards}[20s]))", until)
    assert 8 <= int(row["value"][1]) <= 11


def test_each_card_counts_once_while_the_shards_start(fleet):
    assert_each_card_counts_once(fleet.changed, fleet.end)


def answers(url, query, end):
    """As a stat asks, and as a graph does."""
    lines = server(url).query_range(query, end - 40, end, 4)
    points = [
        {"metric": {**line["metric"], "at": point[0]}, "value": point} for line in lines for point in line["values"]
    ]
    return by_labels([*server(url).query(query, end), *points])


@pytest.mark.parametrize("name", dashboards.DASHBOARDS)
def test_each_query_of_a_dashboard_gets_the_same_answer(fleet, name):
    stored = fleet.cluster.client.get(f"{HOME}/configmaps/gpufleet-dashboard-{name.removesuffix('.json')}")
    plain, narrowed = dashboards.DASHBOARDS[name], json.loads(stored["data"][name])
    chosen = {"node": "n2"} if name == "node.json" else {}
    chosen |= {"metric": "queue_length", "__range": "60s", "__interval": "4s", "__rate_interval": "20s"}
    chosen |= {"sums": "gpufleet:sum", "pod_sums": "gpufleet:sum"}
    differences, answered = [], 0
    for query, for_store in zip(dashboards.queries(plain), dashboards.queries(narrowed), strict=True):
        # The list of clusters is the one thing that only the store has.
        if "group by (cluster)" in query:
            continue
        expected = answers(ALONE_URL, dashboards.filled(query, plain, **chosen), fleet.end)
        found = answers(STORE_URL, dashboards.filled(for_store, plain, **chosen), fleet.end)
        answered += bool(expected)
        if found != pytest.approx(expected, rel=0.01, nan_ok=True):
            differences.append(f"{query}\n  Prometheus: {expected}\n  the store: {found}")
    assert answered > 5
    assert not differences, "\n".join(differences)


def test_usage_has_the_same_figures(fleet):
    def report(given):
        end = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(fleet.end))
        described = description.parse({**given, "usage_window": WINDOW, "usage_end": end, "usage_by": "pod"})
        return usage.measure(prometheus_source.find(fleet.cluster.access, described), described)

    expected = report(settings(prometheus_url=ALONE_URL))
    assert expected["totals"]["physical_gpu_hours"] == pytest.approx(CARDS * WINDOW / 3600, abs=1e-4)
    assert len(expected["rows"]) >= len(NODE_NAMES)
    assert report(settings(2)) == expected


def test_the_probe_and_diagnose_get_the_same_answers(fleet):
    def read(source):
        rows = source.series_of_node("n6", ["GPU-n6-0"], fleet.end - 40, fleet.end, 10)
        for row in rows:
            # Our scrape job's copy of UUID stays at home.
            row["metric"].pop("uuid", None)
        points = [
            {"metric": {**row["metric"], "at": point[0]}, "value": point} for row in rows for point in row["values"]
        ]
        return {**by_labels(points), "activity": source.activity_of("jobs", "job-n6")}

    expected = read(server(ALONE_URL))
    assert (expected["activity"], len(expected) > 100) == (0.75, True)
    assert read(server(STORE_URL, "cluster=prod")) == pytest.approx(expected, rel=0.01)


def test_verify_has_the_same_verdict_also_for_the_auditor(fleet):
    expected = statuses([*fleet.unsharded, {"id": "monitoring.shards", "node": "", "device": "", "status": "pass"}])
    for check_id in ("monitoring.target", "attribution.prometheus", "monitoring.rules", "monitoring.alerts"):
        assert {status for found, node, __, status in expected if found == check_id and node != "mute"} == {"pass"}
    given = settings(2, verify_settle=0)
    assert statuses(fleet.cluster.verify(given)) == expected
    audited = statuses(fleet.cluster.verify(given, fleet.cluster.account("auditor")))
    assert {entry for entry in expected if entry[0].startswith("monitoring.")} <= set(audited)


def found(fleet, given, check_id):
    (check,) = (check for check in fleet.cluster.verify({**given, "verify_settle": 0}) if check["id"] == check_id)
    return check


def test_verify_names_a_shard_that_the_store_lacks_or_that_falls_behind(fleet):
    lacking = found(fleet, settings(2, prometheus_selector="cluster=prod,shard=0"), "monitoring.shards")
    assert (lacking["status"], "nothing from prometheus-1" in lacking["message"]) == ("fail", True)
    process = fleet.cluster.processes["prometheus-1"]
    process.send_signal(signal.SIGSTOP)
    time.sleep(66)
    process.send_signal(signal.SIGCONT)
    time.sleep(5)
    behind = found(fleet, settings(2), "monitoring.pace")
    assert (behind["status"], "prometheus-1 has missed" in behind["message"]) == ("warn", True)


def test_each_card_counts_once_on_the_way_back(fleet):
    fleet.cluster.stop("prometheus-1")
    assert found(fleet, settings(2), "monitoring.shards")["status"] == "fail"
    fleet.cluster.site(settings())
    changed = time.time()
    first = fleet.cluster.start_shard(0)
    assert first.query("gpufleet:gpu:info", fleet.changed)
    sleep_until(changed + 30 + DELAY)
    assert_each_card_counts_once(changed, changed + 30)
