"""From a kernel's log, through the node program's reader, to the finding."""

import json
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records import maintenance_record
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.checks import judge, xid_checks
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import driver, kernel_log

from tests.support.evidence import evidence, findings_of, node, with_host
from tests.unit.module_utils.verify.test_verify import LOST, NO_AGENT, findings

ADDRESS = "00000000:01:00.0"
LOADED = "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.105.08"


def xid(text):
    return f"NVRM: Xid (PCI:0000:01:00): {text}"


def sxid(text):
    return f"nvidia-nvswitch0: SXid (PCI:0000:07:00.0): {text}"


def demand(action):
    return xid(f"154, GPU recovery action changed from 0x1 (GPU Reset Required) to {action:#x} (Words)")


def link_down(word):
    return xid(f"149, NETIR_LINK_EVT  Fatal   XC0 i0 Link 00 ({word:#010x} 0x00000000 0x00000000)")


TIMEOUT = xid("119, pid=7, name=secret, Timeout after 6s of waiting for RPC response from GPU1 GSP!")
NONFATAL = xid("145, pid=7, name=Fatal, RLW_RXPIPE Nonfatal XC0 i0 Link 02 (0x040000c2 0x00000008)")
FATAL = xid("145, RLW_REMAP Fatal XC0 i0 Link 00 (0x00000004 0x00000040)")
RESET = f"{kernel_log.RESET} 00000000:0F:00.0 {ADDRESS}"
FALLEN = xid("79, GPU has fallen off the bus.")


def logged(*lines, asks=None, **changes):
    """`asks` is the last GPU's recovery action in NVML."""
    log = "".join(f"4,{number},{number * 1000},-;{line}\n" for number, line in enumerate(lines, 1))
    facts = {"xids": driver.xids_in(log), "faults": kernel_log.faults_in(log)}
    return evidence(driver=facts, health={"recovery_action": asks, **changes.pop("health", {})}, **changes)


def exported(code, **changes):
    return evidence([["a"]], values={"DCGM_FI_DEV_XID_ERRORS": code}, **changes)


CASES = {
    "a non-fatal link error": (logged(NONFATAL), "warn", "no drain"),
    "a fatal link error": (logged(FATAL), "fail", "XID 145 (a fatal NVLink error", ADDRESS),
    "a fatal one before a non-fatal one": (logged(FATAL, NONFATAL), "fail", "cluster.repair"),
    "a link that went down": (logged(link_down(0x021405C6)), "fail", "XID 149"),
    "one for which the catalogue asks no reset": (logged(link_down(0x026005C6)), "warn", "no reset"),
    "a link error from the exporter": (exported(145, host=NO_AGENT), "warn", "dmesg"),
    "a link error from an older node program": (
        evidence(driver={"xids": {ADDRESS: [145]}}),
        "warn",
        "unknown severity",
    ),
    "a context switch that hangs": (
        logged(xid("109, pid=7, name=job, errorString CTX SWITCH TIMEOUT")),
        "fail",
        "XID 109",
    ),
    "a code that is not listed": (logged(xid("999, new")), "warn", "Look the code up"),
    "no power": (logged(TIMEOUT, xid("54, Auxiliary power is not connected")), "fail", "cables"),
    "a demanded reset": (logged(demand(1)), "fail", "a reset is required"),
    "a demanded reboot": (logged(xid("31, pid=7, name=job"), demand(2)), "fail", "XID 154 (a reboot is required"),
    "a demanded reboot that a new module forgot": (logged(demand(2), LOADED, asks=0), "fail", "reboot"),
    "a demand to stop peer traffic": (logged(demand(3)), "warn", "between this GPU and others"),
    "a demand that was taken back": (logged(demand(3), demand(0)), "pass", "no recovery needed"),
    "a demand that came again": (logged(demand(4), demand(0), demand(4)), "fail", "2 times"),
    "a demand that only the driver knows": (logged(asks=1), "fail", "recovery action 1"),
    "a demand with no log to read": (evidence(driver={"xids": None}, health={"recovery_action": 2}), "fail", "reboot"),
    "a demand that was met": (logged(TIMEOUT, demand(1), asks=0), "warn", "before its last reset"),
    "a fault after that reset": (logged(demand(1), TIMEOUT, asks=0), "fail", "XID 119"),
    "a demand from the exporter": (exported(154, host=NO_AGENT), "warn", "dmesg"),
    "a demand from the exporter that the driver denies": (
        exported(154, health={"recovery_action": 0}),
        "pass",
        "no XID",
    ),
    "a fault under the driver before": (
        logged(TIMEOUT, LOADED),
        "warn",
        "XID 119",
        "before the driver was last loaded",
    ),
    "the same fault under this one": (logged(TIMEOUT, LOADED, TIMEOUT), "fail", "2 times"),
    "a fault before our reset": (logged(TIMEOUT, demand(1), RESET, asks=0), "pass", "before the repair playbook"),
    "the same fault after our reset": (logged(TIMEOUT, RESET, TIMEOUT), "fail", "XID 119"),
    "a fault that a second reset followed": (logged(TIMEOUT, RESET, TIMEOUT, RESET), "pass", "XID 119"),
    "a fault before another GPU's reset": (logged(TIMEOUT, f"{kernel_log.RESET} 00000000:0F:00.0"), "fail", "XID 119"),
    "a fault that no reset mends": (logged(FALLEN, RESET), "fail", "XID 79"),
    "a reset that another's line quotes": (logged(TIMEOUT, f"audit: name=;{RESET}"), "fail", "XID 119"),
    "a fatal SXid": (
        logged(sxid("20034, Fatal, Link 12 LTSSM Fault Up")),
        "fail",
        "NVSwitch at 00000000:07:00.0",
        "SXid 20034",
    ),
    "a non-fatal SXid": (
        logged(sxid("12028, Non-fatal, Link 32 egress error"), sxid("12028, Data {0x1}")),
        "warn",
        "no drain",
    ),
    "a corrected SXid": (
        logged(sxid("11012, Non-fatal, Link 3 ECC"), sxid("11012, Severity 0 Engine instance 03")),
        "pass",
        "corrected",
    ),
    "an SXid that is always fatal": (logged(sxid("22003, Minion Halt")), "fail", "reboot"),
    "an SXid with no severity": (logged(sxid("10004, NVSWITCH Temperature 102C")), "warn", "SXid 10004"),
    "a GPU that NVML no longer lists": (
        logged(FALLEN.replace(":01:", ":9b:")),
        "fail",
        "GPU at 00000000:9B:00.0",
        "XID 79",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_record_gets_nvidias_severity_and_action(case):
    given, status, *words = CASES[case]
    (check,) = (check for check in findings_of(given).checks if check.id == "gpu.xid")
    assert (check.status, check.behind) == (status, None)
    assert [word for word in words if word not in f"{check.message} {check.remedy}"] == []


def test_the_logs_severity_counts_and_not_the_exporters_bare_code():
    given = logged(NONFATAL.replace(":01:", ":00:"), allocated=[["a"]], values={"DCGM_FI_DEV_XID_ERRORS": 145})
    (finding,) = findings(given)
    assert "no drain" in finding.remedy


@pytest.mark.parametrize("identity", [{}, {"uuid": None, "pci_bus_id": None, "name": None}])
def test_the_finding_of_a_lost_gpu_names_its_xid_and_its_address(identity):
    given = logged(FALLEN, gpu={**LOST, **identity}, node=node(gpus=0))
    (finding,) = findings(given)
    assert (finding.id, f"{ADDRESS} has reported XID 79" in finding.message) == ("gpu.responds", True)
    assert [check.behind for check in findings_of(given).checks if check.id == "gpu.xid"] == ["gpu.responds"]


def test_the_log_is_judged_where_nvml_does_not_start():
    (finding,) = findings(with_host(logged(FALLEN), nvml={"error": "NVML returned Unknown Error"}))
    assert (finding.id, "XID 79" in finding.message) == ("driver.nvml", True)


def test_a_gpus_memory_errors_do_not_hide_a_switchs_fault():
    given = logged(sxid("20034, Fatal, Link 12"), health={"uncorrected_errors": 2})
    assert [check.id for check in findings(given)] == ["gpu.ecc", "gpu.xid"]


def test_the_evidence_has_severity_and_time_and_no_process():
    facts = logged(TIMEOUT, FATAL, TIMEOUT).host["driver"]
    records = [(fault["code"], fault["severity"], fault["uptime"], fault["count"]) for fault in facts["faults"]]
    assert records == [(145, "fatal", 0.002, 1), (119, None, 0.003, 2)]
    assert all(fault["time"] for fault in facts["faults"])
    assert "secret" not in json.dumps(facts)


def test_a_real_log_has_one_record_for_its_repeated_fault(captures):
    (fault,) = kernel_log.faults_in((captures / "kernel/dmesg-xid-119-lines.txt").read_text())
    assert (fault["address"], fault["code"], fault["count"]) == ("00000000:9B:00.0", 119, 5)


def status_after_a_change(before, after, boot="first"):
    def booted(boot_id, noted=None):
        item = node(annotations={maintenance_record.MAINTENANCE: json.dumps({"format": 1, "xids": noted})})
        return {**item, "status": {**item["status"], "nodeInfo": {"bootID": boot_id}}}

    noted = maintenance_record.note_xids(booted("first"), "driver 595", xid_checks.fatal_ids(before))
    after = replace(after, node=booted(boot, noted))
    (check,) = (
        check for check in judge.machine(after, maintenance_record.earlier_xids(after.node)) if check.id == "gpu.xid"
    )
    return check.status


def bare(*codes):
    return evidence(driver={"xids": {ADDRESS: list(codes)}})


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        (logged(TIMEOUT), logged(TIMEOUT), "warn"),
        (logged(TIMEOUT), logged(TIMEOUT, TIMEOUT), "fail"),
        (logged(TIMEOUT), logged(TIMEOUT, TIMEOUT, LOADED), "warn"),
        (logged(TIMEOUT), logged(TIMEOUT, LOADED, FATAL), "fail"),
        (logged(demand(1), asks=1), logged(demand(1), asks=1), "fail"),
        (bare(119), bare(119), "warn"),
        (bare(119), bare(119, 120), "fail"),
        (exported(48, host=NO_AGENT), exported(48, host=NO_AGENT), "warn"),
    ],
)
def test_a_change_answers_only_for_records_since_it_began(before, after, status):
    assert status_after_a_change(before, after) == status


def test_after_a_reboot_every_record_is_new():
    assert status_after_a_change(bare(119), bare(119), boot="second") == "fail"
