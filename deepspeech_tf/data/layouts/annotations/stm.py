"""NIST's segment time marks: recording, channel, speaker, start, end, labels and words."""

import re

from deepspeech_tf.data.layouts.annotations.document import BadSegment, Document, Segment, Tier
from deepspeech_tf.data.layouts.row_parsing import RowFault, is_remark, parse_seconds
from deepspeech_tf.text.lines import read_lines

_GAP = re.compile("ignore_time_segment_in_scoring", re.IGNORECASE)
_NOBODY = ("inter_segment_gap", "excluded_region", "unknown")
# The labels, (%HESITATION), and TED-LIUM's closing id and numbers of pronunciations.
_NOT_SPOKEN = re.compile(r"^<[^<>]*+>|\(%\w++\)|\([^\s()-]*+-[0-9][^\s()]*+\)$|(?<=\w)\([0-9]\)")
_ALTERNATIVES = re.compile(r"\{([^{}/]*+)/[^{}]*+\}")


def read_stm(file: str, encoding: str | None) -> Document:
    segments: list[Segment | BadSegment] = []
    for number, line in read_lines(file, encoding):
        if not line.strip() or line.lstrip().startswith(";;") or is_remark(line):
            continue
        try:
            if len(fields := line.split(maxsplit=5)) < 5:
                cure = "write a recording, a channel, a speaker, a start, an end and the words"
                raise RowFault(f"the line has {len(fields)} fields", cure)
            recording, channel, speaker, start, end, *words = fields
            span = parse_seconds(start, "start"), parse_seconds(end, "end")
        except RowFault as fault:
            segments.append(BadSegment.caught(number, fault))
            continue
        text = _NOT_SPOKEN.sub("", "".join(words).strip())
        text = _ALTERNATIVES.sub(lambda found: found[1].strip(" @"), text).strip()
        if text and not _GAP.search(text):
            speaker = "" if speaker.lower() in _NOBODY else speaker
            segments.append(Segment(number, *span, text, speaker, recording, channel))
    return Document([Tier("", segments)])
