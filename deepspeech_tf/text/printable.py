"""Showing a user's text on a terminal."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(line: str) -> str:
    """A corpus may hold escape codes, which a terminal would obey, or bytes that are not UTF-8."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], line)
