"""Ending a run from outside: signals, and the watch on other workers."""

import logging
import os
import signal
import socket
import threading
import time
from typing import Any, Self

from deepspeech_tf.errors import TrainingStopped

log = logging.getLogger(__name__)

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_POLL_SECONDS = 0.2
LOST_WORKER_ADVICE = "Start all the workers again: the run continues from its last checkpoint."


class StopRequests:
    """Until `defer`, SIGINT or SIGTERM ends the run at once; afterwards it waits to be asked for.

    Python runs a handler only between steps, so a thread watches for a second Ctrl-C, and for a
    step that never ends because another worker has stalled.
    """

    def __init__(self) -> None:
        self._received: set[int] = set()
        self.agreed: int | None = None
        """The signal that all workers have agreed to stop for."""
        self._is_deferring = False
        self._timeout: float | None = None
        self._last_progress = time.monotonic()
        self._handles_signals = threading.current_thread() is threading.main_thread()

    def __enter__(self) -> Self:
        self._reader, self._writer = socket.socketpair()
        self._reader.settimeout(_POLL_SECONDS)
        self._writer.setblocking(False)
        if self._handles_signals:
            self._previous = {number: signal.signal(number, self._handle) for number in _SIGNALS}
            self._previous_wakeup = signal.set_wakeup_fd(self._writer.fileno())
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._handles_signals:
            signal.set_wakeup_fd(self._previous_wakeup)
            for number, handler in self._previous.items():
                signal.signal(number, handler or signal.SIG_DFL)
        self._writer.close()
        self._thread.join()
        self._reader.close()

    def defer(self) -> None:
        self.expect_progress()
        self._is_deferring = True
        if self._handles_signals:
            for number in _SIGNALS:  # Joining a cluster installs TensorFlow's own handler.
                signal.signal(number, self._handle)

    @property
    def flags(self) -> tuple[bool, bool]:
        """Whether SIGINT, and whether SIGTERM, has come."""
        return signal.SIGINT in self._received, signal.SIGTERM in self._received

    def adopt(self, flags: Any) -> int | None:
        """Take on the `flags` that the workers agreed on, and return the signal to stop for."""
        agreed = [number for number, is_set in zip(_SIGNALS, flags, strict=True) if is_set]
        self._received.update(agreed)
        self.agreed = max(agreed, default=None)
        return self.agreed

    def expect_progress(self, timeout: float | None = None) -> None:
        """Restart the clock. Once given a `timeout`, the process exits if it runs out.

        It runs only after `defer`: the wait for workers has its own, and can say who is missing.
        """
        self._last_progress = time.monotonic()
        self._timeout = timeout or self._timeout

    def _handle(self, number: int, _: object) -> None:
        if not self._is_deferring:
            raise TrainingStopped(number)
        self._received.add(number)

    def _watch(self) -> None:
        interrupts = 0
        while True:
            try:
                numbers = self._reader.recv(64)
            except TimeoutError:
                if self._is_deferring:
                    self._exit_if_stalled()
                continue
            if not numbers:
                return
            interrupts += numbers.count(signal.SIGINT)
            if interrupts > 1:
                os._exit(128 + signal.SIGINT)
            if self._is_deferring and set(numbers) & set(_SIGNALS):
                again = " Ctrl-C again leaves at once." if interrupts else ""
                log.info("Finishing this step and saving.%s", again)

    def _exit_if_stalled(self) -> None:
        if self._timeout and time.monotonic() - self._last_progress > self._timeout:
            log.error(
                "No progress for %g s (--worker_timeout): a worker is lost or stalled. %s",
                self._timeout,
                LOST_WORKER_ADVICE,
            )
            os._exit(1)
