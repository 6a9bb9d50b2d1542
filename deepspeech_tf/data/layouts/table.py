"""Tables with a header: Mozilla's CSV, Common Voice, TensorFlowASR and Hugging Face folders."""

import collections
import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from deepspeech_tf.config.corpus import ReadingConfig
from deepspeech_tf.data.layouts.columns import (
    Columns,
    RowBuilder,
    audio_columns,
    column_name,
    text_columns,
)
from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES
from deepspeech_tf.data.layouts.rows import Row, RowFault
from deepspeech_tf.text.lines import read_lines

SEPARATORS = "|\t;,"
_MAX_LINES_IN_CELL = 50
_AUDIO_NAME = re.compile(rf"\w({'|'.join(map(re.escape, AUDIO_SUFFIXES))})\b", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]
    has_quotes: bool


def find_header(first_lines: Sequence[str], config: ReadingConfig) -> Header | None:
    """The first line that names an audio and a text column; failing that, one of the two."""
    best, best_score = None, 0
    for (number, line), separator in itertools.product(enumerate(first_lines, 1), SEPARATORS):
        names = [column_name(cell) for cell in split_quoted(line, separator) or ()]
        score = bool(audio_columns(names, config)) + bool(text_columns(names, config))
        if len(names) > 1 and score > best_score and not _AUDIO_NAME.search(line):
            best, best_score = Header(number, separator, names, '"' in line), score
    return best


def read_table(file: str, header: Header, config: ReadingConfig) -> Iterator[Row]:
    columns = Columns.choose(header.names, f"{file}:{header.line}", config)
    builder = RowBuilder(file, columns, config)
    # Common Voice and TensorFlowASR never quote, so a quotation mark is part of the sentence.
    is_plain = header.separator == "\t" and columns.audio == "path" and not header.has_quotes
    lines = itertools.islice(read_lines(file, config.text_encoding), header.line, None)
    audio_index, width = header.names.index(columns.audio), len(header.names)
    for number, cells, is_whole in _records(lines, header.separator, is_plain):
        audio = cells[audio_index] if audio_index < len(cells) else ""
        is_header_again = audio.strip().casefold() == columns.audio
        if is_header_again or not any(map(str.strip, cells)):
            continue
        if not is_whole:
            fault = RowFault("a quotation mark is never closed", 'close it, or write it twice: ""')
            yield fault.at(file, number, audio)
        elif any(map(str.strip, cells[width:])):
            reason = f"the row has {len(cells)} cells and the header has {width}"
            cure = f"put quotation marks around text that holds {header.separator!r}"
            yield RowFault(reason, "remove the extra tabs" if is_plain else cure).at(
                file, number, audio
            )
        else:
            yield builder.build(number, dict(zip(header.names, cells, strict=False)))


def split_quoted(text: str, separator: str) -> list[str] | None:
    """The cells of one record, or None if a quotation is still open at its end."""
    if '"' not in text:
        return text.split(separator)
    reader = csv.reader([text, ""], delimiter=separator, skipinitialspace=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    return cells if reader.line_num == 1 else None


def _records(
    lines: Iterator[tuple[int, str]], separator: str, is_plain: bool
) -> Iterator[tuple[int, list[str], bool]]:
    """Each record's first line, its cells, and whether its quotation marks could be understood."""
    ahead: collections.deque[tuple[int, str]] = collections.deque()
    while entry := (ahead.popleft() if ahead else next(lines, None)):
        number, line = entry
        cells = line.split(separator) if is_plain else split_quoted(line, separator)
        if cells is None:
            ahead.extend(itertools.islice(lines, _MAX_LINES_IN_CELL - len(ahead)))
            cells = _join_broken_cell(line, ahead, separator)
        # Files with tabs or bars are often written with no quoting at all.
        yield number, cells or line.split(separator), cells is not None or separator in "\t|"


def _join_broken_cell(
    text: str, ahead: collections.deque[tuple[int, str]], separator: str
) -> list[str] | None:
    """Take the lines that finish a quoted cell, unless that would swallow another row."""
    for count, (_, line) in enumerate(ahead, 1):
        if separator in line and _AUDIO_NAME.search(line.partition('"')[0]):
            break
        text += "\n" + line
        if '"' in line and (cells := split_quoted(text, separator)):
            if not _is_strict_csv(text, separator):
                break
            for _ in range(count):
                ahead.popleft()
            return cells
    return None


def _is_strict_csv(text: str, separator: str) -> bool:
    try:
        next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True
