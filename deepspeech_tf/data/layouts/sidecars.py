"""A plain folder: audio files beside the text files that transcribe them."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deepspeech_tf.data.layouts import drafts
from deepspeech_tf.data.layouts.annotations.reading import SUFFIXES, label_rows
from deepspeech_tf.data.layouts.annotations.recordings import is_recording, name_key
from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES, COMMON_SUFFIXES, FileFinder
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault, read_id_lines
from deepspeech_tf.data.layouts.transcript_files import is_draft, transcript_lines, untimed_text
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import Utterance

NO_TRANSCRIPT = "the audio has no transcript"
# In order of preference. LibriTTS has each text as spoken and as printed.
_SUFFIXES = (".txt", ".normalized.txt", ".original.txt", ".lab", ".labels.txt", "_labels.txt")
# What other tools leave beside a recording. Any other file with a transcript is taken for audio.
_NOT_AUDIO = (".txt", ".json", ".jsonl", ".csv", ".tsv", ".lab", ".md", ".pfsx", *SUFFIXES)
_NOT_TRANSCRIPTS = ("readme", "license", "licence", "copying", "alphabet", "notes")
_LIBRITTS_NAME = re.compile(r"(\d+)_\d+_\d+_\d+\.(normalized|original)\.txt")
CHAPTER_SUFFIX = ".trans.txt"


class Pair(NamedTuple):
    """The names of a recording and of its transcript. One is empty if it is missing."""

    audio: str
    transcript: str


def pair_files(folder: str, names: Sequence[str], only_suffix: str = "") -> list[Pair]:
    suffixes = [only_suffix] if only_suffix else [*_SUFFIXES]
    suffixes.insert(0, drafts.CHECKED + suffixes[0])
    kinds = [
        {name_key(name[: -len(suffix)]): name for name in names if name.lower().endswith(suffix)}
        for suffix in suffixes
        if not suffix.endswith(SUFFIXES)
    ]
    kinds = [kind for kind in kinds if kind]
    recordings = [name for name in names if is_recording(name)]
    common = {_stem(name) for name in recordings if name.lower().endswith(COMMON_SUFFIXES)}
    pairs, taken = [], set()
    for name in recordings:
        keys = _stem(name), name_key(name)
        found = [kind[key] for kind in kinds for key in keys if key in kind]
        if len(found) > 1:
            found.sort(key=lambda text: holds_draft(os.path.join(folder, text)))
        # A camera's file is usually the source of the sound file beside it.
        if name.lower().endswith(COMMON_SUFFIXES) or keys[0] not in common:
            pairs.append(Pair(name, found[0] if found else ""))
            taken.update(found)
    left = {_stem(n): n for n in names if n.lower().endswith(".txt") and n not in taken}
    left = {s: n for s, n in left.items() if s.lower() not in _NOT_TRANSCRIPTS and not only_suffix}
    for name in names:
        if _stem(name) in left and not name.lower().endswith(_NOT_AUDIO):
            pairs.append(Pair(name, left.pop(_stem(name))))
    # Text files with no recording near them are not transcripts.
    pairs += [Pair("", name) for name in left.values()] if pairs else []
    return sorted(pairs, key=lambda pair: pair.audio or pair.transcript)


def read_pair(folder: str, pair: Pair, config: ReadingConfig) -> list[Row]:
    """One row, or one for each line of a transcript that has times."""
    file = os.path.join(folder, pair.transcript or os.path.splitext(pair.audio)[0] + ".txt")
    audio = os.path.abspath(os.path.join(folder, pair.audio)) if pair.audio else ""
    try:
        if not audio:
            reason = "no audio file has this transcript's name"
            raise RowFault(reason, "add it, or remove the transcript", "missing_audio")
        if not pair.transcript and not config.needs_text:
            return [Utterance(audio, "", os.path.join(folder, pair.audio), 1)]
        if not pair.transcript:
            raise RowFault(NO_TRANSCRIPT, "create this file, or annotate the audio", "missing_text")
        lines = transcript_lines(file, config.text_encoding)
    except RowFault as fault:
        return [fault.at(file, 1, audio)]
    if is_draft(file, lines):
        untranscribed = Utterance(audio, "", file, 1)
        return [drafts.UNCHANGED.at(file, 1, audio) if config.needs_text else untranscribed]
    if (text := untimed_text(file, lines)) is None:
        return label_rows(file, lines, audio, config)
    reader = _LIBRITTS_NAME.fullmatch(pair.transcript)
    return [Utterance(audio, text, file, 1, speaker=reader[1] if reader else "")]


def holds_draft(file: str, encoding: str | None = None) -> bool:
    try:
        return drafts.has_record(file) and is_draft(file, transcript_lines(file, encoding))
    except RowFault:
        return False


def _stem(name: str) -> str:
    return name_key(os.path.splitext(name)[0])


def read_chapter(file: str, config: ReadingConfig) -> Iterator[Row]:
    """LibriSpeech's one transcript for a folder, with an id and the words on each line."""
    finder = FileFinder([os.path.dirname(file)], (".flac", *AUDIO_SUFFIXES))
    for number, name, text in read_id_lines(file, config.text_encoding):
        speaker = sys.intern(name.partition("-")[0]) if "-" in name else ""
        yield Utterance(finder.find(name), text, file, number, speaker=speaker)
