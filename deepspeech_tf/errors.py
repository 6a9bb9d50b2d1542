"""Errors that a user can act on, and text that is safe to show in one."""

import re
import shlex
import subprocess
import sys
from collections.abc import Sequence

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class UserError(Exception):
    """Something the user must fix. The message names the file, line or flag, and the cure."""


class CannotResume(UserError):
    """The stored run cannot go on with this corpus or model, and a new run could."""


class TrainingStopped(Exception):
    """A signal ended training after a checkpoint was saved. The same call resumes it."""

    def __init__(self, signal_number: int, step: int | None = None) -> None:
        where = "before training began" if step is None else f"and saved at step {step}"
        super().__init__(f"Stopped {where}. Run the same command to continue.")
        self.signal_number = signal_number


def printable(line: str) -> str:
    """A corpus may hold escape codes, which a terminal would obey, or bytes that are not UTF-8."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], line)


def command_line(arguments: Sequence[str]) -> str:
    """Quoted for the user to paste into this system's shell."""
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(arguments)
