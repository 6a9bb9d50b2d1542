"""From annotation files to the rows of a corpus."""

import os
import sys
from collections.abc import Callable, Iterator

from deepspeech_tf.config.corpus import ReadingConfig
from deepspeech_tf.data.layouts.annotations import elan, labels, stm, subtitles, textgrid
from deepspeech_tf.data.layouts.annotations.document import (
    BadSegment,
    Document,
    Segment,
    Tier,
    require_within_limit,
)
from deepspeech_tf.data.layouts.annotations.recordings import Recordings
from deepspeech_tf.data.layouts.annotations.tiers import TierChoice, speaker_of
from deepspeech_tf.data.layouts.channels import nist_channel
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault, length_between
from deepspeech_tf.data.layouts.transcript_files import Lines
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.text.lines import read_lines

_READERS: dict[str, Callable[[str, str | None], Document]] = {
    ".eaf": elan.read_elan,
    ".textgrid": textgrid.read_textgrid,
    ".srt": subtitles.read_subtitles,
    ".vtt": subtitles.read_subtitles,
    ".stm": stm.read_stm,
}
SUFFIXES = tuple(_READERS)
TIERED_SUFFIXES = (".eaf", ".textgrid")


def read_annotation_file(file: str, config: ReadingConfig) -> Iterator[Row]:
    reader = AnnotationReader(config)
    rows = reader.read(file)
    reader.tiers.require_clear(file)
    return iter(rows)


def label_rows(file: str, lines: Lines, audio: str, config: ReadingConfig) -> list[Row]:
    """The rows of a text file with times, whose recording is known."""
    [tier] = labels.read_labels(lines, audio, config.time_unit).tiers
    rows = [_row(file, segment, audio, 0.0, "", None) for segment in tier.segments]
    return rows or [_no_text(file, audio, config)]


class AnnotationReader:
    """Reads the files of one corpus. `tiers.require_clear` must be called after the last."""

    def __init__(self, config: ReadingConfig) -> None:
        self._config, self._recordings = config, Recordings()
        self.tiers = TierChoice(config.tier)
        self.linked: set[str] = set()
        """Every recording that a file links to, such as the video beside the sound."""

    def read(self, file: str) -> list[Row]:
        require_within_limit(file)
        config, suffix = self._config, os.path.splitext(file)[1].lower()
        if suffix not in _READERS:
            lines = list(read_lines(file, config.text_encoding))
            return label_rows(file, lines, self._recordings.of(file)[0], config)
        document = _READERS[suffix](file, config.text_encoding)
        audio, origin = self._recordings.of(file, document.links)
        self.linked.update(filter(None, (self._recordings.linked(file, k) for k in document.links)))
        tiers = document.tiers
        if suffix in TIERED_SUFFIXES:
            tiers = self.tiers.choose(file, tiers)
        rows = [row for tier in tiers for row in self._rows(file, tier, audio, origin)]
        if rows:
            return rows
        if any(tier.segments for tier in document.tiers):
            names = ", ".join(tier.name for tier in document.tiers if tier.segments)[:200]
            fault = RowFault(
                f"only the tiers {names} have text", "add one to --tier", "missing_text"
            )
            return [fault.at(file, 1, audio)]
        return [_no_text(file, audio, config)]

    def _rows(self, file: str, tier: Tier, audio: str, origin: float) -> Iterator[Row]:
        segments = [segment for segment in tier.segments if isinstance(segment, Segment)]
        paths = {n: self._recordings.named(file, n) for n in {s.recording for s in segments} if n}
        counts_from_0 = any(segment.channel == "0" for segment in segments)
        speaker = speaker_of(tier)
        for segment in tier.segments:
            path, channel = audio, None
            if isinstance(segment, Segment) and segment.recording:
                path = paths[segment.recording]
                channel = nist_channel(segment.channel, path, counts_from_0)
            yield _row(file, segment, path, origin, speaker, channel)


def _row(
    file: str,
    segment: Segment | BadSegment,
    audio: str,
    origin: float,
    speaker: str,
    channel: int | None,
) -> Row:
    if isinstance(segment, BadSegment):
        return segment.fault.at(file, segment.line, audio)
    try:
        # Nanoseconds are finer than any sample, and the manifests that we write stay readable.
        offset = round(segment.start + origin, 9)
        duration = round(length_between(segment.start, segment.end), 9)
        if offset < 0:
            raise RowFault("the segment starts before 0", "correct the times", "bad_span")
    except RowFault as fault:
        return fault.at(file, segment.line, audio)
    speaker = sys.intern(segment.speaker or speaker)
    return Utterance(audio, segment.text, file, segment.line, offset, duration, speaker, channel)


def _no_text(file: str, audio: str, config: ReadingConfig) -> Row:
    if config.needs_text:
        return RowFault("no annotation has text", "type the words", "missing_text").at(
            file, 1, audio
        )
    return Utterance(audio, "", file, 1)
