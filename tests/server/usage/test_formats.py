import csv
import io

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.usage import fit, formats, grid, presence
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.usage.census import Share
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.usage.holders import Holder, Piece, Use
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.usage.ledger import Ledger
from ansible_collections.gpufleet.cluster.plugins.plugin_utils import _usage_page
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from tests.server.usage.history import H100, HOSTILE


def report_of(pods, pool="training", prices=None):
    """Each pod holds a GPU for ten hours, a tenth busy. One more GPU is free, and one is lost."""
    ledger = Ledger("pod", {pool: 2} if prices is None else prices, [grid.Span(0, 36000)])
    uses = {Holder("n1", "ml", pod, "", H100, ""): Use(10, 10, 10, 1, 1000, 0.1, 2**30, 1) for pod in pods}
    piece = Piece(uses, {"n1": 1000 * len(pods)}, {})
    ledger.add(0, 36000, 1, {"n1": Share(pool, 10 * len(pods) + 20, 10 * len(pods) + 10)}, piece)
    totals = {"physical_gpu_hours": 10 * len(pods) + 20, **ledger.figures(ledger.totals)}
    start = "2026-06-01T00:00:00Z"
    return {
        **{
            "fleet": pool,
            "start": start,
            "end": "2026-06-01T10:00:00Z",
            "not_covered_hours": 0,
            "only": [pool],
            "by": "pod",
            "group": ledger.group,
            "warnings": [pool],
        },
        **{
            "totals": totals,
            "rows": ledger.sorted_rows(),
            "pools": ledger.pool_rows(),
            "periods": [{"start": start, "hours": 10, **totals}],
        },
        "would_fit": ledger.would_fit(),
    }


@given(st.integers(1_700_000_000, 1_800_000_000), st.integers(60, 40 * 86400), st.integers(0, 56000))
def test_the_pieces_have_each_tick_of_the_window_once(start, window, devices):
    span = grid.Span(start, start + window)
    step = grid.step_for(span, window, devices)
    parts = map(grid.Sampled.of(span, step).within, grid.periods(span, step))
    pieces = [part.grid for part in parts if part]
    assert step == 13 or step < window / 400
    ticks = [tick for piece in pieces for tick in range(piece.first, piece.last + 1, step)]
    assert ticks == list(range(start + step - start % step, start + window + 1, step))


@pytest.mark.parametrize(
    ("model", "profile", "use", "fits"),
    [
        (H100, "", Use(10, 10, 10, 1, 0, 0.1, 9 * 2**30, 1), "2g.20gb"),
        (H100, "", Use(10, 10, 10, 1, 0, 0.9, 2**30, 1), None),
        (H100, "", Use(20, 20, 20, 1, 0, 0.1, 2**30, 2), None),
        (H100, "", Use(10, 10, 10, 1, 0, 0.1, -1, 1), None),
        (H100, "3g.40gb", Use(7, 3, 3, 0.1, 0, 0.1, 2**30, 1), "1g.10gb"),
        ("NVIDIA A30", "", Use(10, 10, 10, 1, 0, 0.2, 2**30, 1), "1g.6gb"),
        ("nvidia a30", "", Use(10, 10, 10, 1, 0, 0.2, 2**30, 1), "1g.6gb"),
    ],
)
def test_a_slice_is_suggested_only_to_a_pod_with_one_device_whose_peaks_fit(model, profile, use, fits):
    assert (fit.suggest(model, profile, use, 0) or {}).get("fits") == fits


def test_the_recorded_count_shows_a_gpu_that_was_lost_before_the_history():
    node = presence.Node(2)
    node.visible[0], node.listed[0], node.listed[1] = 7, 8 * presence.RECORDED_CARD, 8 * presence.RECORDED_CARD
    assert presence.cards(node, [0, 0], 2, 0) == [8, 8]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@A1", "\t=1", " =1", "a;=1", "a\r\n=1", HOSTILE])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_no_cell_is_a_formula(name, separator):
    cells = [
        cell
        for row in csv.reader(io.StringIO(formats.as_csv(report_of([name])), newline=""), delimiter=separator)
        for cell in row
    ]
    assert any("'" in cell for cell in cells)
    assert [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))] == []


def test_the_table_fits_a_screen_keeps_the_rows_of_no_pod_and_cannot_steer_the_terminal():
    table = formats.table(report_of([f"job\x1b[2J{number}" for number in range(100)]))
    lines = table.splitlines()
    assert len(lines) < 35 and "\x1b" not in table and "80 more rows" in table
    assert [line.split() for line in lines[22:25]] == [
        ["(unallocated)", "0.0", "0.0", "0.0", "10.0", "0.0", "0.0", "20.00"],
        ["(unknown)", "0.0", "0.0", "0.0", "0.0", "10.0", "0.0", "20.00"],
        ["TOTAL", "1,000.0", "100.0", "900.0", "10.0", "10.0", "100.0", "2,040.00"],
    ]


def test_the_table_rounds_no_hours_to_nothing():
    report = report_of(["a"])
    report["totals"]["physical_gpu_hours"] = 0.3333
    report["rows"][0] |= {"allocated_gpu_hours": 0.0248, "busy_gpu_hours": 0.0012, "allocated_cost": 0.004}
    cells = formats.table(report).splitlines()[2].split()
    assert [*cells[1:3], cells[-1]] == ["0.0248", "0.0012", "<0.01"]
    report["totals"]["physical_gpu_hours"] = 5000
    assert formats.table(report).splitlines()[2].split()[1:5] == ["<0.1", "<0.1", "9.0", "0.0"]


@pytest.fixture
def show(open_html):
    return lambda document: open_html(_usage_page.render(document))


def test_the_page_draws_the_hours_to_scale_and_hostile_names_stay_text(show):
    page = show(report_of([HOSTILE, "b"], pool=HOSTILE))
    expect(page.locator("h1")).to_have_text("Cost: 80.00 for 40.0 GPU-hours")
    assert [bar.bounding_box()["height"] for bar in page.locator("#periods i").all()] == pytest.approx(
        [10, 90, 50, 50], abs=1
    )
    expect(page.locator("#fits tbody tr").first).to_contain_text("1g.10gb")
    for place in ("#subtitle", "#warnings", "#rows", "#pools", "#fits"):
        assert HOSTILE in page.locator(place).text_content()
    expect(page.locator("img")).to_have_count(0)


def test_a_teams_page_shows_no_hours_that_its_report_leaves_out(show):
    page = show(report_of(["a"]) | {"namespaces": ["ml"]})
    expect(page.locator("#totals dt")).to_have_text(["Cost", "Busy", "Idle", "Energy"])
    expect(page.locator("#rows th", has_text="Unknown")).to_have_count(0)


@pytest.mark.parametrize("prices", [{}, {"another": 2}])
def test_a_page_without_a_cost_leads_with_the_busy_hours(show, prices):
    expect(show(report_of(["a", "b"], prices=prices)).locator("h1")).to_have_text("5% of 40.0 GPU-hours were busy")


def test_the_headline_says_which_hours_have_a_price(show):
    report = report_of(["a"])
    report["pools"] += report_of(["b"], pool="free", prices={"training": 2})["pools"]
    report["totals"]["physical_gpu_hours"] = 60
    expect(show(report).locator("h1")).to_have_text("Cost: 60.00 for 30.0 of 60.0 GPU-hours")


@pytest.mark.parametrize("by", ["pod", "pool"])
def test_a_phone_shows_each_cost_and_the_price_without_scrolling(show, by):
    report = report_of(["trainer-56fc59978b-8n8k9"], prices={"training": 1234.125})
    if by == "pool":
        report |= {"by": by, "group": [by], "rows": [{"pool": "training", **report["totals"]}]}
    page = show(report)
    page.set_viewport_size({"width": 390, "height": 800})
    price, costs = (page.locator(f'td[data-label="{title}"]:visible') for title in ("Price/GPU-hour", "Cost"))
    expect(price).to_have_text(["1,234.125"])
    expect(costs.first).to_have_text("37,023.75")
    assert max(cell.evaluate("cell => cell.getBoundingClientRect().right") for cell in [price, *costs.all()]) < 378


def test_the_page_says_how_exact_its_sampled_hours_are(show):
    page = show(report_of(["a"]) | {"sampled_hours": 0.4, "step_seconds": 293})
    expect(page.locator("footer")).to_contain_text("0.40 hours are sampled every 293 s")


def test_the_charts_dates_start_with_the_oldest_data(show):
    page = show(report_of(["a"]) | {"not_covered_hours": 8})
    expect(page.locator("#dates span")).to_have_text([f"2026-06-01 {hour}:00" for hour in ("08", "09", "10")])


def test_many_rows_are_drawn_in_pages_sorted_and_filtered(show):
    page = show(report_of([f"job-{number}-x" for number in range(1000)]))
    rows = page.locator("#rows tbody tr")
    expect(rows).to_have_count(50)
    page.click("#rows .more")
    expect(rows).to_have_count(100)
    page.locator("#rows th button", has_text="Unknown").click()
    expect(rows.first).to_contain_text("(unknown)")
    page.fill("#filter", "JOB-731-x")
    expect(rows).to_have_count(1)
