"""Tables with a header: Mozilla's CSV, Common Voice, TensorFlowASR and Hugging Face folders."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from deepspeech_tf.data.layouts.column_mapping import (
    RowBuilder,
    audio_columns,
    column_name,
    text_columns,
)
from deepspeech_tf.data.layouts.delimited import AUDIO_NAME, SEPARATORS, split_quoted, split_rows
from deepspeech_tf.data.layouts.label_studio import is_label_studio, read_label_studio
from deepspeech_tf.data.layouts.row_parsing import Row
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.text.lines import read_lines


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]
    has_quotes: bool
    is_whole: bool
    """Whether it names both an audio and a text column."""


def find_header(first_lines: Sequence[str], config: ReadingConfig) -> Header | None:
    """The first line that names an audio and a text column; failing that, one of the two."""
    best, best_score = None, 0
    for (number, line), separator in itertools.product(enumerate(first_lines, 1), SEPARATORS):
        names = [column_name(cell) for cell in split_quoted(line, separator) or ()]
        score = bool(audio_columns(names, config)) + bool(text_columns(names, config))
        is_row = len(names) > 1 or (number == 1 and not config.needs_text and separator == "\t")
        if is_row and score > best_score and not AUDIO_NAME.search(line):
            best, best_score = Header(number, separator, names, '"' in line, score == 2), score
    return best


def read_table(file: str, header: Header, config: ReadingConfig) -> Iterator[Row]:
    if is_label_studio(header.names):
        return read_label_studio(file, _tasks(file, header, config), config)
    return _read_rows(file, header, config)


def _tasks(file: str, header: Header, config: ReadingConfig) -> Iterator[tuple[int, object]]:
    lines = itertools.islice(read_lines(file, config.text_encoding), header.line, None)
    for number, cells, fault in split_rows(
        lines, header.separator, len(header.names), is_quoted=True
    ):
        yield number, fault or dict(zip(header.names, cells, strict=False))


def _read_rows(file: str, header: Header, config: ReadingConfig) -> Iterator[Row]:
    builder = RowBuilder(file, header.line, header.names, config)
    audio_column = builder.audio_column
    # Common Voice and TensorFlowASR never quote, so a quotation mark is part of the sentence.
    is_plain = header.separator == "\t" and audio_column == "path" and not header.has_quotes
    lines = itertools.islice(read_lines(file, config.text_encoding), header.line, None)
    audio_index, width = header.names.index(audio_column), len(header.names)

    def names_audio(cells: list[str]) -> bool:
        name = "".join(cells[audio_index : audio_index + 1]).strip(' "')
        is_path = len(name.split()) == 1 or bool(AUDIO_NAME.search(name))
        return builder.finds(name) or (audio_index > 0 and is_path)

    rows = split_rows(lines, header.separator, width, names_audio, is_quoted=not is_plain)
    for number, cells, fault in rows:
        audio = cells[audio_index] if audio_index < len(cells) else ""
        if fault:
            yield fault.at(file, number, audio)
        elif audio.strip().casefold() != audio_column:  # Joined files repeat their header.
            yield builder.build(number, dict(zip(header.names, cells, strict=False)))
