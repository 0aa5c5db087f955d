"""Waiting for a condition, in place of sleeping."""

import time


def wait_for(condition, what, timeout_s=10):
    """Polls until condition() is true, and returns its value. `what` names it on a failure."""
    watch = Stopwatch()
    while True:
        value = condition()
        if value:
            return value
        if watch.seconds > timeout_s:
            raise AssertionError(f"waited {timeout_s} s for {what}")
        # Most conditions start a process, so a long wait would take a core from other tests.
        time.sleep(min(0.01 + watch.seconds / 20, 0.15))


class Stopwatch:
    """Start one before the traffic and read it after, for the t of burst + rate x t."""

    def __init__(self):
        self.start = time.monotonic()

    @property
    def seconds(self):
        return time.monotonic() - self.start
