"""From annotation files to the rows of a corpus."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence

from deepspeech_tf.data.layouts import drafts
from deepspeech_tf.data.layouts.annotations import READERS, TIERED_SUFFIXES
from deepspeech_tf.data.layouts.annotations.document import (
    BadSegment,
    Document,
    Segment,
    Tier,
    require_within_limit,
)
from deepspeech_tf.data.layouts.annotations.elan_text import is_elan_text, read_elan_text
from deepspeech_tf.data.layouts.annotations.recordings import RecordingFinder
from deepspeech_tf.data.layouts.annotations.tiers import TierChoice, overlap, speaker_of
from deepspeech_tf.data.layouts.probing import nist_channel
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault, is_remark, length_between
from deepspeech_tf.data.layouts.times import lacks_unit, parse_time, unknown_unit
from deepspeech_tf.data.layouts.transcript_files import TIMED_LINE
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.text.lines import read_lines

SUFFIXES = tuple(READERS)
_NO_LENGTH = RowFault("the label marks a point", "stretch it over its words", "bad_span")


def read_annotation_file(file: str, config: ReadingConfig) -> Iterator[Row]:
    reader = AnnotationReader(config)
    rows = reader.read(file)
    reader.tiers.require_clear(file)
    return iter(rows)


def label_rows(
    file: str, lines: Iterable[tuple[int, str]], audio: str, config: ReadingConfig
) -> list[Row]:
    """The rows of a text file with times, whose recording is known."""
    lines = [(number, line) for number, line in lines if line.strip()]
    if is_elan_text(lines):
        rows = AnnotationReader(config).read_export(file, read_elan_text(lines), audio)
    else:
        [tier] = read_labels(lines, audio, config.time_unit).tiers
        rows = [_row(file, segment, audio, 0.0, None) for segment in tier.segments]
    return rows or [_no_text(file, audio, config)]


class AnnotationReader:
    """Reads the files of one corpus. `tiers.require_clear` must be called after the last."""

    def __init__(self, config: ReadingConfig) -> None:
        self._config, self._recordings = config, RecordingFinder()
        self.tiers = TierChoice(config.tier)
        self.linked: set[str] = set()
        """Every recording that a file links to, such as the video beside the sound."""
        self.drafts: set[str] = set()
        """The files that are drafts with no correction."""

    def read(self, file: str) -> list[Row]:
        require_within_limit(file)
        config, suffix = self._config, os.path.splitext(file)[1].lower()
        if suffix not in READERS:
            lines = read_lines(file, config.text_encoding)
            return label_rows(file, lines, self._recordings.of(file)[0], config)
        document = READERS[suffix](file, config.text_encoding)
        audio, origin = self._recordings.of(file, document.links)
        tiers, draft = document.tiers, drafts.Draft(file, document)
        if draft.is_unchanged:
            # Its tiers are not the person's, so no choice among them is asked for.
            self.drafts.add(file)
            tiers = (
                self.tiers.named(tiers) or [*filter(draft.tiers.holds_speech, tiers)] or tiers[:1]
            )
            lines_of_rows = [segment.line for tier in tiers for segment in tier.segments]
            return [drafts.UNCHANGED.at(file, line, audio) for line in lines_of_rows or [1]]
        self.linked.update(filter(None, (self._recordings.linked(file, k) for k in document.links)))
        if suffix in TIERED_SUFFIXES:
            tiers = self._speech_tiers(file, tiers, draft)
        rows: list[Row] = []
        for tier in tiers:
            found = list(self._rows(file, tier, draft, audio, origin))
            for at in draft.uncorrected(tier):
                found[at] = drafts.AFTER_LAST_CORRECTION.at(file, found[at].line, audio)
            rows += found
        if rows:
            return rows
        if any(tier.segments for tier in document.tiers):
            names = ", ".join(tier.name for tier in document.tiers if tier.segments)[:200]
            fault = RowFault(
                f"only the tiers {names} have text", "add one to --tier", "missing_text"
            )
            return [fault.at(file, 1, audio)]
        return [_no_text(file, audio, config)]

    def read_export(self, file: str, document: Document, audio: str) -> list[Row]:
        """ELAN's text, which is read on its own among a folder's plain transcripts."""
        tiers, draft = self.tiers.choose(file, document.tiers), drafts.Draft(file, Document([]))
        self.tiers.require_clear(file)
        return [row for tier in tiers for row in self._rows(file, tier, draft, audio, 0.0)]

    def _speech_tiers(self, file: str, tiers: Sequence[Tier], draft: drafts.Draft) -> list[Tier]:
        """A draft's utterances need no --tier, and are read together with a person's tiers."""
        if not draft.began_as_draft:
            return self.tiers.choose(file, tiers)
        speech = [tier for tier in tiers if draft.tiers.holds_speech(tier)]
        named, repeats = self.tiers.named(tiers), draft.tiers.repeats
        # Naming one speaker's tier, or the words, leaves out the rest.
        if any(tier in repeats or (tier in speech and "@" in tier.name) for tier in named):
            return self.tiers.choose(file, tiers)
        own = [tier for tier in tiers if tier not in speech + repeats or tier in named]
        chosen = self.tiers.choose(file, own)
        drafted = [tier for tier in speech if tier.segments and tier not in chosen]
        if overlap(chosen, drafted):  # One is a translation or a gloss, and only --tier can tell.
            return self.tiers.choose(file, chosen + drafted)
        return chosen + drafted

    def _rows(
        self, file: str, tier: Tier, draft: drafts.Draft, audio: str, origin: float
    ) -> Iterator[Row]:
        segments = [segment for segment in tier.segments if isinstance(segment, Segment)]
        paths = {n: self._recordings.named(file, n) for n in {s.recording for s in segments} if n}
        counts_from_0 = any(segment.channel == "0" for segment in segments)
        speaker = speaker_of(tier)
        tiers_channel = draft.tiers.channel_of(tier) if draft.began_as_draft else None
        for segment in tier.segments:
            path, channel = audio, tiers_channel
            if isinstance(segment, Segment):
                segment = segment._replace(speaker=draft.speaker(segment.speaker or speaker, audio))
            if isinstance(segment, Segment) and segment.recording:
                path = paths[segment.recording]
                channel = nist_channel(segment.channel, path, counts_from_0)
            yield _row(file, segment, path, origin, channel)


def _row(
    file: str,
    segment: Segment | BadSegment,
    audio: str,
    origin: float,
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
    speaker = sys.intern(segment.speaker)
    return Utterance(audio, segment.text, file, segment.line, offset, duration, speaker, channel)


def _no_text(file: str, audio: str, config: ReadingConfig) -> Row:
    if config.needs_text:
        return RowFault("no annotation has text", "type the words", "missing_text").at(
            file, 1, audio
        )
    return Utterance(audio, "", file, 1)


def read_labels(lines: Iterable[tuple[int, str]], audio: str, unit: str | None) -> Document:
    """Audacity's labels, and other text with a start, an end and words on each line."""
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
