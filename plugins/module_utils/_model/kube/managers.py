"""Who set a field, as the API server has recorded it in `managedFields`. No I/O."""

from __future__ import annotations

from ..._base.types import Json

OUR_MANAGER = "gpufleet"


def _has_field(fields: Json, path: tuple[str, ...]) -> bool:
    for key in path:
        if f"f:{key}" not in fields:
            return False
        fields = fields[f"f:{key}"]
    return True


def managers_of(item: Json, *path: str) -> set[str]:
    """The managers of the field at this path.

    A write that changes a field takes it over. One that repeats its value does not, unless it is an apply.
    """
    entries = item["metadata"].get("managedFields") or []
    return {entry.get("manager", "") for entry in entries if _has_field(entry.get("fieldsV1") or {}, path)}


def is_set_by_another(item: Json, *path: str) -> bool:
    return bool(managers_of(item, *path) - {OUR_MANAGER})
