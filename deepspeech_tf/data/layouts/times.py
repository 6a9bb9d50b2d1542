"""Starts and ends as people write them: seconds, clock times, milliseconds or samples."""

import math
import re

from deepspeech_tf.data.layouts.probing import rate_and_channels
from deepspeech_tf.data.layouts.row_parsing import RowFault, parse_seconds

CLOCK = re.compile(r"(?:([0-9]{1,4}):)?([0-9]{1,4}):([0-5]?[0-9](?:[.,][0-9]+)?)")

_WITH_UNIT = re.compile(r"([0-9.,]+) ?(ms|s|sec)")
# No utterance lasts this many seconds, or this few milliseconds.
_SUSPECT_LENGTH = 100


def parse_time(text: str, what: str, unit: str | None = None, audio: str = "") -> float:
    """Seconds. `unit` is that of a bare number, and `audio` gives the rate of samples."""
    if clock := CLOCK.fullmatch(text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + parse_seconds(clock[3], what)
    if found := _WITH_UNIT.fullmatch(text):
        text, unit = found[1], "milliseconds" if found[2] == "ms" else "seconds"
    number = parse_seconds(text, what)
    if unit == "samples":
        # Audio that has no rate is rejected later, whatever its times.
        return number / (rate_and_channels(audio) or (16000,))[0]
    return number / 1000 if unit == "milliseconds" else number


def lacks_unit(start: str, end: str) -> bool:
    """Whether two times are whole numbers so far apart that they may not be seconds."""
    numbers = [_whole_number(start), _whole_number(end)]
    return numbers[1] - numbers[0] >= _SUSPECT_LENGTH


def unknown_unit() -> RowFault:
    reason = "the times are whole numbers that may count milliseconds, samples or seconds"
    return RowFault(reason, "say which, as in --time_unit=milliseconds", "bad_span")


def _whole_number(text: str) -> float:
    found = re.fullmatch(r"([0-9]{1,15})([.,]0)?", text)
    return int(found[1]) if found else math.nan
