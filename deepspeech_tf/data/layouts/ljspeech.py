"""LJSpeech's metadata.csv: no header, an id, the raw text and the text as spoken."""

import collections
import itertools
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence

from rapidfuzz import fuzz

from deepspeech_tf.data.layouts.delimited import (
    AUDIO_NAME,
    SEPARATORS,
    filled_cells,
    split_quoted,
    split_rows,
)
from deepspeech_tf.data.layouts.headerless import NUMBER, numbered_text_column
from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES, FileFinder
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault, find_audio
from deepspeech_tf.data.layouts.transcript_files import text_or_its_file
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.text.lines import read_lines

log = logging.getLogger(__name__)

_WIDTH = 3
_ID = re.compile(r"[A-Za-z_-]*[0-9]+")


def find_separator(file: str, first_lines: Sequence[str]) -> str | None:
    """None if this is not LJSpeech. Any separator but its own needs an id that is in wavs/."""
    lines = [line for line in first_lines if line.strip()]
    if 2 * sum(filled_cells(line.split("|")) in (2, _WIDTH) for line in lines) >= len(lines):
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
    is_quoted = separator in ",;" or any(line.startswith('"') for line in first_lines)
    # With two columns, a third cell is the rest of a sentence and not a spoken form of it.
    widths = collections.Counter(
        min(len(cells), _WIDTH) for cells in examples if filled_cells(cells) > 1
    )
    width = 2 if separator != "|" and widths[2] >= widths[_WIDTH] else _WIDTH
    lines, is_title = read_lines(file, config.text_encoding), True
    third = _third_column(file, examples, config) if width == _WIDTH else "text"
    text_finder = FileFinder([folder])

    def names_audio(cells: list[str]) -> bool:
        return os.path.isfile(finder.find(cells[0]))

    for number, cells, fault in split_rows(
        lines, separator, width, names_audio, is_quoted=is_quoted
    ):
        name, *texts = map(str.strip, cells)
        speaker = sys.intern("".join(texts[1:2])) if third == "speaker" else ""
        texts = texts if third == "text" else texts[:1]
        try:
            audio = find_audio(finder, name)
            is_title = is_title and not any(texts) and not os.path.isfile(audio)
            if is_title:
                continue
            if fault or not texts:
                raise fault or RowFault("the row has no text", "write id|text", "missing_text")
            text = next(filter(None, reversed(texts)), "")
            text = text_or_its_file(text, audio, text_finder, config.text_encoding)
            yield Utterance(audio, text, file, number, speaker=speaker)
        except RowFault as found:
            yield found.at(file, number, name)


def _third_column(file: str, examples: Sequence[Sequence[str]], config: ReadingConfig) -> str:
    """What it holds: "text", as in LJSpeech, or a "speaker" or "duration", as for synthesisers."""
    rows = [cells for cells in examples if filled_cells(cells) == _WIDTH]
    second, third = ([cells[at].strip() for cells in rows] for at in (1, 2))
    asked = numbered_text_column(config)
    if not rows or asked == 2:
        return "text"
    is_alike = sum(map(_likeness, second, third)) >= 50 * len(rows)
    are_words = all(len(cell.split()) == 1 for cell in second)
    if all(map(NUMBER.fullmatch, third)) and (asked == 1 or not is_alike):
        role = "speaker" if all(re.fullmatch("[0-9]{1,3}", cell) for cell in third) else "duration"
    elif asked == 1:
        role = "unused text" if is_alike else "speaker"
    # Others put the speaker second, where it is an id or has few values.
    elif is_alike or all(map(_ID.fullmatch, second)) or 2 * len(set(second)) <= len(set(third)):
        return "text"
    elif (
        2 * len(set(third)) <= len(set(second))
        or all(map(_ID.fullmatch, third))
        or (not are_words and all(len(cell.split()) == 1 and cell.isascii() for cell in third))
    ):
        role = "speaker"
    else:
        log.warning(
            "%s: the third column is read as the transcript, though it is unlike the second. If "
            "that is wrong, give --text_column=2.",
            file,
        )
        return "text"
    if asked != 1:
        log.warning(
            "%s: the third column is taken for a %s, and the second for the transcript. If that is "
            "wrong, give --text_column=3.",
            *(file, role),
        )
    return role


def _likeness(first: str, second: str) -> float:
    return fuzz.ratio(first[:500].casefold(), second[:500].casefold())
