"""When a request to the API server is sent again, and for how long."""

from __future__ import annotations

import random
import time
from collections.abc import Callable

from ..._base.progress import Wait, showing
from ..._base.time_limits import FIRST_CONTACT, OUTAGE
from ..._base.types import Json, Outcome
from ..._model.kube.causes import Cause, ClusterError

TRIES = 6
LONGEST_PAUSE = 30
# Work that is queued for a thousand nodes must not wait a thousand times.
REST = 10


class ApiError(ClusterError):
    """A request that failed. The status is 0 where no answer came."""

    def __init__(
        self, status: int, text: str, body: Json | None = None, retry_after: int = 0, cause: Cause | None = None
    ) -> None:
        super().__init__(text, cause)
        if status != 403:
            # A policy's own message may quote the authorizer's words.
            self.causes -= {Cause.NO_RIGHT}
        self.status = status
        self.body = body or {}
        self.retry_after = retry_after


class Overloaded(ApiError):
    """The API server's own 429."""


class Unreachable(ApiError):
    """The connection to the API server itself was refused, or broke."""

    def __init__(self, host: str, cause: object) -> None:
        super().__init__(
            0,
            f"{host} cannot be reached: {str(cause).rpartition(': ')[2].rstrip('.')}. Check the address and the"
            " network, and run again.",
        )


class Retries:
    """The retry policy that all the threads of a client share."""

    def __init__(self, seconds: float | None) -> None:
        self.chosen = seconds
        self.has_answered = False
        self._given_up: tuple[float, ApiError] | None = None

    @property
    def seconds(self) -> float:
        if self.chosen is not None:
            return self.chosen
        return OUTAGE if self.has_answered else FIRST_CONTACT

    def run(self, attempt: Callable[[], Outcome], tries: int = TRIES) -> Outcome:
        """A server that is away or overloaded is waited for. Any other transient failure gets `tries`."""
        started, pause, was_away = time.monotonic(), 0.25, False
        wait = Wait("the API server to answer", self.seconds)
        while True:
            if self._given_up and time.monotonic() < self._given_up[0]:
                raise self._given_up[1]
            try:
                outcome = attempt()
            except ApiError as error:
                late = time.monotonic() - started >= self.seconds
                if isinstance(error, (Unreachable, Overloaded)):
                    was_away |= isinstance(error, Unreachable)
                    if late:
                        self._given_up = (time.monotonic() + REST, error)
                        raise
                else:
                    tries -= 1
                    # A server that has just started refuses everyone until it has read its roles.
                    transient = error.status in (0, 429, 500, 502, 503, 504) or (
                        was_away and error.status in (401, 403)
                    )
                    if not (transient and tries) or (late and error.status == 0):
                        raise
                with showing(wait):
                    time.sleep(max(pause * random.uniform(1, 1.5), min(error.retry_after, LONGEST_PAUSE)))
                pause = min(2 * pause, 4)
            else:
                self.has_answered = True
                return outcome
