import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.metrics import label_sets
from prometheus_client.parser import text_string_to_metric_families


def outcome(read, row):
    try:
        return dict(read(row))
    except (ValueError, IndexError):
        return "refused"


def by_the_library(row):
    return next(iter(text_string_to_metric_families(row))).samples[0].labels


@pytest.mark.parametrize(
    "row",
    [
        'm{gpu="0",modelName="NVIDIA A100",pod=""} 40',
        'm{gpu="0",} -1.5',
        "m{} 1",
        'm{a="x,b=",c="} 1 # {é"} 1',
        r'm{a="x\",pod=\"forged"} 1',
        r'm{a="x\\",b="y\nz"} 1',
        'm{a="1", b="2"} 1e+06 1700000000000',
        'm{a="1",a="2"} 1',
        'm{a="1"b="2"} 1',
        'm{__a="1"} 1',
        'm{a="1"} hot',
        'm{a="1} 1',
        'm{a="1"} 1"more',
    ],
)
def test_a_row_has_the_labels_that_prometheus_own_library_reads(row):
    assert outcome(label_sets.of_row, row) == outcome(by_the_library, row)
