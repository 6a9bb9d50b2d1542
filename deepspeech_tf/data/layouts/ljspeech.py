"""LJSpeech's metadata.csv: no header, an id, the raw text and the text as spoken."""

import collections
import itertools
import os
from collections.abc import Iterator, Sequence

from deepspeech_tf.config.corpus import ReadingConfig
from deepspeech_tf.data.layouts.delimited import AUDIO_NAME, SEPARATORS, split_quoted, split_rows
from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES, FileFinder
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault, find_audio
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import read_lines

_WIDTH = 3


def find_separator(file: str, first_lines: Sequence[str]) -> str | None:
    """None if this is not LJSpeech. Any separator but its own needs an id that is in wavs/."""
    lines = [line for line in first_lines if line.strip()]
    if 2 * sum(_filled(line.split("|")) in (2, _WIDTH) for line in lines) >= len(lines):
        return "|"
    finder = FileFinder([os.path.join(os.path.dirname(file), "wavs")], AUDIO_SUFFIXES)
    for separator, line in itertools.product(SEPARATORS, lines):
        name, found, _ = line.partition(separator)
        if found and not AUDIO_NAME.search(name) and os.path.isfile(finder.find(name.strip('" '))):
            return separator
    return None


def read_ljspeech(
    file: str, first_lines: Sequence[str], separator: str, config: ReadingConfig
) -> Iterator[Row]:
    folder = os.path.dirname(file)
    finder = FileFinder([os.path.join(folder, "wavs"), folder], AUDIO_SUFFIXES)
    examples = [split_quoted(line, separator) or [] for line in first_lines]
    _refuse_speaker_column(file, examples)
    is_quoted = separator in ",;" or any(line.startswith('"') for line in first_lines)
    # With two columns, a third cell is the rest of a sentence and not a spoken form of it.
    widths = collections.Counter(
        min(len(cells), _WIDTH) for cells in examples if _filled(cells) > 1
    )
    width = 2 if separator != "|" and widths[2] >= widths[_WIDTH] else _WIDTH
    lines, is_title = read_lines(file, config.text_encoding), True
    for number, cells, fault in split_rows(lines, separator, width, is_quoted=is_quoted):
        name, *texts = map(str.strip, cells)
        try:
            audio = find_audio(finder, name)
            is_title = is_title and not any(texts) and not os.path.isfile(audio)
            if is_title:
                continue
            if fault or not texts:
                raise fault or RowFault("the row has no text", "write id|text", "missing_text")
            yield Utterance(audio, next(filter(None, reversed(texts)), ""), file, number)
        except RowFault as found:
            yield found.at(file, number, name)


def _filled(cells: Sequence[str]) -> int:
    """How many cells there are, but for empty ones at the end."""
    return max((count for count, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _refuse_speaker_column(file: str, examples: Sequence[Sequence[str]]) -> None:
    """Some speech synthesisers use this layout with a speaker in the third column."""
    rows = [cells for cells in examples if _filled(cells) == _WIDTH]
    second, third = {cells[1] for cells in rows}, {cells[2] for cells in rows}
    if len(second) >= 10 and 2 * len(third) <= len(second):
        raise UserError(
            f"{file} repeats the same few values in its third column, where LJSpeech has the text "
            "as spoken: remove that column."
        )
