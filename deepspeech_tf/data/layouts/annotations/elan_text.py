"""ELAN's tab-delimited export: a line for each annotation, or a column for each tier.

Its user chooses the columns, and may have each time in several forms.
"""

import itertools
import math
import re
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deepspeech_tf.data.layouts.annotations.document import BadSegment, Document, Segment, Tier
from deepspeech_tf.data.layouts.row_parsing import RowFault, is_remark
from deepspeech_tf.data.layouts.times import lacks_unit, parse_time

_Lines = Sequence[tuple[int, str]]
_Rows = Sequence[tuple[int, list[str]]]
_TIME = re.compile("[0-9][0-9.,:]*")
_VIDEO_FRAME = re.compile("([0-9]+:){3}[0-9]+")
_TIME_HEADING = re.compile("(Begin Time|End Time|Duration) - ")
_FILE_HEADINGS = ("File", "File Path")
_ROWS_SAMPLED = 100
_NO_TIMES = RowFault("the line has no begin and end time", "export it again with both", "bad_span")


class _Annotation(NamedTuple):
    line: int
    tier: str
    participant: str
    span: tuple[str, str] | None
    text: str
    recording: str


def is_elan_text(lines: _Lines) -> bool:
    rows = [*itertools.islice(_rows(lines), _ROWS_SAMPLED)]
    return bool(rows and (_TIME_HEADING.match(rows[0][1][0]) or _time_columns(rows)))


def read_elan_text(lines: _Lines) -> Document:
    rows = [*_rows(lines)]
    columns = None if _TIME_HEADING.match(rows[0][1][0]) else _time_columns(rows[:_ROWS_SAMPLED])
    annotations = [*(_by_line(rows, columns) if columns else _by_column(rows))]
    # Whole seconds are what a spreadsheet makes of 1.000, and ELAN's own whole numbers count ms.
    spans = [each.span for each in annotations if each.span]
    is_in_ms = all(a.isdigit() for a, _ in spans) and any(itertools.starmap(lacks_unit, spans))
    tiers: dict[tuple[str, str], list[Segment | BadSegment]] = {}
    for each in annotations:
        segment = _segment(each, "milliseconds" if is_in_ms else None)
        tiers.setdefault((each.tier, each.participant), []).append(segment)
    return Document([Tier(name, each, participant) for (name, participant), each in tiers.items()])


def _rows(lines: _Lines) -> Iterator[tuple[int, list[str]]]:
    for number, line in lines:
        if line.strip() and not (line.lstrip('"').startswith("#file:") or is_remark(line)):
            yield number, [cell.strip().strip('"') for cell in line.split("\t")]


def _time_columns(rows: _Rows) -> slice | None:
    """After a tier and a participant, either of which may be left out, and before the text."""
    for first in (1, 2, 0):
        runs = ([*itertools.takewhile(_TIME.fullmatch, cells[first:-1])] for _, cells in rows)
        columns = slice(first, first + statistics.mode(map(len, runs)))
        named = [cells for _, cells in rows if not (first and _TIME.fullmatch(cells[0]))]
        timed = sum(_span(cells[columns]) is not None for cells in named)
        # Two times alone are Audacity's labels.
        if 2 * timed > len(rows) and columns.stop > 2:
            return columns
    for first in (1, 2):  # With only a begin time, each row is rejected, and no time is a word.
        cells = ("".join(row[first:-1][:1]) for _, row in rows if not _TIME.fullmatch(row[0]))
        if 2 * sum(bool(re.fullmatch(r"[0-9:]+\.[0-9]{1,3}", cell)) for cell in cells) > len(rows):
            return slice(first, first + 1)
    return None


def _span(cells: Sequence[str]) -> tuple[str, str] | None:
    """The begin and end, if the cells are those two and maybe the duration, in the same forms."""
    times, values = _parsed_times(cells)
    for forms in (len(times) // parts for parts in (3, 2) if times and not len(times) % parts):
        start, end, *length = values[::forms]
        is_start = [_is_close(start, v) or _is_close(1000 * start, v) for v in values[:forms]]
        if start < end and all(is_start) and all(_is_close(end - start, v) for v in length):
            return times[0], times[forms]
    return None


def _parsed_times(cells: Sequence[str]) -> tuple[list[str], list[float]]:
    """As written and as numbers, or none unless all are times."""
    # Counts of video frames say nothing without their rate.
    times = [cell for cell in cells if not _VIDEO_FRAME.fullmatch(cell)]
    try:
        return times, [parse_time(time, "time") for time in times]
    except RowFault:
        return [], []


def _is_close(one: float, other: float) -> bool:
    return math.isclose(one, other, abs_tol=0.002)


def _by_line(rows: _Rows, times: slice) -> Iterator[_Annotation]:
    """An export of many files names each after the text."""
    names, has_ends = ["", ""], not _has_durations(rows, times)
    for number, cells in rows:
        text, *after = cells[times.stop :] or [""]
        # A line that is cut short counts for the tier above it.
        names = [*cells[: times.start], "", ""][:2] if len(cells) >= times.stop else names
        if text or len(cells) < times.stop:
            span = _span(cells[times]) if text and has_ends else None
            yield _Annotation(number, names[0], names[1], span, text, _recording_of(after))


def _has_durations(rows: _Rows, times: slice) -> bool:
    """Whether the second of two times is a duration, which in early rows can pass for an end."""
    ends: dict[tuple[str, ...], float] = {}
    runs_backwards = False
    for _, cells in rows:
        _, values = _parsed_times(cells[times])
        tier = *cells[: times.start], *cells[times.stop + 1 :]
        if not values or len(values) % 2:
            continue
        start, second = values[:: len(values) // 2]
        if start < ends.get(tier, 0) and not _is_close(start, ends[tier]):
            return False  # The annotations of a tier never overlap.
        ends[tier] = start + second
        runs_backwards |= second < start
    return runs_backwards


def _by_column(rows: _Rows) -> Iterator[_Annotation]:
    (_, headings), *others = rows
    for number, cells in others:
        named = dict(zip(headings, cells, strict=False))
        times = {name: named.pop(name) for name in [*named] if _TIME_HEADING.match(name)}
        span = _span([time for name, time in times.items() if not name.startswith("Duration")])
        recording = _recording_of([named.pop(name, "") for name in _FILE_HEADINGS])
        for tier, text in named.items():
            if text:
                yield _Annotation(number, tier, "", span, text, recording)


def _recording_of(cells: Sequence[str]) -> str:
    files = (re.search(r"([^\\/]+)\.eaf$", cell, re.IGNORECASE) for cell in cells)
    return next((found[1] for found in files if found), "")


def _segment(annotation: _Annotation, unit: str | None) -> Segment | BadSegment:
    if not annotation.span:
        return BadSegment(annotation.line, _NO_TIMES)
    start, end = (parse_time(time, "time", unit) for time in annotation.span)
    return Segment(annotation.line, start, end, annotation.text, "", annotation.recording)
