"""The GPUs' power limit, in step with its record.

The driver forgets a limit when it is unloaded. Without persistence mode it also does so when a GPU's last client
leaves, so that mode is turned on with the limit.
"""

from __future__ import annotations

import contextlib
import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import applied, child, driver, kubelet, lock
from .binding import Code, pynvml
from .common import NodeError, read_record, read_text, write_json
from .mig_gpu import unless

if TYPE_CHECKING:
    from ...module_utils._model.node.actions import Empty
    from ...module_utils._model.node.power import (
        OwnPowerLimit,
        PowerChange,
        PowerOutcome,
        PowerPlan,
        PowerRecord,
        PowerSettings,
    )


RECORD = Path("/var/lib/gpufleet/power.json")
OUTCOME = applied.RUN / "power.json"
SECONDS = 20
# The GPU Operator builds its driver anew at each boot.
LATE_DRIVER_SECONDS = 1800
ABSENT = (Code.NOT_SUPPORTED,)


@dataclass(frozen=True)
class Card:
    """One GPU. `range_mw` is None where it takes no limit."""

    index: int
    handle: Any
    uuid: str
    name: str
    range_mw: tuple[int, int] | None
    settings: PowerSettings

    def with_limit(self, watts: int) -> PowerSettings:
        has_persistence = self.settings["persistence"] is not None
        return {"limit_mw": watts * 1000, "persistence": True if has_persistence else None}


def _card(index: int) -> Card:
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    limit = unless(ABSENT, pynvml.nvmlDeviceGetPowerManagementLimit, handle)
    bounds = unless(ABSENT, pynvml.nvmlDeviceGetPowerManagementLimitConstraints, handle)
    persistence = unless(ABSENT, pynvml.nvmlDeviceGetPersistenceMode, handle)
    return Card(
        index,
        handle,
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        name=pynvml.nvmlDeviceGetName(handle),
        range_mw=(bounds[0], bounds[1]) if bounds and limit else None,
        settings={"limit_mw": limit or 0, "persistence": None if persistence is None else bool(persistence)},
    )


def _failure(index: int, error: Exception) -> str:
    return f"GPU {index}: {child.explain(error)}"


def _cards() -> tuple[list[Card], list[str]]:
    """The GPUs that answer, and why the others do not."""
    cards, errors = [], []
    for index in range(pynvml.nvmlDeviceGetCount()):
        try:
            cards.append(_card(index))
        except pynvml.NVMLError as error:
            errors.append(_failure(index, error))
    return cards, errors


def _refuse_unfit(card: Card, watts: int) -> None:
    gpu = f"GPU {card.index} ({card.name})"
    if not card.range_mw:
        raise NodeError(
            f"{gpu} does not support a power limit, as is usual for a vGPU. Remove the setting", invalid=True
        )
    least, most = card.range_mw
    if not least <= watts * 1000 <= most:
        bounds = f"{least / 1000:g} to {most / 1000:g} W"
        raise NodeError(f"{gpu} accepts {bounds}. Choose a limit in that range", invalid=True)


def _set_limit(card: Card, settings: PowerSettings) -> None:
    if settings["limit_mw"] != card.settings["limit_mw"]:
        pynvml.nvmlDeviceSetPowerManagementLimit(card.handle, settings["limit_mw"])


def _set_persistence(card: Card, settings: PowerSettings) -> None:
    if settings["persistence"] not in (None, card.settings["persistence"]):
        pynvml.nvmlDeviceSetPersistenceMode(card.handle, int(bool(settings["persistence"])))


def _attempt(card: Card, wanted: PowerSettings) -> tuple[PowerSettings, str | None]:
    """What the GPU has afterwards, and why that is not all that was wanted."""
    try:
        _set_limit(card, wanted)
    except pynvml.NVMLError as error:
        return card.settings, _failure(card.index, error)
    try:
        _set_persistence(card, wanted)
    except pynvml.NVMLError as error:
        cause = f"GPU {card.index} loses its limit when it is idle, since persistence mode cannot be turned on"
        return {**card.settings, "limit_mw": wanted["limit_mw"]}, f"{cause}: {child.explain(error)}"
    return wanted, None


def _read() -> PowerRecord | None:
    record: PowerRecord | None = read_record(RECORD)
    return record


def _converge(watts: int, check_mode: bool) -> PowerPlan:
    cards, errors = _cards()
    for card in cards:
        _refuse_unfit(card, watts)
    earlier = _read()
    replaced = {card.uuid: card.settings for card in cards} | (earlier["replaced"] if earlier else {})
    record: PowerRecord = {"format": 1, "watts": watts, "replaced": replaced}
    # Only if it differs, so that a node with a full disk still gets its limit back at boot.
    if record != earlier and not check_mode:
        write_json(RECORD, record)

    changes: list[PowerChange] = []
    for card in cards:
        after = card.with_limit(watts)
        if after != card.settings and not check_mode:
            after, error = _attempt(card, after)
            errors += [error] if error else []
        if after != card.settings:
            changes.append({"index": card.index, "before": card.settings, "after": after})
    return {
        "gpus": changes,
        "recorded_watts": earlier["watts"] if earlier else None,
        "record_differs": record != earlier,
        "errors": errors,
    }


def plan(watts: int) -> PowerPlan:
    return child.result(lambda: _converge(watts, check_mode=True), SECONDS)


def change(watts: int) -> PowerPlan:
    with lock.alone():
        done = child.result(lambda: _converge(watts, check_mode=False), SECONDS)
        OUTCOME.unlink(missing_ok=True)
    return done


def _note(error: str | None) -> None:
    with contextlib.suppress(NodeError):
        write_json(OUTCOME, {"format": 1, "error": error})


def restore_error() -> str | None:
    outcome: PowerOutcome = json.loads(read_text(OUTCOME) or '{"error": null}')
    return outcome["error"]


def start_new_node(watts: int | None) -> None:
    """Records the pool's limit for `restore`. Only a node that has no record, and no job, follows the description.

    It needs no driver, which may come later. The caller holds the lock.
    """
    if not watts or applied.RECORD.exists() or RECORD.exists():
        return
    try:
        if not kubelet.has_live_allocation():
            write_json(RECORD, {"format": 1, "watts": watts, "replaced": {}})
    except NodeError as error:
        _note(str(error))


def _restore(record: PowerRecord) -> list[str]:
    try:
        return child.result(lambda: _converge(record["watts"], check_mode=False), SECONDS)["errors"]
    except NodeError as error:
        # A new node does not keep a limit that it could never take.
        if error.details.get("invalid") and not record["replaced"]:
            RECORD.unlink()
        raise


def restore() -> None:
    """Brings the recorded limit back. A failure is only noted, for verify. The caller holds the lock."""
    try:
        if record := _read():
            _note("; ".join(_restore(record)) or None)
    except NodeError as error:
        _note(str(error))


def restore_after_reload(daemon_runs: bool) -> None:
    """Where the persistence daemon was started with the driver, the mode is the daemon's, and teardown leaves it.

    The agent may have recorded it as off in the moment between the two.
    """
    with lock.alone():
        with contextlib.suppress(NodeError):
            if daemon_runs and (record := _read()):
                for settings in record["replaced"].values():
                    settings["persistence"] = None
                write_json(RECORD, record)
        restore()


def found_settings() -> dict[str, PowerSettings]:
    """What the GPUs that answer have now, by UUID."""
    found = child.result(lambda: {"settings": {card.uuid: card.settings for card in _cards()[0]}}, SECONDS)
    return found["settings"]


def set_back(settings: dict[str, PowerSettings]) -> None:
    """Gives each GPU its `found_settings` again, whoever made them. The caller holds the lock."""

    def work() -> Empty:
        cards, errors = _cards()
        for card in cards:
            __, error = _attempt(card, settings.get(card.uuid, card.settings))
            errors += [error] if error else []
        if errors:
            raise NodeError("; ".join(errors))
        return {}

    child.result(work, SECONDS)


def _has_driver() -> bool:
    versions = driver.versions()
    return bool(versions["loaded"] and versions["library"])


def restore_after_late_driver() -> None:
    """Tries once more when the driver has come. It waits without NVML, which would get in an installer's way."""
    deadline = time.monotonic() + LATE_DRIVER_SECONDS
    while restore_error() and RECORD.exists() and time.monotonic() < deadline:
        if _has_driver():
            with lock.alone():
                restore()
            return
        time.sleep(5)


def _go_back(record: PowerRecord, check_mode: bool) -> None:
    def work() -> Empty:
        cards, errors = _cards()
        if errors:
            raise NodeError("; ".join(errors))
        for card in cards:
            if card.uuid in record["replaced"] and not check_mode:
                _set_limit(card, record["replaced"][card.uuid])
                # Last, since turning it off can end the handle.
                _set_persistence(card, record["replaced"][card.uuid])
        return {}

    if record["replaced"]:
        child.result(work, SECONDS)


def own_limit() -> OwnPowerLimit | None:
    record = _read()
    if not record:
        return None
    try:
        _go_back(record, check_mode=True)
    except NodeError as error:
        return {"watts": record["watts"], "obstacle": str(error)}
    return {"watts": record["watts"], "obstacle": None}


def put_back() -> Empty:
    """Gives each GPU what it had before our first change. The record goes at once, or a reboot would undo that."""
    with lock.alone():
        if record := _read():
            _go_back(record, check_mode=False)
            RECORD.unlink()
    return {}
