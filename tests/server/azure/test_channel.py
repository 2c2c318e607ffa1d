import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.azure import container_storage

from tests.support import arm

WINDOWS = [
    {"start_time": "22:00"},
    {"day": "saturday", "interval": 2, "start_time": "02:30", "duration_hours": 8, "utc_offset": "+01:00"},
    {
        "day": "Sunday",
        "week": "last",
        "start_time": "00:00",
        "not_allowed": [{"start": "2027-01-01", "end": "2027-01-05"}],
    },
    {"day_of_month": 3, "start_time": "00:00"},
]


def test_each_kind_of_window_is_set_once_and_removed(azure):
    for window in [*WINDOWS, "absent"]:
        assert [
            azure.module("aks_upgrade_channel", window=window, check_mode=check)["changed"]
            for check in (True, False, False)
        ] == [True, True, False]
    assert [request["method"] for request in azure.writes()] == ["PUT"] * 4 + ["DELETE"]


def test_a_channel_change_keeps_unknown_fields_and_sends_no_image(azure, pool):
    pool(vm_size="Standard_NC4as_T4_v3")
    assert [azure.module("aks_upgrade_channel", node_os="none")["changed"] for _ in range(2)] == [True, False]
    request = azure.writes()[-1]
    sent = request["body"]["properties"]
    assert (
        sent["autoUpgradeProfile"]["nodeOSUpgradeChannel"],
        "labFutureSetting" in sent["autoUpgradeProfile"],
        "labFutureProfile" in sent,
    ) == (
        "None",
        True,
        True,
    )
    assert ("nodeImageVersion" in str(sent), len(sent["agentPoolProfiles"]), "if-match" in request["headers"]) == (
        False,
        2,
        True,
    )


def test_a_change_that_reimages_needs_to_be_told(azure):
    for channel in ("Unmanaged", "None"):
        before = len(azure.writes())
        with pytest.raises(FleetError, match="reimages every node"):
            azure.module("aks_upgrade_channel", node_os=channel, window=WINDOWS[0])
        assert len(azure.writes()) == before
        assert azure.module("aks_upgrade_channel", node_os=channel, reimage=True)["node_os"] == channel


def test_a_time_that_yaml_made_a_number_is_refused(azure):
    with pytest.raises(FleetError, match="as the number 1320"):
        azure.module("aks_upgrade_channel", window={"start_time": 1320})


def test_the_storage_extensions_bodies_fit_the_sdk():
    disabled = {"properties": {"configurationSettings": {"other": "1"}}}
    for write in map(container_storage._write, (None, disabled)):
        assert arm.faults_of({"path": "/extensions/acstor", "method": write.method, "body": write.body}) == []
