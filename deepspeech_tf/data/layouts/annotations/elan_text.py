"""ELAN's tab-delimited export: a line for each annotation, or a column for each tier.

Its user chooses the columns, and may have each time in several forms.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deepspeech_tf.data.layouts.annotations.document import BadSegment, Document, Segment, Tier
from deepspeech_tf.data.layouts.row_parsing import RowFault, is_remark
from deepspeech_tf.data.layouts.times import lacks_unit, parse_time

_Lines = Sequence[tuple[int, str]]
_TIME = re.compile("[0-9][0-9.,:]*")
_VIDEO_FRAME = re.compile("([0-9]+:){3}[0-9]+")
_TIME_HEADING = re.compile("(Begin Time|End Time|Duration) - ")
_FILE_HEADINGS = ("File", "File Path")
_NO_TIMES = RowFault(
    "the line lacks a tier and two times", "export it again with begin and end times"
)


class _Annotation(NamedTuple):
    line: int
    tier: str
    participant: str
    times: list[str]
    text: str
    recording: str


def is_elan_text(lines: _Lines) -> bool:
    rows = [*itertools.islice(_rows(lines), 100)]
    if rows and _TIME_HEADING.match(rows[0][1][0]):
        return True
    return 2 * sum(_of_line(*row) is not None for row in rows) > len(rows)


def read_elan_text(lines: _Lines) -> Document:
    rows = [*_rows(lines)]
    found: list[_Annotation | None]
    if _TIME_HEADING.match(rows[0][1][0]):
        found, unread = [each for row in rows[1:] for each in _of_columns(rows[0][1], *row)], []
    else:
        found = [_of_line(*row) for row in rows]
        unread = [
            BadSegment(n, _NO_TIMES) for (n, _), each in zip(rows, found, strict=True) if not each
        ]
    annotations = [each for each in found if each and each.text]
    # Whole seconds are what a spreadsheet makes of 1.000, and ELAN's own whole numbers count ms.
    is_in_ms = any(lacks_unit(*each.times[:2]) for each in annotations)
    is_in_ms = is_in_ms and all(each.times[0].isdigit() for each in annotations)
    tiers: dict[tuple[str, str], list[Segment | BadSegment]] = {}
    for each in annotations:
        segment = _segment(each, "milliseconds" if is_in_ms else None)
        tiers.setdefault((each.tier, each.participant), []).append(segment)
    for segments in tiers.values():  # A damaged line may be of whichever tier is read.
        segments += unread
    return Document([Tier(name, each, participant) for (name, participant), each in tiers.items()])


def _rows(lines: _Lines) -> Iterator[tuple[int, list[str]]]:
    for number, line in lines:
        if line.strip() and not (line.lstrip('"').startswith("#file:") or is_remark(line)):
            yield number, [cell.strip().strip('"') for cell in line.split("\t")]


def _of_line(number: int, cells: list[str]) -> _Annotation | None:
    """A tier, maybe a participant, times and the text. An export of many files then names one."""
    recording = ""
    while cells and cells[-1].lower().endswith(".eaf"):
        recording, cells = _recording_of(cells[-1]), cells[:-1]
    names = [*itertools.takewhile(lambda cell: not _TIME.fullmatch(cell), cells)]
    times = [*itertools.takewhile(_TIME.fullmatch, cells[len(names) : -1])]
    if not (1 <= len(names) <= 2 and names[0] and len(times) >= 2):
        return None
    text = cells[len(names) + len(times)]
    return _Annotation(number, names[0], "".join(names[1:]), times, text, recording)


def _of_columns(headings: list[str], number: int, cells: list[str]) -> Iterator[_Annotation]:
    named = dict(itertools.zip_longest(headings, cells[: len(headings)], fillvalue=""))
    times = [named.pop(name) for name in [*named] if _TIME_HEADING.match(name)]
    recording = _recording_of(max(named.pop(name, "") for name in _FILE_HEADINGS))
    for tier, text in named.items():
        yield _Annotation(number, tier, "", [*times, ""], text, recording)


def _recording_of(eaf: str) -> str:
    return re.split(r"[\\/]", eaf)[-1][: -len(".eaf")]


def _segment(annotation: _Annotation, unit: str | None) -> Segment | BadSegment:
    """The end is the first time that is not the start in another form."""
    first, *later = [t for t in annotation.times if t and not _VIDEO_FRAME.fullmatch(t)] or [""]
    try:
        start = parse_time(first, "start", unit)
        for time in later:
            end = parse_time(time, "end", unit)
            if not any(math.isclose(start * scale, end, abs_tol=1e-4) for scale in (1, 1000)):
                return Segment(
                    annotation.line, start, end, annotation.text, "", annotation.recording
                )
    except RowFault as fault:
        return BadSegment.caught(annotation.line, fault)
    return BadSegment(annotation.line, _NO_TIMES)
