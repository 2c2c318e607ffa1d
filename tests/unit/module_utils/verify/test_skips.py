from ansible_collections.gpufleet.cluster.plugins.module_utils._model.checks.check import Check
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.report import terminal

from tests.support.evidence import evidence, judged, node


def skip_lines(*nodes, observed=()):
    lines = terminal.table(judged(*nodes, observed=observed)).splitlines()
    return [line for line in lines if line.startswith(("Skipped", "Other checks"))]


def test_a_check_that_failed_on_one_node_is_skipped_only_with_its_place():
    unasked = Check("tenant.network", "skipped", "no probe")
    assert skip_lines(evidence(exported=[[], []]), evidence([[], []], node=node("idle")), observed=[unasked]) == [
        "Skipped: tenant.network",
        "Skipped on idle: attribution.exporter, attribution.prometheus, attribution.kubelet",
    ]


def test_in_one_place_the_message_tells_what_was_skipped():
    checks = [Check("tenant.network", "fail", "a: it is open"), Check("tenant.network", "skipped", "b: no probe")]
    assert skip_lines(observed=checks) == ["Skipped in part (b: no probe): tenant.network"]


def test_many_places_fit_the_screen_and_the_failed_check_is_among_them():
    checks = [Check(f"gpu.own{n}", "skipped", "no", node=f"n{n}") for n in range(9)]
    checks += [Check(f"gpu.own{n}", "fail" if n == 8 else "pass", "yes", node="other") for n in range(9)]
    assert skip_lines(observed=checks) == [
        "Skipped on n8: gpu.own8",
        "Skipped on n0: gpu.own0",
        "Skipped on n1: gpu.own1",
        "Other checks that were skipped in some places: 6. The report lists them.",
    ]


def test_a_gpu_in_use_that_names_no_pod_has_a_line_with_its_node():
    unnamed = Check("attribution.unnamed", "skipped", "the exporter shows GPU 1 in use", node="n1")
    assert skip_lines(observed=[unnamed, Check("tenant.network", "skipped", "no probe")]) == [
        "Skipped attribution.unnamed on n1: the exporter shows GPU 1 in use",
        "Skipped: tenant.network",
    ]
