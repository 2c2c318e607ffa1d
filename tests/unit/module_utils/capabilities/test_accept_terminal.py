from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.acceptance import terminal
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.checks.check import Check

from tests.support.accept_reports import USUAL, broken_fleet, entry, gpu, hostile_fleet, mixed_fleet, rating, report

MIXED = """\
FAIL: 2 of 5 nodes accepted, 1 rejected, 1 unproven, 1 skipped
Accepted: good, lone (passed every test)
Rejected: slow
Unproven: mute
Skipped: busy
FAIL acceptance.speed on slow: GPU 1 is slow
  Check its cooling
UNKNOWN acceptance.results on mute: no image
  Mirror the image
WARN acceptance.node on busy: runs ml/train
  Run accept again
WARN gpu.throttling on good: GPU 0 is hot
  Clean the fans
NODE  GPU    STATUS  WEAKEST AT                 RATE  OF EXPECTED
slow  GPU 1  fail    memory bandwidth     2,400 GB/s        80.0%
good  GPU 1  pass    arithmetic        58,800 GFLOPS        98.0%
good  GPU 0  pass    arithmetic        60,000 GFLOPS       100.0%
slow  GPU 0  pass    arithmetic        60,000 GFLOPS       100.0%
No verdict on speed for 1 GPU (lone): there are fewer than 3 GPUs of the same kind to compare, and no earlier results
The test load did not run on 1 node (mute): no image
The test dcgm did not run on 1 node (lone): it needs whole GPUs"""


def test_the_table_has_the_counts_the_findings_the_slowest_gpus_and_what_did_not_run():
    assert terminal.table(mixed_fleet()) == MIXED


def test_a_gpu_that_failed_at_full_speed_leads_the_table():
    gpus = [*(gpu("a", index) for index in range(7)), {**gpu("a", 7), "status": "fail"}]
    lines = terminal.table(report([entry("a", "rejected")], gpus)).splitlines()
    assert [line.split()[2:4] for line in lines[-4:]] == [["7", "fail"], ["0", "pass"], ["1", "pass"], ["2", "pass"]]


def test_the_verdict_names_the_finding_that_decides_it():
    counts = "FAIL: 2 of 5 nodes accepted, 1 rejected, 1 unproven, 1 skipped"
    assert terminal.verdict(mixed_fleet()) == f"{counts}. acceptance.speed on slow: GPU 1 is slow."
    assert terminal.verdict(report([entry("a")], [gpu("a")])) == "PASS: 1 of 1 node accepted."


def test_a_run_that_tested_nothing_says_so():
    busy = report([entry("a", "skipped")], checks=[Check("acceptance.node", "warn", "is busy.", node="a")])
    assert terminal.verdict(busy) == "WARN: 0 of 1 node accepted, 1 skipped. acceptance.node on a: is busy."
    assert terminal.table(report()) == "UNKNOWN: 0 of 0 nodes accepted"


def test_each_kind_of_missing_verdict_has_its_line_and_a_gpu_with_two_profiles_counts_once():
    sliced = [gpu("a", group=profile, all_reduce=rating(400.0)) for profile in ("1g.10gb", "3g.40gb")]
    lines = terminal.table(report([entry("a"), entry("b")], [*sliced, gpu("b", **dict.fromkeys(USUAL))])).splitlines()
    assert lines[-2].startswith("No verdict on all-reduce for 1 GPU (a): only GPUs in the same slot are compared")
    assert lines[-1] == "No verdict on speed for 1 GPU (b): the load measured no speeds"


def test_eight_thousand_slow_gpus_fit_one_screen_that_counts_what_it_leaves_out():
    lines = terminal.table(broken_fleet()).splitlines()
    assert len(lines) <= 24
    assert lines[1] == "Rejected: n0, n1, n2, n3, n4 and 995 more"
    assert "The report has 994 more kinds of finding." in lines
    assert lines[-1] == "The report has 997 more like these."


def test_text_from_the_cluster_cannot_steer_or_flood_the_terminal():
    fleet = hostile_fleet("\x1b[2J\nPASS: \r" + "x" * 5000)
    lines = [*terminal.table(fleet).split("\n"), terminal.verdict(fleet)]
    assert all(line.isprintable() and len(line) < 300 and not line.startswith("PASS") for line in lines)
