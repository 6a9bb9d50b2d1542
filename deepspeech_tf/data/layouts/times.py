"""Starts and ends as people write them, and the columns of a manifest that hold them."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deepspeech_tf.data.layouts.probing import rate_and_channels, seconds_in
from deepspeech_tf.data.layouts.row_parsing import RowFault, length_between, parse_seconds

log = logging.getLogger(__name__)

CLOCK = re.compile(r"(?:([0-9]{1,4}):)?([0-9]{1,4}):([0-5]?[0-9](?:[.,][0-9]+)?)")

_WITH_UNIT = re.compile(r"([0-9.,]+) ?(ms|s|sec)")
# No utterance lasts this many seconds, or this few milliseconds.
_SUSPECT_LENGTH = 100

Span = tuple[float | None, float | None]

# Names are matched without their punctuation, as in "Begin Time - ss.msec" or "end (ms)".
_NAME = re.compile(
    "(?:t|time|seg|segment|utt|utterance|audio|clip)?"
    "(?:(?P<start>start|begin|onset|[xt]min)|(?P<end>end|stop|[xt]max)|(?P<offset>offset)"
    "|(?P<duration>duration|dur))(?:time|timestamp)?(?:in)?"
    "(?:(?P<seconds>s|secs?|seconds?|ssmsec|hhmmssms)|(?P<milliseconds>ms|msecs?|milliseconds?)"
    "|(?P<samples>samples?))?"
)
_SPEECHBRAIN_NAMES = {"id", "duration", "wav", "start", "stop"}
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}")
_SECONDS_OF_ROUNDING = 0.1
_SECONDS_OF_PADDING = 2.0
# These are as likely to hold languages or the numbers of verses.
_UNCLEAR_PAIRS = (("from", "to"), ("in", "out"), ("t0", "t1"), ("t1", "t2"))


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


def names_a_time(name: str) -> re.Match[str] | None:
    return _NAME.fullmatch(re.sub(r"[\W_]", "", name))


class _Column(NamedTuple):
    name: str
    unit: str | None


class TimeColumns:
    """Reads the spans of one manifest's rows, in seconds."""

    def __init__(
        self, place: str, names: Sequence[str], audio_column: str, unit: str | None
    ) -> None:
        self._place, self._is_nemo = place, audio_column == "audio_filepath"
        self._counts_samples = set(names) >= _SPEECHBRAIN_NAMES
        self._are_cut: bool | None = None
        roles: dict[str, _Column] = {}
        for name in names:
            if found := names_a_time(name):
                role, *named = (key for key, value in found.groupdict().items() if value)
                roles.setdefault(role, _Column(name, named[0] if named else unit))
        self._start, self._end = roles.get("start"), roles.get("end")
        self._duration = roles.get("duration")
        if offset := roles.get("offset"):
            if self._start and "onset" in self._start.name:
                self._end = self._end or offset
            elif offset.name == "offset" and (self._is_nemo or not unit):
                self._start = self._end = None
            else:
                self._start = self._start or offset
        if bool(self._start) != bool(self._end or (self._start and self._duration)):
            name = (self._start or self._end or _Column("", None)).name
            log.warning(
                "%s: the column %s is not read, for a segment needs two times. Name them start "
                "and end.",
                *(place, name),
            )
            self._start = None
        for pair in _UNCLEAR_PAIRS:
            if not (self._start or offset) and {*pair} <= {*names}:
                log.warning(
                    "%s: the columns %s and %s are not read. If they are a segment's times, name "
                    "them start and end.",
                    *(place, *pair),
                )

    def span(self, fields: Mapping[str, str], audio: str) -> Span:
        """The offset and the duration. Each is None if the row leaves it to the recording."""
        if not self._start:
            return self._offset_and_duration(fields)
        last = self._end or self._duration or self._start
        start, end = (fields.get(column.name, "").strip() for column in (self._start, last))
        if not (start or end) or _DATE.match(start):
            return None, None
        units = self._start.unit, last.unit
        if not all(units) and lacks_unit(start if self._end else "0", end):
            if not self._counts_samples:
                raise unknown_unit()
            units = "samples", "samples"
        offset = parse_time(start, "start", units[0], audio)
        # SpeechBrain reads to the end of the file if the two are equal.
        if not end or end == "-1" or (end == start and "stop" in last.name):
            return offset, None
        duration = parse_time(end, "end" if self._end else "duration", units[1], audio)
        duration = length_between(offset if self._end else 0, duration)
        return (None, None) if self._is_cut(audio, offset, duration) else (offset, duration)

    def _is_cut(self, audio: str, offset: float, duration: float) -> bool:
        """Published clips often keep the times at which they lay in the original recording."""
        if self._are_cut is None and offset > 2 * _SECONDS_OF_ROUNDING:
            if (length := seconds_in(audio, duration + 2 * _SECONDS_OF_PADDING)) is None:
                return False
            # A clip that ends before its segment starts may have been padded or trimmed as well.
            tolerance = _SECONDS_OF_PADDING if length < offset else _SECONDS_OF_ROUNDING
            self._are_cut = abs(length - duration) <= tolerance
            if self._are_cut:
                log.warning(
                    "%s: %s is only as long as its segment, so the clips are taken to be cut "
                    "already, and are read whole.",
                    *(self._place, audio),
                )
        return bool(self._are_cut)

    def _offset_and_duration(self, fields: Mapping[str, str]) -> Span:
        # Outside NeMo's layout, a duration with no offset only describes the file, often rounded.
        if "offset" not in fields and not self._is_nemo:
            return None, None
        offset, duration = fields.get("offset", "").strip(), fields.get("duration", "").strip()
        return (
            parse_seconds(offset, "offset") if offset else None,
            # NeMo reads a duration of 0 as "to the end".
            (parse_seconds(duration, "duration") or None) if duration else None,
        )
