"""Half a day of a small fleet, whose sums the real rules record: alone, through mishaps, in shards and in replicas."""

import functools
from collections import defaultdict
from itertools import accumulate, pairwise
from typing import NamedTuple

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.usage import coverage, holders, run
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.usage.grid import Span
from hypothesis import given
from hypothesis import strategies as st

from tests.server.monitoring.test_managed_stores import Store
from tests.server.usage import history, ruler
from tests.server.usage.history import DAY, H100, SEVEN, START, T4, Card, Cluster, Device, Node, date
from tests.server.usage.test_history import assert_true_to_history

HOUR = 1 / 24
END = 14 * HOUR
SINCE, UNTIL = 0.9 * HOUR, 13.1 * HOUR
WINDOW = {"usage_window": round((UNTIL - SINCE) * DAY), "usage_end": date(UNTIL), "usage_by": "pod"}
# The pods are short, so that five minutes which are lost or counted twice show in one of them.
JOBS = [
    Card(0, hour * HOUR, until * HOUR, 300 + 20 * hour, [Device((f"ml/job-{hour}",), 0.9 - hour / 50, 70)])
    for hour, until in pairwise((0, 3, 6.5, 8.5, 11, 14))
]
TRAINING = Node(
    "h100-1",
    "training",
    H100,
    80,
    [
        *JOBS,
        Card(1, 0, 9 * HOUR, 120, [Device(("ml/small",), 0.2, 12)]),
        Card(1, 9 * HOUR, END, 0, []),
        Card(2, 0, END, 280, SEVEN),
    ],
    outages=((10.2 * HOUR, 11.4 * HOUR),),
)
NOTEBOOKS = Node(
    "t4-1",
    "notebooks",
    T4,
    16,
    [
        Card(0, 0, END, 60, [Device(("lab/a", "lab/b"), 0.1, 1)]),
        Card(1, 0, 7.3 * HOUR, 30, [Device(("lab/c",), 0.2, 3)]),
        Card(1, 7.3 * HOUR, END, 50, [Device(("lab/unnamed",), 0.5, 3, named=False)]),
        *(Card(index, 0, END, 20, [Device(("lab/wide",), 0.01, 0.1)]) for index in (2, 3)),
    ],
)
# It joins, reports only after a while, and leaves.
BURST = Node(
    "burst-1",
    "training",
    H100,
    80,
    [Card(0, 2.1 * HOUR, 12.2 * HOUR, 600, [Device(("ml/sweep",), 0.8, 50)])],
    outages=((2.1 * HOUR, 3.7 * HOUR),),
)
AT_REST = [Card(0, 0, END, 70, [Device(("ml/asleep",), named=False)]), Card(1, 0, END, 70, [Device()])]
REQUESTS = Node("h100-2", "training", H100, 80, AT_REST, kube_state=True)
NODES = (TRAINING, NOTEBOOKS, BURST, REQUESTS)


def at(hour):
    return START + round(hour * 3600)


def every(seconds, since=0, until=14):
    return tuple(range(at(since), at(until), seconds))


class Source(NamedTuple):
    """One Prometheus, and its moments."""

    nodes: tuple = (0, 1, 2, 3)
    scrapes: tuple = every(30)
    quarters: tuple = every(900, 0.07)


def _of_card(node, card):
    about = {"node": node.name, "pool": node.pool, "model": node.model, "uuid": f"{node.name}-{card.index}"}
    yield "gpu:power_watts", about, card.watts
    for number, device in enumerate(card.devices):
        size = int(device.profile[0]) / 7 if device.profile else 1
        labels = about | ({"slice": str(number), "profile": device.profile} if device.profile else {})
        yield "device:memory_used_bytes", labels, device.gib * 2**30
        yield "device:memory_total_bytes", labels, node.gib * size * 2**30
        yield "device:utilisation_ratio", labels, device.load
        for pod in device.pods if device.named else ():
            holder, held = (
                labels | dict(zip(("namespace", "pod"), pod.split("/"), strict=True)),
                size / len(device.pods),
            )
            yield "pod:allocated_gpus", holder, held
            yield "pod:busy_gpus", holder, None if device.load is None else held * device.load
            yield "pod:power_watts", holder, held * card.watts
            yield "pod:memory_used_bytes", holder, device.gib * 2**30


def _of_node(node, day):
    """The series of docs/series.md, and those of the lists, at one moment."""
    cards = [card for card in node.cards if card.first <= day < card.last]
    reporting = [card for card in cards if card.devices and not history.inside(day, node.outages)]
    place = {"node": node.name, "pool": node.pool}
    if cards:
        yield "up", place | {"job": "gpufleet-node"}, 1
    if reporting or (cards and node is not BURST):
        yield "gpufleet:node:physical_gpus", place, len(cards)
    if reporting:
        yield "gpufleet:node:visible_gpus", place, len(reporting)
    for card in reporting:
        yield from ((f"gpufleet:{name}", *rest) for name, *rest in _of_card(node, card))
        yield from history.kube_state(node, card) if node.kube_state else ()


@functools.cache
def _rows(nodes, tenth):
    """Things change only at a tenth of an hour."""
    rows = (row for node in nodes for row in _of_node(NODES[node], (tenth + 0.5) / 10 * HOUR))
    return [(ruler.key(*series), value) for *series, value in [("gpufleet:rules:info", {}, 1), *rows]]


@functools.cache
def _samples(nodes, scrapes):
    found = defaultdict(dict)
    for moment in scrapes:
        for labels, value in _rows(nodes, (moment - START) // 360):
            if value is not None:
                found[labels][moment] = value
    return ruler.marked_stale(found, scrapes)


@functools.cache
def written_by(source):
    samples, running = _samples(source.nodes, source.scrapes), {moment // 60 for moment in source.scrapes}
    minutes = [moment for moment in every(60, 0.001) if moment // 60 in running]
    return samples | ruler.evaluated(samples, minutes, source.quarters)


def write(url, sources):
    """Each source's series, with its external labels. A shard leaves its own off what is a node's and no sum."""
    for series, external in sources:
        for_all = {name: value for name, value in external.items() if name not in ("shard", "shards")}
        shared = {key for key in series if "node" in dict(key) and ":usage:" not in dict(key)["__name__"]}
        ruler.send(url, {key: series[key] for key in shared}, cluster="prod", **for_all)
        ruler.send(url, {key: series[key] for key in series.keys() - shared}, cluster="prod", **external)


def as_shards(*sources):
    count = str(len(sources))
    return [(written_by(source), {"shard": str(at), "shards": count}) for at, source in enumerate(sources)]


@pytest.fixture
def measure(monkeypatch):
    """Gives the report, and the hours for which it read the samples of pods."""
    sampled, read = [], holders.read
    monkeypatch.setattr(holders, "read", lambda *given: sampled.append(given[-1]) or read(*given))

    def measure(*sources, **settings):
        with ruler.empty_store() as url:
            write(url, sources)
            report = run.measure(Store(url), description.parse(WINDOW | settings))
        return report, sum(grid.size * grid.step for grid in sampled) / 3600

    return measure


def assert_true(report, nodes=NODES, outages=()):
    assert_true_to_history(report, Cluster("prod", nodes, outages), SINCE, UNTIL)


def down(moments, since, until):
    """Without those of an outage. The last samples before one count for five more minutes."""
    return tuple(moment for moment in moments if not at(since) - 300 < moment < at(until))


def test_the_sums_give_every_figure(measure):
    report, sampled = measure((written_by(Source()), {}))
    assert_true(report)
    assert sampled < 0.5
    assert report["unattributed_gpu_hours"] == pytest.approx(5.8 + 12.2, rel=0.01)
    assert {row["pod"]: (row["fits"], row["freed_gpu_hours"]) for row in report["would_fit"]} == {
        "small": ("2g.20gb", pytest.approx(8.1 * 5 / 7, rel=0.01)),
        "c": ("1/4 of a shared GPU", pytest.approx(6.4 * 3 / 4, rel=0.01)),
    }
    steady = report["periods"][3:10]
    cards = [sum(bar[f"{state}_gpu_hours"] for state in ("allocated", "unallocated", "unknown")) for bar in steady]
    assert cards == pytest.approx([10] * 7, rel=0.01)


def test_a_month_counts_from_the_first_sample_before_the_sums(measure):
    report, _ = measure((written_by(Source()), {}), usage_window="30d")
    assert_true_to_history(report, Cluster("prod", NODES), 0, UNTIL)
    assert report["not_covered_hours"] == pytest.approx(720 - 13.1, abs=1e-4)
    assert report["sampled_hours"] < 0.75


def test_the_sums_narrow_to_a_pool(measure):
    assert_true(measure((written_by(Source()), {}), only_pools="notebooks")[0], [NOTEBOOKS])


def test_a_node_that_never_reports_has_its_pools_cards_or_a_warning(measure):
    scrapes = every(60)
    lists = [("up", {"job": "gpufleet-node", "node": pool, "pool": pool}) for pool in ("described", "other")]
    others = [("kube_node_info", {"node": "cpu"}), ("gpufleet:rules:info", {})]
    samples = {ruler.key(*series): dict.fromkeys(scrapes, 1) for series in lists + others}
    pool = {"name": "described", "selector": {"pool": "described"}, "expect": {"gpus": 4}}
    report, _ = measure((samples | ruler.evaluated(samples, scrapes, Source().quarters), {}), name="a", pools=[pool])
    assert report["totals"]["unknown_gpu_hours"] == pytest.approx(4 * 12.2)
    assert "No GPU of other ever reported" in report["warnings"][0]


def test_history_from_before_the_sums_and_a_missed_a_shifted_and_a_cut_evaluation(measure):
    quarters = every(900, 2.6, 5) + every(900, 5.35, 7.2) + every(900, 7.2, 9) + every(900, 9.1)
    series = dict(written_by(Source(quarters=quarters)))
    # Prometheus stopped before this evaluation's last rules.
    for labels, values in series.items():
        if dict(labels)["__name__"].endswith((":quarter", "usage:node_power_watts")):
            series[labels] = {moment: value for moment, value in values.items() if moment != at(12.1)}
    report, sampled = measure((series, {}))
    assert_true(report)
    assert 2 < sampled < 3.5


def test_a_restart_an_outage_and_a_changed_interval(measure):
    scrapes = down(every(30, 0, 5.9), 4.5, 5.5) + every(10, 5.9, 6.6) + every(30, 6.6, 7.9) + every(30, 7.95)
    report, sampled = measure((written_by(Source(scrapes=scrapes, quarters=down(Source().quarters, 4.5, 5.5))), {}))
    assert_true(report, outages=((4.5 * HOUR, 5.5 * HOUR),))
    assert sampled < 3
    assert "no data for 1.0 hours" in report["warnings"][0]


def test_replicas_count_once_and_stand_in_for_each_other(measure):
    first = Source(scrapes=down(every(30), 3, 8), quarters=down(Source().quarters, 3, 8))
    second = Source(quarters=every(900, 0.19, 10))
    report, sampled = measure((written_by(first), {"replica": "a"}), (written_by(second), {"replica": "b"}))
    assert_true(report)
    assert sampled < 2


SHARDS = (Source((0, 2)), Source((1, 3), down(every(30), 4, 6), down(every(900, 0.19), 4, 6)))
IN_SHARDS = [TRAINING, BURST, *(node._replace(outages=((4 * HOUR, 6 * HOUR),)) for node in (NOTEBOOKS, REQUESTS))]


def test_shards_have_their_own_moments_and_outages(measure):
    report, sampled = measure(*as_shards(*SHARDS))
    assert_true(report, IN_SHARDS)
    assert sampled < 4


def test_a_shard_without_sums_is_sampled(measure):
    assert_true(measure(*as_shards(Source((0, 2)), Source((1, 3), quarters=())))[0])


def test_nodes_move_from_one_prometheus_to_shards(measure):
    before = Source(scrapes=every(30, 0, 7), quarters=every(900, 0.07, 7))
    after = [Source(nodes, every(30, 7), every(900, 7.1 + nodes[0] / 10)) for nodes in ((0, 2), (1, 3))]
    report, sampled = measure((written_by(before), {}), *as_shards(*after))
    assert_true(report)
    assert sampled < 1.5


QUARTER_ENDS = st.lists(st.sampled_from([900] * 8 + [1, 300, 1000, 1800]), max_size=30).map(
    lambda steps: list(accumulate(steps))
)


@given(st.dictionaries(st.sampled_from("abc"), QUARTER_ENDS), st.data())
def test_each_second_of_a_node_is_in_one_run_or_one_gap(ends, data):
    window = Span(500, 20000)
    seen = st.dictionaries(st.sampled_from(["n1", "n2"]), st.integers(0, 2))
    epochs = coverage.epochs(ends, window)
    found = coverage.choose([coverage.Members({run: data.draw(seen) for run in runs}, set()) for runs in epochs])
    for node, covered in found.covered.items():
        assert {run.span for run, nodes in found.nodes.items() if node in nodes} <= set(covered)
        spans = sorted([*covered, *(gap for gap in found.gaps(window) if not found.covers(node, gap))])
        assert [window.start, *(span.end for span in spans)] == pytest.approx(
            [*(span.start for span in spans), window.end], abs=coverage.JITTER
        )
