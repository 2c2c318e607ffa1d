from ansible_collections.gpufleet.cluster.plugins.module_utils._base.tables import aligned


def test_columns_are_as_wide_as_their_widest_cell_and_no_line_ends_in_a_space():
    assert aligned([("POOL", "NODES", "NOTE"), ("training", 12, "")]) == ["POOL      NODES  NOTE", "training  12"]


def test_chosen_columns_are_aligned_to_the_right():
    assert aligned([("NAME", "HOURS"), ("a", "1.5")], right=[1]) == ["NAME  HOURS", "a       1.5"]


def test_no_rows_give_no_lines():
    assert aligned([]) == []
