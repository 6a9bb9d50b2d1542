"""A plain folder: each audio file beside a .txt of the same name."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deepspeech_tf.config.corpus import ReadingConfig
from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault, read_transcript
from deepspeech_tf.data.utterance import Utterance

# What other tools leave beside a recording. Any other file with a transcript is taken for audio.
_NOT_AUDIO = (".txt", ".json", ".jsonl", ".csv", ".tsv", ".srt", ".vtt", ".lab", ".textgrid", ".md")
_NOT_TRANSCRIPTS = ("readme", "license", "licence", "copying", "alphabet", "notes")


class Pair(NamedTuple):
    """The names of a recording and of its transcript. One is empty if it is missing."""

    audio: str
    transcript: str


def pair_files(names: Sequence[str]) -> list[Pair]:
    transcripts = {_stem(name): name for name in names if name.lower().endswith(".txt")}
    known = [name for name in names if name.lower().endswith(AUDIO_SUFFIXES)]
    pairs = [
        Pair(n, transcripts.get(_stem(n)) or transcripts.get(_stem(f"{n}.txt"), "")) for n in known
    ]
    taken = {pair.transcript for pair in pairs}
    left = {stem: name for stem, name in transcripts.items() if name not in taken}
    left = {stem: name for stem, name in left.items() if stem.lower() not in _NOT_TRANSCRIPTS}
    for name in names:
        if _stem(name) in left and not name.lower().endswith(_NOT_AUDIO):
            pairs.append(Pair(name, left.pop(_stem(name))))
    # Text files with no recording near them are not transcripts.
    pairs += [Pair("", name) for name in left.values()] if pairs else []
    return sorted(pairs, key=lambda pair: pair.audio or pair.transcript)


def read_pairs(folder: str, pairs: Sequence[Pair], config: ReadingConfig) -> Iterator[Row]:
    for pair in pairs:
        file = os.path.join(folder, pair.transcript or os.path.splitext(pair.audio)[0] + ".txt")
        audio = os.path.abspath(os.path.join(folder, pair.audio)) if pair.audio else ""
        try:
            if not audio:
                reason = "no audio file has this transcript's name"
                raise RowFault(reason, "add it, or remove the transcript", "missing_audio")
            if not pair.transcript:
                reason = "the audio has no transcript"
                raise RowFault(reason, "write one in this file", "missing_text")
            yield Utterance(audio, read_transcript(file, config.text_encoding), file, 1)
        except RowFault as fault:
            yield fault.at(file, 1, audio)


def _stem(name: str) -> str:
    return unicodedata.normalize("NFC", os.path.splitext(name)[0])
