import csv
import functools
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import prometheus_source
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.usage import formats, grid, run
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.usage.report import FIGURES
from ansible_collections.gpufleet.cluster.plugins.plugin_utils import _usage_page

from tests.server.usage.conftest import serving
from tests.server.usage.history import BARE, DAY, OTHER, PRICES, PROD, START, WORKLOADS, date, truth

DESCRIPTION = {
    "name": "prod",
    "pools": [{"name": name, "selector": {"pool": name}, "price": price} for name, price in PRICES.items()],
    "tenants": [{"name": namespace, "workload": workload} for namespace, workload in WORKLOADS.items()],
}


@pytest.fixture(scope="module")
def measure(url):
    """Reports of one window ask the same questions, so the server's answers are kept."""

    @functools.cache
    def remembering(address, matchers):
        server = prometheus_source.find(
            {}, description.parse({"prometheus_url": address, "prometheus_selector": matchers})
        )
        server.query, server.query_range = functools.cache(server.query), functools.cache(server.query_range)
        return server

    def measure(cluster, since=0, until=30, address=url, **settings):
        window = {"usage_window": round((until - since) * DAY), "usage_end": date(until)}
        return run.measure(
            remembering(address, f'cluster="{cluster.name}"'),
            description.parse((DESCRIPTION if cluster is PROD else {}) | window | settings, read_only=True),
        )

    return measure


def assert_true_to_history(report, cluster, since=0, until=30):
    expected = truth(cluster, report["group"], since, until)
    rows = {tuple(row[name] for name in report["group"]): row for row in report["rows"]}
    assert rows.keys() == expected.keys()
    columns = [name for name in report["totals"] if name != "physical_gpu_hours"]
    whole = sum(expected.values(), Counter())
    for key, row, true in [*((key, rows[key], expected[key]) for key in rows), ("total", report["totals"], whole)]:
        assert {name: row[name] or 0 for name in columns} == pytest.approx(
            {name: true[name] for name in columns}, rel=0.01, abs=1e-6
        ), key
    assert sum(
        report["totals"][f"{state}_gpu_hours"] for state in ("allocated", "unallocated", "unknown")
    ) == pytest.approx(report["totals"]["physical_gpu_hours"])
    for part in ("rows", "pools", "periods"):
        assert {name: sum(row[name] for row in report[part]) for name in FIGURES} == pytest.approx(
            {name: report["totals"][name] for name in FIGURES}, abs=0.01
        )


@pytest.mark.parametrize("by", ["namespace", "workload", "pod", "pool", "node"])
def test_thirty_days_are_within_one_percent_of_the_true_hours(measure, by):
    assert_true_to_history(measure(PROD, usage_by=by), PROD)


def test_pods_that_would_fit_a_part_of_their_gpu_are_named(measure):
    found = {row["pod"]: (row["fits"], row["freed_gpu_hours"]) for row in measure(PROD)["would_fit"]}
    assert found == {
        "small": ("2g.20gb", pytest.approx(18.5 * 24 * 5 / 7, rel=0.01)),
        "nb-4": ("1/4 of a shared GPU", pytest.approx(9.5 * 24 * 3 / 4, rel=0.01)),
    }


def test_pools_and_nodes_narrow_the_report(measure):
    assert_true_to_history(
        measure(PROD, only_pools="training"),
        PROD._replace(nodes=[node for node in PROD.nodes if node.pool == "training"]),
    )
    assert_true_to_history(
        measure(PROD, only_nodes="t4-1"), PROD._replace(nodes=[node for node in PROD.nodes if node.name == "t4-1"])
    )
    with pytest.raises(FleetError, match="Did you mean t4-1"):
        measure(PROD, only_nodes="t4-2")


@pytest.mark.parametrize("by", ["namespace", "workload", "pod", "pool", "node"])
def test_a_team_has_its_rows_of_the_whole_report_and_no_others(measure, by):
    """Its pods share a slice and a whole GPU with those of research, through outages."""
    team = measure(PROD, usage_by=by, only_namespaces="vision")
    (row,) = [row for row in measure(PROD)["rows"] if row["namespace"] == "vision"]
    figures = {name: value for name, value in row.items() if name != "namespace"}
    assert team["totals"] == pytest.approx({**figures, "physical_gpu_hours": row["allocated_gpu_hours"]}, abs=1e-4)
    for part in ("rows", "pools", "periods"):
        assert sum(entry["busy_gpu_hours"] for entry in team[part]) == pytest.approx(row["busy_gpu_hours"], abs=0.01)
    if "namespace" in team["group"]:
        assert team["rows"] == [row for row in measure(PROD, usage_by=by)["rows"] if row["namespace"] == "vision"]
    written = [team, formats.as_csv(team), formats.table(team), formats.summary(team), _usage_page.render(team)]
    others = ("research", "serving", "nb-1", "nb-4", "llm", "onerror")
    assert [name for name in others if name in json.dumps(written)] == []
    assert any("in no team's figures" in warning for warning in team["warnings"])


def test_a_team_has_its_own_pods_that_would_fit(measure):
    assert measure(PROD, only_namespaces="research")["would_fit"] == measure(PROD)["would_fit"] != []


def test_a_misspelt_namespace_warns_and_suggests_no_other(measure):
    team = measure(PROD, only_namespaces="visoin")
    assert (team["rows"], "vision" in json.dumps(team)) == ([], False)
    assert team["warnings"][0].startswith("No pod of visoin held a GPU")
    assert formats.table(team).startswith("GPU-hours of visoin from")


def test_raw_series_alone_show_outages_a_lost_gpu_a_removed_node_and_where_history_starts(measure):
    report = measure(BARE, usage_by="node")
    assert_true_to_history(report, BARE)
    assert report["not_covered_hours"] == pytest.approx(26 * 24, abs=0.1)
    assert "not covered" in report["warnings"][0]
    covered = report["warnings"][0].removeprefix("The oldest GPU data is from ").partition(",")[0]
    title, remark, *__ = formats.table(report).splitlines()
    assert title.startswith(f"GPU-hours from {covered} to ")
    assert remark == f"The window starts at {report['start']}, but there is no GPU data before {covered}."


def test_the_periods_have_only_the_time_with_data(measure):
    periods = measure(BARE, usage_by="node")["periods"]
    assert datetime.fromisoformat(periods[0]["start"]).timestamp() == pytest.approx(START + 26 * DAY, abs=300, rel=0)
    assert [period["hours"] for period in periods] == pytest.approx([6] * 16, abs=0.1)
    assert periods[0]["allocated_gpu_hours"] / periods[0]["hours"] == pytest.approx(2, abs=0.01)


def test_a_window_inside_an_outage_is_all_unknown(measure):
    assert_true_to_history(measure(PROD, 27.5, 27.502, usage_by="node"), PROD, 27.5, 27.502)


def test_another_stacks_exporter_that_stays_down_is_unknown(measure):
    assert_true_to_history(measure(OTHER, usage_by="node"), OTHER)


def test_a_window_without_data_is_refused(measure):
    with pytest.raises(FleetError, match='has no GPU metrics with cluster="other"'):
        measure(OTHER, 1, 1.002)


def test_a_window_before_the_data_is_told_when_that_starts(measure):
    with pytest.raises(FleetError, match=f"Its next GPU data is from {date(26)[:13]}"):
        measure(BARE, 1, 2)


@pytest.mark.parametrize("seconds", [5, 60, 791])
def test_a_month_and_an_hour_have_the_same_figures_from_the_first_sample_on(measure, seconds):
    until = 26 + seconds / DAY
    month, hour = (measure(BARE, until - days, until) for days in (30, 1 / 24))
    assert month["totals"] == hour["totals"]
    assert month["totals"]["allocated_gpu_hours"] == pytest.approx(2 * seconds / 3600, abs=1e-4)
    assert month["warnings"][0].startswith(f"The oldest GPU data is from {date(26).replace('+00:00', 'Z')},")
    assert (month["step_seconds"], len(month["warnings"])) == (13, 1)


def test_a_coarse_step_is_reported_with_its_error(measure):
    report = measure(PROD)
    assert report["sampled_hours"] == 720
    assert (
        "720.0 hours have no recorded sums, and are sampled every 293 s."
        " There, a job's start or end can be off by that long, which is 0.081 GPU-hours for each of its GPUs."
        " A shorter window is finer."
    ) in report["warnings"]


def test_each_pool_has_its_price(measure):
    assert {row["pool"]: row["price"] for row in measure(PROD)["pools"]} == PRICES | {"notebooks": None}
    assert "price" not in measure(BARE, usage_by="node")["pools"][0]


def test_a_piece_that_the_server_refuses_is_halved_and_no_tick_counts_twice(blocks, tmp_path):
    shutil.copytree(
        blocks, tmp_path / "data", ignore=shutil.ignore_patterns("lock", "wal", "chunks_head", "queries.active")
    )
    ticks, promql = grid.Grid.between(START + DAY, START + 2 * DAY, 293), 'up{job="gpufleet-node", node="t4-1"} * 1'
    with serving(tmp_path, "--query.max-samples=100") as url:
        server = prometheus_source.find({}, description.parse({"prometheus_url": url}))
        sums, values = grid.over_time(server, "sum", promql, ticks), grid.at_each_tick(server, promql, ticks)
        with pytest.raises(FleetError, match=r"gpufleet_prometheus_url cannot be queried.*parse error"):
            grid.over_time(server, "sum", "(", ticks)
    assert min(len(sums), len(values)) > 2
    assert sum(value for _, value in sums) == ticks.size
    assert [tick for _, part in values for tick, _ in part] == list(range(ticks.size))


def playbook(*arguments):
    command = [
        Path(sys.executable).with_name("ansible-playbook"),
        "-i",
        "localhost,",
        "playbooks/usage.yml",
        *arguments,
    ]
    environment = os.environ | {"ANSIBLE_SHOW_CUSTOM_STATS": "1"}
    return subprocess.run(
        command,
        cwd=Path(__file__).parents[3],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )


def test_the_playbook_needs_only_a_url_and_writes_its_files_in_check_mode(url, tmp_path):
    settings = {
        "prometheus_url": url,
        "prometheus_selector": 'cluster="prod"',
        "report_dir": str(tmp_path),
        "usage_window": "5m",
        "usage_end": date(29),
    }
    ran = playbook("--check", "-e", json.dumps({f"gpufleet_{name}": value for name, value in settings.items()}))
    assert ran.returncode == 0, ran.stdout + ran.stderr
    for text in ("changed=0", "NAMESPACE", "TOTAL", "gpufleet_usage", str(tmp_path / "usage.html")):
        assert text in ran.stdout
    report = json.loads((tmp_path / "usage.json").read_text())
    assert (report["format"], report["totals"]["physical_gpu_hours"]) == (1, pytest.approx(4 * 5 / 60, abs=0.001))
    with (tmp_path / "usage.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["namespace", *FIGURES]
    assert sum(float(row["allocated_gpu_hours"]) for row in rows) == pytest.approx((2 + 5 / 7) * 5 / 60, abs=0.001)
    assert "<h1>" in (tmp_path / "usage.html").read_text()


def test_the_playbook_refuses_limit():
    ran = playbook("--limit", "localhost")
    assert ran.returncode and "gpufleet_only_nodes" in ran.stdout
