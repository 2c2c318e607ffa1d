from ansible_collections.gpufleet.cluster.plugins.module_utils._base.threads import read_ahead


def test_reading_ahead_keeps_the_order_and_waits_for_the_consumer():
    items = iter(range(100))
    outcomes = read_ahead(str, items, 2)
    assert next(outcomes) == "0"
    assert next(items) == 5
    assert list(outcomes) == [str(item) for item in range(1, 100) if item != 5]
