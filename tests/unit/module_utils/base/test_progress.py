import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base import clock, progress, threads
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.polling import attempts


@pytest.fixture
def told(tmp_path, monkeypatch):
    """What the action would show now. Sleeping moves the clock."""
    moments = [0.0]
    monkeypatch.setenv(progress.VARIABLE, str(tmp_path / "waits"))
    monkeypatch.setattr(clock, "sleep", moments.append)
    for name in ("now", "monotonic"):
        monkeypatch.setattr(clock, name, lambda: sum(moments))
    return lambda: progress.lines(progress.read(tmp_path / "waits"), clock.now())


def test_a_wait_is_shown_from_its_first_pause_until_it_is_left(told):
    seen = []
    for wait in attempts(900, 70, waiting_for="n1 to reboot"):
        seen.append(told())
        wait.update(f"round {len(seen)}")
        if len(seen) == 3:
            break
    assert seen == [
        [],
        ["Waiting for n1 to reboot (1m10s of at most 15m); round 1"],
        ["Waiting for n1 to reboot (2m20s of at most 15m); round 2"],
    ]
    assert told() == []


def test_a_wait_that_ends_in_an_error_is_no_longer_shown(told):
    with pytest.raises(ZeroDivisionError):
        [1 / left for left, _ in zip((1, 0), attempts(10, waiting_for="it"), strict=False)]
    assert told() == []


def test_work_on_many_items_says_how_many_are_done(told):
    seen = threads.with_progress("the nodes", lambda _: told(), range(3), 1)
    assert seen == [[f"Waiting for the nodes (0s); {done} of 3 done"] for done in range(3)]
    assert told() == []


def test_many_waits_take_a_few_lines_and_each_thing_is_named_once():
    waits = [progress.Wait(what, since=since) for since, what in enumerate("aabcdef")]
    assert progress.lines(waits, 10) == [
        "Waiting for a (10s)",
        "Waiting for b (8s)",
        "Waiting for c (7s)",
        "Waiting for d (6s)",
        "... and 2 more",
    ]


def test_a_module_works_on_when_the_folder_has_gone(told, tmp_path):
    tmp_path.rmdir()
    assert len(list(attempts(2, waiting_for="it"))) == 3


@pytest.mark.parametrize(("seconds", "text"), [(0, "0s"), (59.6, "1m"), (150, "2m30s"), (3600, "1h"), (90330, "25h5m")])
def test_durations(seconds, text):
    assert progress.duration(seconds) == text


def test_text_from_the_cluster_cannot_steer_the_terminal():
    wait = progress.Wait("a pod", state="\x1b[2Jpull\nPASS", since=0)
    assert progress.lines([wait], 10) == ["Waiting for a pod (10s); [2Jpull PASS"]


def test_a_brief_wait_inside_a_long_one_is_left_out():
    waits = [progress.Wait("n1 to pass", since=0), progress.Wait("the nodes", since=99)]
    assert progress.lines(waits, 100) == ["Waiting for n1 to pass (1m40s)"]
    assert progress.lines(waits[1:], 100) == ["Waiting for the nodes (1s)"]
