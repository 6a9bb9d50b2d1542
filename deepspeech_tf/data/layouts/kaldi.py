"""A Kaldi data folder: wav.scp and text, with segments, speakers and channels if they are there."""

import os
import re
import sys
from collections.abc import Iterator

from deepspeech_tf.data.layouts.paths import FileFinder, folders_around
from deepspeech_tf.data.layouts.probing import nist_channel, parse_channel
from deepspeech_tf.data.layouts.row_parsing import (
    Row,
    RowFault,
    cited_line,
    find_audio,
    length_between,
    parse_seconds,
    read_id_lines,
)
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError

FILE_NAMES = ("wav.scp", "text", "segments", "utt2spk", "reco2file_and_channel")

_IN_ARCHIVE = re.compile(r"\.ark:\d+$")


def read_kaldi(folder: str, config: ReadingConfig) -> Iterator[Row]:
    """A row for each line of `text`, then a rejection for each utterance that it leaves out."""
    scp_file, text_file, *optional_files = (os.path.join(folder, n) for n in FILE_NAMES)
    encoding = config.text_encoding
    recordings = _Table(scp_file, encoding)
    segments, speakers, sides = (
        _Table(file, encoding) if os.path.exists(file) else None for file in optional_files
    )
    side_of = {k: e.split()[-1] for k, (_, e) in sides.entries.items() if e} if sides else {}
    counts_from_0 = "0" in side_of.values()
    finder = FileFinder(folders_around(folder))
    utterances = segments or recordings

    def row(name: str, text: str, text_at: tuple[str, int]) -> Row:
        # A fault is reported on the line that has it, in whichever file that is.
        (file, line), audio = text_at, name
        try:
            line, entry = utterances.look_up(name)
            del utterances.entries[name]
            file, recording, offset, duration, channel = utterances.file, name, None, None, None
            if segments:
                recording, offset, duration, channel = _parse_segment(entry)
                line, entry = recordings.look_up(recording)
            file, audio = scp_file, entry
            audio = _find_recording(finder, entry)
        except RowFault as fault:
            return fault.at(file, line, audio)
        if channel is None and recording in side_of:
            channel = nist_channel(side_of[recording], audio, counts_from_0)
        speaker = sys.intern(speakers.entries.pop(name, (0, ""))[1]) if speakers else ""
        place = cited_line(audio, text_at, (scp_file, line))
        return Utterance(audio, text, *place, offset, duration, speaker, channel)

    if config.needs_text or os.path.exists(text_file):
        for number, name, text in read_id_lines(text_file, encoding):
            yield row(name, text, (text_file, number))
    untranscribed = RowFault(f"{text_file} has no line for this id", "add one", "missing_text")
    for name, (line, _) in list(utterances.entries.items()):
        place = utterances.file, line
        yield untranscribed.at(*place, name) if config.needs_text else row(name, "", place)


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


def _parse_segment(entry: str) -> tuple[str, float, float | None, int | None]:
    if len(fields := entry.split()) not in (3, 4):
        cure = "write an id, a recording, a start, an end and optionally a channel"
        raise RowFault(f"the segment has {len(fields) + 1} fields", cure)
    recording, start, end, *rest = fields
    offset, channel = parse_seconds(start, "start"), parse_channel("".join(rest))
    if rest and channel is None and rest != ["-1"]:
        raise RowFault(f"{rest[0][:40]!r} is not a channel", "give a number from 0", "bad_channel")
    if re.fullmatch(r"-1(\.0*)?", end):
        return recording, offset, None, channel
    return recording, offset, length_between(offset, parse_seconds(end, "end")), channel


def _find_recording(finder: FileFinder, entry: str) -> str:
    if entry.endswith("|"):
        cure = "put the audio file's own path in wav.scp; any format and rate will do"
        raise RowFault("the entry is a shell command, and none is ever run", cure, "not_a_file")
    if _IN_ARCHIVE.search(entry):
        cure = "put the audio file's own path in wav.scp"
        raise RowFault("the entry points into a Kaldi archive", cure, "not_a_file")
    return find_audio(finder, entry.strip('"'))
