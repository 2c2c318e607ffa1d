from pathlib import Path

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base import reports
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.checks.check import Check
from ansible_collections.gpufleet.cluster.plugins.plugin_utils import _accept_page
from playwright.sync_api import expect

from tests.support.accept_reports import broken_fleet, entry, gpu, hostile_fleet, lone_gpu, mixed_fleet, rating, report

HOSTILE = "</script><img src=x onerror=alert(1)><!--$data \u2028"


@pytest.fixture
def show(open_html, tmp_path):
    def show(document):
        page = Path(_accept_page.write_beside(reports.save(str(tmp_path), "accept.json", reports.dump(document))))
        assert page == tmp_path / "accept.html"
        return open_html(page.read_text(encoding="utf-8"))

    return show


def chart(page, title):
    return page.locator("figure", has=page.get_by_text(title, exact=True)).first


def test_each_node_that_was_not_accepted_has_its_findings_and_remedies(show):
    page = show(mixed_fleet())
    expect(page.locator("header.fail h1")).to_have_text("2 of 5 nodes accepted")
    expect(page.locator("#totals dd")).to_have_text(["1", "1", "1", "5"])
    cards = {
        "#rejected": ["slow pool training", "failacceptance.speed: GPU 1 is slow", "Remedy: Check its cooling"],
        "#unproven": [
            "mute pool training",
            "the load did not start",
            "unknownacceptance.results: no image",
            "Remedy: Mirror the image",
        ],
        "#skipped": ["busy pool training", "warnacceptance.node: runs ml/train", "Remedy: Run accept again"],
        "#others": ["warngpu.throttling on good: GPU 0 is hot", "Remedy: Clean the fans"],
    }
    for section, lines in cards.items():
        expect(page.locator(f"{section} article p")).to_have_text(lines)


def test_a_finding_that_the_nodes_message_quotes_is_shown_once(show):
    slow = Check("acceptance.speed", "fail", "GPU 1 is slow", node="a")
    page = show(report([entry("a", "rejected", "GPU 1 is slow. It stays cordoned")], checks=[slow]))
    lines = ["a pool training", "It stays cordoned", "failacceptance.speed: GPU 1 is slow"]
    expect(page.locator("#rejected article p")).to_have_text(lines)


def test_the_gpus_are_ranked_and_what_has_no_verdict_or_did_not_run_is_said(show):
    page = show(mixed_fleet())
    expect(page.locator("td.score")).to_have_text(["80.0%", "98.0%", "100.0%", "100.0%", "no verdict"])
    expect(page.locator("tbody tr").first).to_contain_text("slow, GPU 1serial Sslowx1")
    expect(page.locator("td.slow")).to_have_text(["2,400slow, 80.0%"])
    gaps = [
        "No verdict on speed for 1 GPU",
        "The test load did not run on 1 node",
        "The test dcgm did not run on 1 node",
    ]
    expect(page.locator("#gaps b")).to_have_text(gaps)
    expect(page.locator("#gaps .name")).to_have_text(["lone", "mute", "lone"])


def test_a_spread_draws_the_outlier_apart_from_its_peers_and_names_it(show):
    page = show(mixed_fleet())
    expect(page.locator(".group h3")).to_have_text(["NVIDIA H100 80GB HBM3, 700 W 4 GPUs", "NVIDIA L4, 72 W 1 GPU"])
    expect(page.locator(".outlier")).to_have_text(["slow, GPU 12,400 · 80.0%"])
    memory = chart(page, "Memory bandwidth")
    expect(memory.locator(".axis span")).to_have_text(["2,400", "3,300"])
    slow, usual, peers = (memory.locator(part).bounding_box() for part in ("i.fail", "i.usual", ".mark.peers"))
    assert slow["x"] < usual["x"] < peers["x"] < usual["x"] + usual["width"]
    assert usual["height"] == pytest.approx(3 * slow["height"], abs=1)


def test_copies_are_drawn_by_pool_and_an_all_reduce_by_node(show):
    gpus = [
        gpu(node, index, pool=pool, all_reduce=rating(rate, peers=400.0))
        for node, pool, rate in [("a", "east", 400.0), ("b", "east", 200.0), ("c", "west", 400.0)]
        for index in range(2)
    ]
    page = show(report(gpus=gpus))
    expect(chart(page, "Arithmetic")).to_contain_text("6 GPUs")
    expect(chart(page, "Peer copies, pool west")).to_contain_text("2 GPUs")
    expect(chart(page, "All-reduce, pool east")).to_contain_text("2 nodes")
    expect(page.locator(".outlier b")).to_have_text(["b"])


def test_one_gpu_is_drawn_and_never_called_fast_enough(show):
    page = show(report([entry("a")], [lone_gpu("a")]))
    expect(page.locator("h1")).to_have_text("1 of 1 node accepted")
    expect(page.locator("section:visible")).to_have_count(3)
    expect(page.locator("figure i.unjudged:visible")).to_have_count(5)
    expect(page.locator("figure > p")).to_have_text(["No verdict: too few peers, and no earlier results."] * 5)
    expect(page.locator(".mark")).to_have_count(0)


def test_rates_of_zero_are_drawn(show):
    page = show(report(gpus=[gpu("a", memory=rating(0.0, peers=3000.0), peer=rating(0.0))]))
    expect(page.locator(".outlier")).to_have_text(["a, GPU 00.0 · 0.0%"])
    expect(chart(page, "Peer copies").locator("i")).to_be_visible()


def test_nodes_that_were_skipped_for_one_reason_share_a_card(show):
    page = show(report([entry(f"n{number}", "skipped", "The time was up.") for number in range(40)]))
    expect(page.locator("h1")).to_have_text("0 of 40 nodes accepted")
    expect(page.locator("article")).to_have_count(1)
    page.click("article .more")
    expect(page.locator(".name")).to_have_count(40)
    expect(page.locator(".more")).to_have_count(0)
    expect(page.locator("#ranking")).to_contain_text("No GPU ran the load.")


def test_eight_thousand_slow_gpus_are_drawn_in_pages_and_filtered(show):
    page = show(broken_fleet())
    assert page.locator("*").count() < 2000
    expect(page.locator(".outlier b")).to_have_text(["n0, GPU 0", "n0, GPU 1", "n0, GPU 2"])
    expect(page.locator("figure .more")).to_have_text("Show more (7,997 left)")
    page.click("#ranking .more")
    expect(page.locator("tbody tr")).to_have_count(75)
    page.fill("#filter", "sN731X4")
    expect(page.locator("#rejected .name")).to_have_text(["n731"])
    expect(page.locator("tbody td:first-child")).to_have_text(["5,853"])


def test_hostile_names_and_messages_stay_text(show):
    page = show(hostile_fleet(HOSTILE))
    for place in ("#subtitle", "#rejected", "#others", "#gaps", "h3", ".outlier", "#ranking"):
        assert HOSTILE in page.locator(place).text_content()
    expect(page.locator("img")).to_have_count(0)
