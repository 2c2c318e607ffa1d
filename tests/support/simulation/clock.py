"""Time that passes only while someone sleeps, and tasks that take turns on it.

One task runs at a time, so a test repeats exactly.
"""

import contextvars
import heapq
import itertools
import threading
import time

TICK = 0.001
_task = contextvars.ContextVar("task", default=None)


class _Task:
    def __init__(self, work, wakes):
        self.wakes, self.done, self.result, self.error = wakes, False, None, None
        self._go, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=contextvars.copy_context().run, args=(self._main, work), daemon=True).start()

    def _main(self, work):
        _task.set(self)
        self._go.acquire()
        try:
            self.result = work()
        except BaseException as error:
            self.error = error
        self.done = True
        self._paused.release()

    def resume(self):
        self._go.release()
        self._paused.acquire()

    def pause(self, until):
        self.wakes = until
        self._paused.release()
        self._go.acquire()


class Clock:
    def __init__(self):
        # The API server stamps objects with the real time.
        self.time = float(int(time.time()))
        self.watchers = []
        self._events = []
        self._order = itertools.count()

    def now(self):
        """No two readings are equal, as on a real clock."""
        self.time += TICK
        return self.time

    def monotonic(self):
        return self.time

    def after(self, seconds, event):
        heapq.heappush(self._events, (self.time + seconds, next(self._order), event))

    def sleep(self, seconds):
        self._wait_until(self.time + seconds)

    def give_way(self):
        """Lets another task have a turn."""
        if _task.get():
            self._wait_until(self.time)

    def _wait_until(self, moment):
        if task := _task.get():
            task.pause(moment)
            return
        if moment <= self.time:
            return
        while self._events and self._events[0][0] <= moment:
            due, __, event = heapq.heappop(self._events)
            self.time = max(self.time, due)
            event()
        self.time = max(self.time, moment)
        for watcher in self.watchers:
            watcher()

    def together(self, *jobs, turns=()):
        """Runs the functions side by side, and returns their results.

        They change places when one sleeps or is about to write. Each number in `turns` picks the next of those that
        are awake; after the last number, the first that is awake goes on.
        """
        tasks = [_Task(job, self.time) for job in jobs]
        turns = iter(turns)
        is_first = True
        while running := [task for task in tasks if not task.done]:
            if not is_first:
                self._wait_until(min(task.wakes for task in running))
            awake = [task for task in running if task.wakes <= self.time]
            chosen = awake[next(turns, 0) % len(awake)]
            chosen.resume()
            is_first = False
        for task in tasks:
            if task.error:
                raise task.error
        return [task.result for task in tasks]


class Executor:
    """In place of the product's thread pool."""

    def __init__(self, clock):
        self.clock = clock

    def __enter__(self):
        return self

    def __exit__(self, *error):
        return False

    def map(self, work, items):
        items = list(items)
        if len(items) < 2:
            return [work(item) for item in items]
        return self.clock.together(*(lambda item=item: work(item) for item in items))
