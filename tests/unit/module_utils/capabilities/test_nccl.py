"""nccl-tests. The made-up output has the forms that its source prints."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.acceptance import nccl_checks, nccl_output

from tests.support.evidence import node
from tests.support.vendor_tests import Pods, machine, statuses

GIB = 2**30
INFO = "gpufleet-probe-1a2b3c-0:1:40 [1] NCCL INFO"


@pytest.fixture
def pods(monkeypatch):
    return Pods(monkeypatch)


def row(size=8 * GIB, bus="230.50", wrong="0", root="      -1", within=""):
    start = f"{size:12} {size // 4:13}     float     sum{root}"
    return f"{start}  1.2e+07  131.71  {bus}  {wrong}{within}  65001  131.00  229.25  {wrong}\n"


def table(*rows, column="#wrong", footer="0 OK"):
    return (
        "# Collective test starting: all_reduce_perf\n"
        f"{INFO} Using network Socket\n"
        f"#  size  count  type  redop  root  time  algbw  busbw  {column}  time  algbw  busbw  {column}\n"
        f"{''.join(rows or [row()])}"
        f"# Out of bounds values : {footer}\n"
        "# Avg bus bandwidth    : 56.4 \n#\n"
        "# Collective test concluded: all_reduce_perf\n"
    )


def failure(words):
    return (
        f"# Using devices\nnode: Test CUDA failure common.cu:502 '{words}'\n .. node pid 1: Test failure common.cu:9\n"
    )


RUNS = {
    "right": (0, table(), "pass", "8,192 MiB"),
    "the largest of several": (0, table(row(8, "0.01"), row(), row(GIB, "240.00")), "pass", "230.5 GB/s"),
    "old, with a rounding error": (0, table(row(wrong="5e-07", root=""), column="error"), "pass", "correct results"),
    "a log line within a row": (0, table(row(within=f"{INFO} Connected all rings\n")), "pass", "correct results"),
    "wrong": (1, table(row(wrong="1e+06"), footer="2 FAILED"), "fail", "wrong values"),
    "wrong in a small row": (0, table(row(8, wrong="3"), row()), "fail", "wrong values"),
    "wrong before a log line": (0, table(row(wrong="10", within=f"{INFO} Hello\n")), "fail", "wrong values"),
    "old and wrong": (1, table(row(wrong="2e+00", root=""), column="error", footer="1 FAILED"), "fail", "wrong"),
    "ECC": (2, failure("uncorrectable ECC error encountered"), "fail", "ECC"),
    "NVLink": (2, failure("uncorrectable NVLink error detected during the execution"), "fail", "NVLink"),
    "an old driver": (2, failure("CUDA driver version is insufficient"), "unknown", "insufficient"),
    "stalled": (4, "node: Test timeout (600s) common.cu:523\n", "unknown", "timeout"),
    "not validated": (0, table(row(wrong="N/A")), "unknown", "did not check"),
    "sockets": (0, table(f"{INFO} Channel 00/0 : 1[0] -> 0[0] [send] via NET/Socket/0\n", row()), "unknown", "sockets"),
    "a broken row": (0, table(row(8), row(bus="nan")), "unknown", "broken"),
    "no bandwidth": (0, table(row(bus="0.00")), "unknown", "no bandwidth"),
    "killed after its output": (139, table(), "unknown", "139"),
    "empty": (0, "", "unknown", "printed nothing"),
}


@pytest.mark.parametrize(("exit_code", "log", "status", "words"), RUNS.values(), ids=RUNS)
def test_only_checked_and_right_values_give_a_bandwidth(pods, exit_code, log, status, words):
    results = pods.accept(machine("nccl"), (exit_code, log))
    assert statuses(results) == [(status, None)]
    assert words in results.checks[0].message
    assert results.bus_bandwidth == (230.5 if status == "pass" else None)
    assert bool(results.not_run) == (status == "unknown")


def option(pods, name):
    command = pods.containers[0]["command"]
    return command[command.index(name) + 1]


@pytest.mark.parametrize(
    ("memory", "size"),
    [(183359, "16384M"), (81559, "16384M"), (40960, "8192M"), (23034, "4096M"), (15360, "2048M"), (4096, "256M")],
)
def test_the_size_fits_the_smallest_gpu(pods, memory, size):
    pods.accept(machine("nccl", gpu={"memory_mib": memory}), (0, table()))
    assert [option(pods, name) for name in ("-b", "-e", "-c")] == [size, size, "1"]


def test_replicas_and_a_display_card_are_not_counted(pods):
    given = machine("nccl", gpus=5, gpu={"name": "NVIDIA DGX Display", "memory_mib": 4096}, node=node(gpus=16))
    pods.accept(given, (0, table()))
    assert [option(pods, "-g"), option(pods, "-e")] == ["4", "16384M"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"gpus": 1, "node": node(gpus=4)}, "two GPUs"), ({"sliced": True}, "MIG"), ({"vendor": "amd"}, "NVIDIA's")],
)
def test_no_pod_starts_where_it_cannot_work(pods, changes, words):
    results = pods.accept(machine("nccl", **changes))
    assert statuses(results) == [("skipped", None)]
    assert words in dict(results.not_run)["nccl"]


def test_only_the_pools_tests_run_and_one_does_not_stop_the_other(pods):
    assert pods.accept(machine("load")) == ([], [], None)
    results = pods.accept(machine(["dcgm", "nccl"]), "its image cannot be pulled", (0, table()))
    assert [f"{check.id} {check.status}" for check in results.checks] == [
        "acceptance.dcgm unknown",
        "acceptance.nccl pass",
    ]
    assert results[1:] == ([("dcgm", "its image cannot be pulled")], 230.5)
    assert statuses(pods.accept(machine("nccl"), "its pod was removed")) == [("unknown", None)]


def assert_unreadable_wherever_cut(log):
    for length in range(len(log.rstrip("#\n")) + 1):
        with pytest.raises(nccl_output.Unreadable):
            nccl_output.read(log[:length])


def test_output_that_is_cut_off_is_unreadable():
    assert_unreadable_wherever_cut(table(row(8), row()))


@pytest.mark.parametrize(
    ("name", "size", "bus_bandwidth", "is_validated", "used_sockets"),
    [
        ("allreduce-2node-socket-excerpt", 67108864, 0.03, True, True),
        ("allreduce-a100x8-old-format", 8589934592, 235.26, False, False),
        ("allreduce-aks-rdma", 8589934592, 187.22, False, False),
    ],
)
def test_real_output(captures, name, size, bus_bandwidth, is_validated, used_sockets):
    log = (captures.parent / "hardware" / "nccl" / f"{name}.log").read_text()
    assert nccl_output.read(log) == nccl_output.AllReduce(size, bus_bandwidth, is_validated, False, used_sockets)
    assert nccl_checks.judge(0, log).status == "unknown"
    assert_unreadable_wherever_cut(log)
