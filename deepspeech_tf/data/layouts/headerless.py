"""Lists with no header, in which one column names audio files."""

import collections
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from deepspeech_tf.data.layouts.delimited import SEPARATORS, filled_cells, split_quoted, split_rows
from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES, COMMON_SUFFIXES, FileFinder
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault, find_audio, is_remark
from deepspeech_tf.data.layouts.transcript_files import text_or_its_file
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import read_lines

NUMBER = re.compile(r"\s*[0-9][0-9.,:]*\s*")

_FRACTION = re.compile(r"[0-9]+\.[0-9]+")
_FESTVOX_LINE = re.compile(r'^\( (\S++) ++"(.*)" *+\)\s*+$')
_FLEURS_ENDING = re.compile(r"\|\s*\t[0-9]+\t[A-Z]+$")  # Its letters, samples and gender.
_AUDIO_FOLDERS = (".", "wav", "audio", "clips")


@dataclass(frozen=True)
class Shape:
    """With spaces between the columns, the last one takes the rest of the line."""

    separator: str
    audio_index: int
    first_line: int
    examples: list[list[str]]
    is_quoted: bool = False


def find_shape(file: str, first_lines: Sequence[str]) -> Shape | None:
    """The separator and column that name audio on most lines, by a suffix or else by an id."""
    lines = {n: x for n, x in enumerate(first_lines, 1) if x.strip() and not is_remark(x)}
    finder = _finder(file)

    def exists(cell: str) -> bool:
        path = finder.find(cell.strip())
        return _has_suffix(path) and os.path.isfile(path)

    # A path with no text beside it may hold spaces.
    paths = [[line] for line in lines.values() if _has_suffix(line)]
    paths_alone = Shape("\t", 0, min(lines), paths) if 2 * len(paths) > len(lines) else None
    if paths_alone and exists(paths[0][0]):
        return paths_alone
    for is_audio, separator in itertools.product((_has_suffix, exists), SEPARATORS + " "):
        by_column: dict[int, dict[int, list[str]]] = collections.defaultdict(dict)
        for number, line in lines.items():
            cells = _split(line, separator)
            for index, cell in enumerate(cells[: 2 if separator == " " else 10]):
                if len(cells) > 1 and is_audio(cell):
                    by_column[index][number] = cells
        for index, rows in sorted(by_column.items(), key=lambda column: -len(column[1])):
            if 2 * len(rows) >= len(lines):
                is_quoted = any(line.startswith('"') for line in lines.values())
                return Shape(separator, index, min(rows), [*rows.values()], is_quoted)
    return paths_alone


def read_headerless(file: str, shape: Shape, config: ReadingConfig) -> Iterator[Row]:
    lines, audio_index = read_lines(file, config.text_encoding), shape.audio_index
    rows: Iterator[tuple[int, list[str], RowFault | None]]
    if shape.separator == " ":
        # Flashlight's lists have an id, a path, a length and then the words. With no id, only
        # fractions are taken for lengths, since transcripts may start with a number.
        length = NUMBER if audio_index else _FRACTION
        rests = [cells[audio_index + 1 :] for cells in shape.examples]
        has_length = all(rest and length.fullmatch(rest[0]) for rest in rests)
        has_length = has_length and (audio_index > 0 or any(rest[1:] for rest in rests))
        text_index = audio_index + 1 + has_length
        if not audio_index and all(_two_numbers(cells[1:3]) for cells in shape.examples):
            raise _needs_header(file)
        filled = ((n, line) for n, line in lines if line.strip() and not is_remark(line))
        bare = ((n, _FESTVOX_LINE.sub(r"( \1 \2", line)) for n, line in filled)
        rows = ((number, line.split(maxsplit=text_index), None) for number, line in bare)
    else:
        # Text with no quotation marks around it adds cells to its row.
        widths = collections.Counter(map(filled_cells, shape.examples))
        width = min(widths, key=lambda width: (width == 1, -widths[width], width))
        text_index = _text_index(file, shape, width, config)
        is_quoted = shape.separator in ",;" or shape.is_quoted
        rows = split_rows(lines, shape.separator, width, lambda _: False, is_quoted=is_quoted)
    finder, text_finder = _finder(file), FileFinder([os.path.dirname(file)])
    is_title = True
    for number, cells, fault in rows:
        name, text = ("".join(cells[at : at + 1]).strip() for at in (audio_index, text_index))
        is_title = is_title and not (_has_suffix(name) or os.path.isfile(finder.find(name)))
        if is_title and filled_cells(cells) < 2:
            continue
        try:
            audio = find_audio(finder, name)
            if fault or (text_index >= len(cells) and config.needs_text):
                raise fault or RowFault("the row has no text", "add it", "missing_text")
            text = text_or_its_file(text, audio, text_finder, config.text_encoding)
            yield Utterance(audio, text, file, number)
        except RowFault as found:
            yield found.at(file, number, name)


def numbered_text_column(config: ReadingConfig) -> int | None:
    """The index that --text_column gives, where a list has no names to go by."""
    is_number = re.fullmatch("[1-9][0-9]?", config.text_column or "")
    return int(is_number[0]) - 1 if is_number else None


def _text_index(file: str, shape: Shape, width: int, config: ReadingConfig) -> int:
    rows = [cells for cells in shape.examples if filled_cells(cells) == width]
    others = [index for index in range(width) if index != shape.audio_index]
    if any(all(_two_numbers(cells[at : at + 2]) for cells in rows) for at in range(width - 1)):
        raise _needs_header(file)
    if (asked := numbered_text_column(config)) in others:
        return asked or 0
    if width == 7 and all(_FLEURS_ENDING.search("\t".join(cells[4:7])) for cells in rows):
        return 3  # As spoken. The column before it is as printed.
    words = [
        at for at in others if not all(NUMBER.fullmatch(cells[at]) for cells in rows)
    ] or others
    # Ids and speakers have no spaces.
    words = [at for at in words if any(len(cells[at].split()) > 1 for cells in rows)] or words
    if len(words) > 1:
        samples = ", ".join(f"{at + 1} ({rows[0][at][:30]!r})" for at in words[:9])
        raise UserError(
            f"{file} has no header, and the transcript could be in column {samples}: choose one, "
            f"as in --text_column={words[0] + 1}, or give it the header wav_filename,transcript."
        )
    if not words and config.needs_text:
        raise UserError(f"{file} lists audio with no transcripts: add a column of them.")
    return words[0] if words else width


def _two_numbers(cells: Sequence[str]) -> bool:
    """Whether they could be times, and not words of a transcript."""
    is_numeric = len(cells) == 2 and all(map(NUMBER.fullmatch, cells))
    return is_numeric and len("".join(cells)) > 3


def _needs_header(file: str) -> UserError:
    return UserError(
        f"{file} has two columns of numbers that may be times, and no header to say so: add one, "
        "such as file,start,end,text."
    )


def _has_suffix(name: str) -> bool:
    return name.strip().lower().endswith(AUDIO_SUFFIXES)


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    return split_quoted(line, separator) or line.split(separator)


def _finder(file: str) -> FileFinder:
    folder, name = os.path.split(file)
    # FLEURS keeps the audio of train.tsv in audio/train.
    places = *_AUDIO_FOLDERS, os.path.join("audio", os.path.splitext(name)[0])
    return FileFinder([os.path.join(folder, place) for place in places], COMMON_SUFFIXES)
