import json

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description.pools import Pool
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.checks.check import Check
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.versioned import write_record
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify import saved
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Case, Gap
from ansible_collections.gpufleet.cluster.plugins.modules import verify
from ansible_collections.gpufleet.cluster.plugins.plugin_utils import _page
from playwright.sync_api import expect

from tests.support import release
from tests.support.evidence import HEALTH, evidence, exporter_pod, judged, node, with_host

HOSTILE = "</script><img src=x onerror=alert(1)><!--$data \u2028"
NO_AGENT = Gap("skipped", "no agent")
LOST = {"error": "the GPU has fallen off the bus. Reboot", "uuid": None, "health": None, "processes": None}
QUARANTINE = {"reason": "quarantine", "phase": "cordoned", "touched": False, "quarantine": {"reason": None, "since": 1}}
QUARANTINED = node(cordoned=True, annotations={"gpufleet/maintenance": write_record(QUARANTINE)})
SIGNS = {"pass": "✓", "warn": "!", "unknown": "?", "fail": "✕", "skipped": "\N{EN DASH}"}


@pytest.fixture
def show(open_html):
    return lambda document: open_html(_page.render(document))


@pytest.fixture
def run(tmp_path):
    def run(*nodes, **settings):
        (tmp_path / "saved.json").write_text(saved.dump(Case("prod", list(nodes), [])))
        usual = {"verify_from_evidence": str(tmp_path / "saved.json"), "report_dir": str(tmp_path)}
        verify.work({"settings": {**usual, **settings}}, False)
        return json.loads((tmp_path / "verify.json").read_text())

    return run


def statuses(page):
    """Each device's, by its colour. Its sign must say the same."""
    found = page.locator(".device").evaluate_all("all => all.map((device) => device.classList[1])")
    assert page.locator(".device .sign").all_text_contents() == [SIGNS[status] for status in found]
    return found


def part(page, title):
    return page.locator("dialog section", has=page.get_by_role("heading", name=title))


def past(uuid, text):
    event = {"time": "2027-01-03T10:00:00Z", "kind": "repair", "step": "reset", "outcome": "failed", "node": text}
    return [{"node": "n1", "uuid": uuid, "events": [{**event, "findings": [text]}], "earlier": 2}]


def test_the_page_shows_the_verdict_the_broken_link_and_each_device(show):
    moved_root = evidence(exported=[[], []], exporter=exporter_pod("/var/lib/kubelet"))
    page = show(judged(moved_root, evidence([["b"], ["c"]], sliced=True, node=node("n2"))))
    expect(page.locator("h1")).to_have_text("Verification failed")
    expect(page.locator(".finding")).to_contain_text("/data/kubelet/pod-resources")
    expect(page.locator(".link.fail")).to_have_text("The exporter namesno pod")
    expect(page.locator(".link.pass")).to_have_text(["NVML seesml/a", "The kubelet gave it toml/a"])
    expect(page.locator(".device")).to_have_text(["✕GPU 0 · 90%≠a", "✓GPU 1 · 90%no pod", "✓1g.12gb=b", "✓1g.12gb=c"])
    page.locator(".sliced .device").last.click()
    expect(page.locator("dialog")).to_contain_text("MIG-1")


def test_a_device_has_the_colour_of_its_worst_finding_and_what_was_not_checked_is_not_green(show):
    unmeasured = evidence(driver={"xids": None})
    for gpu in unmeasured.gpus:
        gpu["health"] = dict.fromkeys(HEALTH)
    cases = {
        "a failed remapping": (evidence(health={"remap_failed": 1}), "pass fail"),
        "a pending one, under MIG": (evidence(sliced=True, health={"remap_pending": 1}), "warn warn"),
        "in quarantine": (evidence(health={"remap_failed": 1}, node=QUARANTINED), "pass fail"),
        "a lost GPU": (evidence(gpu=LOST), "pass fail"),
        "a lost GPU that nothing names": (evidence(gpu=LOST, scrape=NO_AGENT, stored=NO_AGENT), "pass fail"),
        "a GPU that only the bus shows": (evidence(driver={"pci_gpus": 3}), "pass pass fail"),
        "a fault of no one GPU": (evidence(driver={"library": "570.1.2"}), "fail fail"),
        "one slice of a GPU": (evidence(sliced=True, exported=[["a"], ["x"]], host=NO_AGENT), "skipped fail"),
        "an exporter with no health": (evidence(host=NO_AGENT), "skipped skipped"),
        "NVML with no health": (unmeasured, "skipped skipped"),
        "a cordon": (evidence(node=node(cordoned=True)), "pass pass"),
    }
    drawn = {name: " ".join(statuses(show(judged(given)))) for name, (given, __) in cases.items()}
    assert drawn == {name: expected for name, (__, expected) in cases.items()}


def audited(**changes):
    """A node whose exporter tells of the GPUs' health."""
    return judged(evidence(host=NO_AGENT, values={"DCGM_FI_DEV_ECC_DBE_VOL_TOTAL": 0}, **changes))


def test_no_tile_is_green_while_it_may_be_the_one_that_the_exporter_does_not_name(show):
    page = show(audited(allocated=[["a"], ["b"], []], exported=[["a"], [], []]))
    assert statuses(page) == ["pass", "unknown", "unknown"]
    expect(page.locator(".pool h3")).to_contain_text("1 known to be held, 2 not known")
    expect(page.locator("#totals")).to_contain_text("devices with findings2holder unknown2known to be held by pods1")
    page.locator(".device").last.click()
    expect(part(page, "Findings")).to_contain_text("ml/b holds 1 of this node's devices")


def test_a_device_in_use_that_names_no_pod_is_not_green_and_its_node_passes(show):
    page = show(audited())
    assert statuses(page) == ["pass", "skipped"]
    expect(page.locator(".device").last).to_contain_text("GPU 1 · 90%?not known")
    expect(page.locator(".node > p")).to_have_text("passn1")
    page.locator(".device").last.click()
    expect(part(page, "Findings")).to_contain_text("the exporter shows GPU 1 in use")


def test_a_share_of_another_allocator_is_not_proven(show):
    shared = evidence([["a", "b"]])
    expect(show(judged(shared)).locator(".device .mark")).to_have_text("=")
    unfollowed = shared.check("attribution.allocator", "skipped", "HAMi has given GPUs to ml/a")
    expect(show(judged(shared, observed=[unfollowed])).locator(".device .mark")).to_have_text("?")


def test_the_keyboard_opens_a_devices_findings_pods_readings_inventory_and_history(show):
    page = show(judged(evidence([["a"], ["b"]], health={"remap_failed": 1}), history=past("GPU-1", "old")))
    page.locator(".node .name").focus()
    for key in ("Tab", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#detail-title")).to_have_text("n1, GPU 1")
    expect(part(page, "Findings").locator("code")).to_have_text(
        "ansible-playbook gpufleet.cluster.quarantine -e gpufleet_only_nodes=n1"
    )
    expect(part(page, "Pods")).to_contain_text("Held byml/b")
    expect(part(page, "Readings")).to_contain_text("Row remapping failedyes")
    expect(part(page, "Inventory")).to_contain_text("Serial1650000000001")
    expect(part(page, "History")).to_contain_text("Repair: GPU reset on old, 2027-01-03 10:00:00 UTC")
    for key in ("Escape", "Home", "Enter"):
        page.keyboard.press(key)
    expect(part(page, "History")).to_contain_text("No acceptance test, quarantine or repair is recorded")


def test_what_was_not_read_is_said_and_is_never_zero(show):
    page = show(judged(evidence(host=NO_AGENT)))
    expect(page.locator("#totals")).to_contain_text("not checked2")
    expect(page.locator("#nodes tbody")).to_contain_text("GPU health not checked")
    page.locator(".device").first.click()
    expect(part(page, "Readings")).to_contain_text("Temperature40 °CPowernot reported")
    expect(part(page, "History")).to_contain_text("The history was not read.")


def test_the_table_of_nodes_is_sorted_and_filtered(show):
    sliced = evidence(sliced=True, node=node("n2"))
    sliced.node["status"]["nodeInfo"] = {"kernelVersion": "6.8.0-45"}
    owners = {"training": {"plugin": "gpufleet", "mig": "gpufleet", "exporter": "external"}}
    page = show(judged(evidence(node=QUARANTINED), sliced, owners=owners))
    expect(page.locator("#nodes tbody tr").last.locator("td")).to_have_text(
        [
            *("n2", "pass", "in service", "training", "1 \xd7 NVIDIA A100-SXM4-80GB", "580.105.08", "6.8.0-45"),
            *("2 \xd7 1g.12gb", "gpufleet: plugin, MIG; external: exporter"),
        ]
    )
    page.locator("#nodes th button", has_text="Layout").click()
    expect(page.locator("#nodes .name")).to_have_text(["n2", "n1"])
    page.fill("#filter", "quarantined")
    expect(page.locator("#nodes .name")).to_have_text(["n1"])


def test_a_check_that_failed_here_and_was_skipped_there_has_both_places(show):
    page = show(judged(evidence(exported=[[], []]), evidence([[], []], node=node("idle"))))
    expect(page.locator("#skipped li", has_text="attribution.exporter").locator("p")).to_have_text(
        ["Skipped on idle: no pod held a device here for long enough to be checked", "Also: fail on n1"]
    )


def test_the_changes_since_a_baseline_are_shown_and_what_was_not_checked_is_not_fixed(show, run, tmp_path):
    def machine(name, **changes):
        return evidence(node=node(name), **changes)

    bad = {"health": {"remap_failed": 1}}
    first = run(machine("n1"), machine("n2", **bad), machine("n3", **bad), machine(HOSTILE))
    expect(show(first).locator("#changes")).to_be_hidden()
    upgraded = with_host(machine("n2"), nvml={"driver_version": "590.1.2"})
    nodes = machine("n1", **bad), upgraded, machine("n3", host=NO_AGENT)
    page = show(run(*nodes, verify_baseline=str(tmp_path / "verify.json")))
    lines = {
        "New findings": "failgpu.remapping on n1",
        "Fixed": "was fail, now passgpu.remapping on n2",
        "Not checked this time": "was fail, now not checkedgpu.remapping on n3",
        "Drivers": "580.105.08 → 590.1.2 on n2",
        "Nodes": f"{HOSTILE} is gone from the pool training",
    }
    for title, line in lines.items():
        assert line in page.locator("#changes article", has=page.locator("h3", has_text=title)).text_content()


def test_a_teams_page_draws_its_own_devices_and_any_faulty_gpu(show, run):
    page = show(run(evidence([["a"], [], []], health={"remap_failed": 1}), only_namespaces="ml"))
    expect(page.locator("#subtitle")).to_contain_text("Only the namespaces ml")
    assert statuses(page) == ["pass", "fail"]


def test_a_released_report_is_drawn_with_its_hardware_findings(show):
    document = json.loads((release.GOLDEN / "stored/verify.json").read_text())
    card = next(device["parent"] for device in document["devices"] if device["parent"])
    check = next(check for check in document["checks"] if (check["id"], check["node"]) == ("gpu.ecc", "a100-1"))
    check |= {"status": "fail", "device": card}
    page = show(document)
    assert statuses(page) == ["fail"] * 7 + ["pass"] * 2
    expect(page.locator("#nodes tbody tr")).to_have_count(3)
    expect(page.locator("#nodes")).not_to_contain_text("in service")
    page.locator(".device").first.click()
    expect(part(page, "Inventory")).to_contain_text(card)


def test_hostile_names_and_messages_stay_text(show):
    document = judged(
        evidence(exported=[[], []], node=node(HOSTILE), gpu={"name": HOSTILE}),
        observed=[Check("node.pool", status, HOSTILE, HOSTILE, HOSTILE) for status in ("fail", "skipped")],
        history=past("GPU-0", HOSTILE),
    )
    document["fleet"] = HOSTILE
    document["devices"][0] |= {
        "pods": [HOSTILE],
        "profile": HOSTILE,
        "chain": {**document["devices"][0]["chain"], "exporter": [HOSTILE]},
    }
    page = show(document)
    page.locator(".device").first.click()
    for place in ("#subtitle", "#findings", "#pools", "#nodes", "#skipped", "dialog", "dialog li"):
        assert HOSTILE in page.locator(place).text_content()
    expect(page.locator("img")).to_have_count(0)


def test_a_thousand_nodes_are_mapped_drawn_in_pages_and_filtered(show):
    healthy = judged(evidence([[f"job{index}"] for index in range(56)], sliced=True))
    document = judged(evidence(exported=[[], []], node=node("broken")))
    for number in range(999):
        for key in ("checks", "gpus", "nodes"):
            document[key] += [{**row, "node": f"n{number}"} for row in healthy[key]]
        document["devices"] += [
            {**row, "node": f"n{number}", "pods": [f"ml/job-{number}-x"]} for row in healthy["devices"]
        ]
    page = show(document)
    expect(page.locator(".overview button")).to_have_count(1000)
    expect(page.locator(".node")).to_have_count(24)
    expect(page.locator("#nodes tbody tr")).to_have_count(25)
    expect(page.locator(".name").first).to_have_text("broken")
    page.locator("#pools .more").click()
    expect(page.locator(".node")).to_have_count(48)
    page.fill("#filter", "JOB-731-x")
    expect(page.locator(".node .name")).to_have_text(["n731"])
    page.fill("#filter", "")
    page.check("#problems")
    expect(page.locator(".node .name")).to_have_text(["broken"])


def test_many_small_pools_share_one_page_of_cards(show):
    page = show(judged(*(evidence(node=node(f"n{number}"), pool=Pool(f"p{number // 5}", {})) for number in range(70))))
    expect(page.locator(".node")).to_have_count(24)
    expect(page.locator("#pools > div > .more")).to_have_text("Show more (2 left)")


def test_a_serial_finds_its_node_and_its_finding_and_stays_text(show):
    odd = evidence(node=node("n2"), health={"remap_failed": 1})
    odd.gpus[1]["inventory"]["serial"] = "<i>4411</i>"
    page = show(judged(evidence(exported=[[], []]), odd))
    page.fill("#filter", "4411")
    expect(page.locator(".finding")).to_contain_text("gpu.remapping")
    page.locator(".node .name").click()
    expect(page.locator("#detail-title")).to_have_text("n2")
    expect(page.locator("#detail-body")).to_contain_text("GPU 1 NVIDIA A100-SXM4-80GB, serial <i>4411</i>, VBIOS 92")
