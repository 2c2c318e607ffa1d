"""Why a pod does not run, from its state and its events. No I/O."""

from __future__ import annotations

from ..._base.types import Json
from .objects import condition

IMAGE_REASONS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
START_REASONS = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
EVENT_REASONS = ("FailedCreatePodSandBox", "FailedMount")


def one_line(text: str, most: int = 300) -> str:
    line = " ".join(text.split()).rstrip(".")
    return line if len(line) <= most else f"…{line[-most:]}"


def last_seen(events: list[Json]) -> Json:
    """The event that happened last. One that repeats keeps its place in the list, and gets a new time and count."""
    return max(events, key=lambda event: (event.get("lastTimestamp") or "", event.get("count", 1)))


def _failed_end(status: Json) -> Json | None:
    """How a container that is not running last ended, if it failed."""
    state = status.get("state", {})
    ended: Json | None = state.get("terminated") or status.get("lastState", {}).get("terminated")
    if ended and ended["exitCode"] and "running" not in state:
        return ended
    return None


def ran_out_of_memory(pod: Json) -> bool:
    ends = map(_failed_end, pod.get("status", {}).get("containerStatuses", []))
    return any(ended and ended.get("reason") == "OOMKilled" for ended in ends)


def _container_trouble(status: Json) -> str | None:
    waiting = status.get("state", {}).get("waiting", {})
    if waiting.get("reason") in IMAGE_REASONS:
        return f"the image {status['image']} cannot be pulled. Check its name and the registry's access"
    if waiting.get("reason") in START_REASONS:
        return f"{waiting['reason']}: {one_line(waiting.get('message', ''))}"
    if ended := _failed_end(status):
        return (
            f"container {status['name']} ends with {ended.get('reason', 'Error')} ({ended['exitCode']}):"
            f" {one_line(ended.get('message', 'no message'))}"
        )
    return None


def _scheduling_trouble(message: str, events: list[Json]) -> str | None:
    """Why no node takes the pod. None while a node or a volume is being made for it."""
    if any(event.get("reason") == "TriggeredScaleUp" for event in events) or "unbound immediate" in message:
        return None
    return f"it cannot be scheduled: {one_line(message.partition(' preemption:')[0])}"


def _sandbox_trouble(events: list[Json]) -> str | None:
    # An event is history once the kubelet has got past the sandbox.
    if any(event.get("reason") in ("Pulling", "Pulled") for event in events):
        return None
    failures = [event for event in events if event.get("reason") in EVENT_REASONS]
    return one_line(last_seen(failures)["message"]) if failures else None


def trouble_of(pod: Json, events: list[Json]) -> str | None:
    """Why the pod does not run. None while it is only slow."""
    status = pod.get("status", {})
    own_events = [event for event in events if event["involvedObject"].get("uid") == pod["metadata"]["uid"]]
    scheduled = condition(pod, "PodScheduled")
    if scheduled.get("reason") == "Unschedulable":
        return _scheduling_trouble(scheduled.get("message", ""), own_events)
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        if trouble := _container_trouble(container):
            return trouble
    if status.get("phase") == "Failed":
        return one_line(status.get("message", "it failed"))
    return _sandbox_trouble(own_events)
