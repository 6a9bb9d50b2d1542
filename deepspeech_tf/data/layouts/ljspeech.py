"""LJSpeech's metadata.csv: no header, an id, the raw text and the text as spoken."""

import os
from collections.abc import Iterator, Sequence

from deepspeech_tf.config.corpus import ReadingConfig
from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES, FileFinder
from deepspeech_tf.data.layouts.rows import Row, RowFault, find_audio
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.text.lines import read_lines


def is_ljspeech(first_lines: Sequence[str]) -> bool:
    lines = [line for line in first_lines if line.strip()]
    return 2 * sum(line.count("|") in (1, 2) for line in lines) >= len(lines) > 0


def read_ljspeech(file: str, config: ReadingConfig) -> Iterator[Row]:
    folder = os.path.dirname(file)
    finder = FileFinder([os.path.join(folder, "wavs"), folder], AUDIO_SUFFIXES)
    for number, line in read_lines(file, config.text_encoding):
        if not line.strip("| \t"):
            continue
        name, *texts = map(str.strip, line.split("|"))
        try:
            if not texts or any(texts[2:]):
                reason = f"the row has {len(texts) + 1} cells"
                raise RowFault(reason, "write id|text or id|text|text as spoken")
            text = next(filter(None, reversed(texts)), "")
            yield Utterance(find_audio(finder, name), text, file, number)
        except RowFault as fault:
            yield fault.at(file, number, name)
