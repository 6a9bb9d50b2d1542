"""Audacity's labels, and other text files with a start, an end and words on each line."""

from collections.abc import Iterable

from deepspeech_tf.data.layouts.annotations.document import BadSegment, Document, Segment, Tier
from deepspeech_tf.data.layouts.row_parsing import RowFault, is_remark
from deepspeech_tf.data.layouts.times import lacks_unit, parse_time, unknown_unit
from deepspeech_tf.data.layouts.transcript_files import TIMED_LINE

_NO_LENGTH = RowFault("the label marks a point", "stretch it over its words", "bad_span")


def read_labels(lines: Iterable[tuple[int, str]], audio: str, unit: str | None) -> Document:
    segments: list[Segment | BadSegment] = []
    for number, line in lines:
        # Audacity puts a label's range of frequencies on a line that starts with a backslash.
        if not line.strip() or line.startswith("\\") or is_remark(line):
            continue
        try:
            if not (found := TIMED_LINE.match(line)):
                raise RowFault("the line does not start with two times", "add its start and end")
            start, _, end, text = found.groups()
            if not text.strip():
                continue
            if not unit and lacks_unit(start, end):
                raise unknown_unit()
            span = parse_time(start, "start", unit, audio), parse_time(end, "end", unit, audio)
            is_point = span[0] == span[1]
            segments.append(
                BadSegment(number, _NO_LENGTH) if is_point else Segment(number, *span, text.strip())
            )
        except RowFault as fault:
            segments.append(BadSegment.caught(number, fault))
    return Document([Tier("", segments)])
