"""Progress on stderr: a bar on a terminal, plain lines in a log."""

import logging
import sys
import time
from contextlib import AbstractContextManager

from tqdm import tqdm

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 10.0


class Progress(AbstractContextManager["Progress"]):
    """Shows how much of `total` is done and, if that is known, the time left.

    Silent unless INFO is logged.
    """

    def __init__(self, label: str, total: int | None, unit: str, done: int = 0) -> None:
        self._label, self._total, self._unit = label, total, unit
        self._done, self._last_line = done, time.monotonic()
        self._first: tuple[float, int] | None = None
        self._bar = None
        if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
            self._bar = tqdm(
                desc=label, total=total, unit=unit, initial=done, leave=False, dynamic_ncols=True
            )

    def advance(self, count: int = 1, note: str = "") -> None:
        self._done += count
        now = time.monotonic()
        if self._first is None:  # Start-up and tracing say nothing about the pace.
            self._first = (now, self._done)
            if self._bar is not None:
                self._bar.unpause()
        if self._bar is not None:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(count)
        elif now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            of_total = "" if self._total is None else f"/{self._total}"
            parts = [f"{self._unit} {self._done}{of_total}", note]
            started, done_then = self._first
            if self._total is not None and self._done > done_then:
                pace = (now - started) / (self._done - done_then)
                parts.append(f"{tqdm.format_interval(pace * (self._total - self._done))} left")
            log.info("%s: %s", self._label, ", ".join(filter(None, parts)))

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
