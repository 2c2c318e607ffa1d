from tests.e2e.drivers.test_upgrade import back_to_the_old_driver  # noqa: F401
from tests.support import lab
from tests.support.drivers import NEW, OLD, annotation, loaded


def test_a_driver_is_not_blamed_for_the_xid_that_it_was_to_cure(fleet):
    lab.ctl("fault", "gpu-1", "xid-reset", "--gpu=1")
    fleet.play("upgrade", version=NEW, only_nodes="gpu-1", rollout_timeout=60)
    assert (loaded(), lab.cordoned(), annotation("gpu-1", "driver")) == ([NEW, OLD, OLD], [], {})
    (check,) = (check for check in fleet.report()["checks"] if check["id"] == "gpu.xid")
    assert check["status"] == "warn"
    assert "XID 120" in check["message"]
