"""A Kaldi data folder: wav.scp and text, with segments and utt2spk if they are there."""

import os
import re
import sys
from collections.abc import Iterator

from deepspeech_tf.config.corpus import ReadingConfig
from deepspeech_tf.data.layouts.paths import FileFinder
from deepspeech_tf.data.layouts.row_parsing import (
    Row,
    RowFault,
    find_audio,
    parse_seconds,
    read_id_lines,
)
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError

FILE_NAMES = ("wav.scp", "text", "segments", "utt2spk")

_IN_ARCHIVE = re.compile(r"\.ark:\d+$")


def read_kaldi(folder: str, config: ReadingConfig) -> Iterator[Row]:
    """A row for each line of `text`, then a rejection for each utterance that it leaves out."""
    scp_file, text_file, segments_file, speakers_file = (
        os.path.join(folder, n) for n in FILE_NAMES
    )
    encoding = config.text_encoding
    recordings = _Table(scp_file, encoding)
    segments = _Table(segments_file, encoding) if os.path.exists(segments_file) else None
    speakers = _Table(speakers_file, encoding) if os.path.exists(speakers_file) else None
    # Recipes write paths from their own folder, which holds data/train.
    above = [os.path.join(folder, *[os.pardir] * levels) for levels in range(4)]
    finder = FileFinder([folder, os.curdir, *above[1:]])
    utterances = segments or recordings
    for number, name, text in read_id_lines(text_file, encoding):
        # A fault is reported on the line that has it, in whichever file that is.
        file, line, audio = text_file, number, name
        try:
            line, entry = utterances.look_up(name)
            del utterances.entries[name]
            file, offset, duration = utterances.file, None, None
            if segments:
                recording, offset, duration = _parse_segment(entry)
                line, entry = recordings.look_up(recording)
            file, audio = scp_file, entry
            audio = _find_recording(finder, entry)
        except RowFault as fault:
            yield fault.at(file, line, audio)
            continue
        speaker = sys.intern(speakers.entries.pop(name, (0, ""))[1]) if speakers else ""
        yield Utterance(audio, text, text_file, number, offset, duration, speaker)
    untranscribed = RowFault(f"{text_file} has no line for this id", "add one", "missing_text")
    for name, (line, _) in utterances.entries.items():
        yield untranscribed.at(utterances.file, line, name)


class _Table:
    """A file with an id at the start of each line."""

    def __init__(self, file: str, encoding: str | None) -> None:
        self.file = file
        self.entries: dict[str, tuple[int, str]] = {}
        for line, name, rest in read_id_lines(file, encoding):
            first_line, first = self.entries.setdefault(name, (line, rest))
            if first != rest:
                raise UserError(
                    f"{file}:{line}: the id {name[:100]} is also on line {first_line}: give each "
                    "its own."
                )

    def look_up(self, name: str) -> tuple[int, str]:
        if name not in self.entries:
            reason = f"{self.file} has no line for this id, or another row has used it"
            raise RowFault(reason, "give each id one line in each file", "missing_audio")
        return self.entries[name]


def _parse_segment(entry: str) -> tuple[str, float, float | None]:
    if len(fields := entry.split()) != 3:
        cure = "write an id, a recording, a start and an end, and keep channels in separate files"
        raise RowFault(f"the segment has {len(fields) + 1} fields", cure)
    recording, start, end = fields
    offset = parse_seconds(start, "start")
    if re.fullmatch(r"-1(\.0*)?", end):
        return recording, offset, None
    duration = parse_seconds(end, "end") - offset
    if duration <= 0:
        raise RowFault("the segment ends before it starts", "correct the times", "bad_span")
    return recording, offset, duration


def _find_recording(finder: FileFinder, entry: str) -> str:
    if entry.endswith("|"):
        cure = "put the audio file's own path in wav.scp; any format and rate will do"
        raise RowFault("the entry is a shell command, and none is ever run", cure, "not_a_file")
    if _IN_ARCHIVE.search(entry):
        cure = "put the audio file's own path in wav.scp"
        raise RowFault("the entry points into a Kaldi archive", cure, "not_a_file")
    return find_audio(finder, entry.strip('"'))
