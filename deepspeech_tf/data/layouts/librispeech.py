"""LibriSpeech: a chapter's clips beside a .trans.txt with an id and the words on each line."""

import os
import sys
from collections.abc import Iterator

from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES, FileFinder
from deepspeech_tf.data.layouts.row_parsing import Row, read_id_lines
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import Utterance

SUFFIX = ".trans.txt"


def read_chapter(file: str, config: ReadingConfig) -> Iterator[Row]:
    finder = FileFinder([os.path.dirname(file)], (".flac", *AUDIO_SUFFIXES))
    for number, name, text in read_id_lines(file, config.text_encoding):
        speaker = sys.intern(name.partition("-")[0]) if "-" in name else ""
        yield Utterance(finder.find(name), text, file, number, speaker=speaker)
