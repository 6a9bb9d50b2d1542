"""Reading any list of corpora, each in the layout that its content shows."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from deepspeech_tf.config.corpus import ReadingConfig
from deepspeech_tf.data.layouts.rows import Row
from deepspeech_tf.data.layouts.table import find_header, read_table
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import read_pieces


def read_corpus(paths: Iterable[str | Path], config: ReadingConfig) -> Iterator[Row]:
    """Every row in order, with its text as written. No audio is decoded."""
    for path in map(str, paths):
        head = next(read_pieces(path, config.text_encoding, 65536), "")
        header = find_header(head.split("\n")[:100], config)
        if header is None:
            raise UserError(f"{path} has no header: name the columns wav_filename and transcript.")
        yield from read_table(path, header, config)
