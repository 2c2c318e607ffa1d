"""How often a run visits the nodes, by the API server's own count."""

import re

import pytest

from tests.support import lab

PLAN = {"gpufleet.cluster.fleet_info": None, "register": "fleet_plan"}
READ, USE = (
    {f"gpufleet.cluster.{module}": {"pools": "{{ fleet_plan.pools }}"}} for module in ("node_readings", "partition")
)
NOTE = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "note", "namespace": "jobs"}}
CHANGE = {"gpufleet.cluster.manifests": {"scope": "note", "definitions": NOTE}}


def visits_to_each_node(run):
    def count():
        return sum(
            map(
                int,
                re.findall(
                    r'^apiserver_request_total\{.*subresource="exec".*\} (\d+)',
                    lab.kubectl("get", "--raw=/metrics"),
                    re.MULTILINE,
                ),
            )
        )

    before = count()
    run()
    return (count() - before) / len(lab.GPU_NODES)


@pytest.mark.slow
def test_a_run_with_nothing_to_change_visits_each_node_once(ansible):
    ansible.play("site", "--skip-tags=verify")
    assert visits_to_each_node(lambda: ansible.play("site", "--skip-tags=verify")) == 1


@pytest.mark.parametrize(
    ("plays", "visits"),
    [([[PLAN, READ, USE]], 1), ([[PLAN, READ, CHANGE, USE]], 2), ([[PLAN, READ], [USE]], 2)],
    ids=["at once", "after a change", "in the next play"],
)
def test_a_reading_serves_until_a_change_or_the_end_of_the_play(ansible, plays, visits):
    playbook = ansible.file(
        "play.yml", [{"hosts": "localhost", "gather_facts": False, "tasks": tasks} for tasks in plays]
    )
    assert visits_to_each_node(lambda: ansible.play(playbook)) == visits
