"""Splitting the lines of a table into cells, such that a stray quote never fuses two rows."""

import collections
import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES
from deepspeech_tf.data.layouts.row_parsing import RowFault, is_remark

SEPARATORS = "|\t;,"
AUDIO_NAME = re.compile(rf"\w({'|'.join(map(re.escape, AUDIO_SUFFIXES))})\b", re.IGNORECASE)

_MAX_LINES_IN_CELL = 50


def split_rows(
    lines: Iterator[tuple[int, str]],
    separator: str,
    width: int,
    names_audio: Callable[[list[str]], bool] = lambda cells: any(cells[1:]),
    *,
    is_quoted: bool,
) -> Iterator[tuple[int, list[str], RowFault | None]]:
    """Each filled row's first line, cells and fault, such as filling more than `width` cells.

    A line that starts as a comment does is a row only if `names_audio` holds for its cells.
    """
    ahead: collections.deque[tuple[int, str]] = collections.deque()
    while entry := (ahead.popleft() if ahead else next(lines, None)):
        number, line = entry
        if is_remark(line) and not names_audio(line.split(separator)):
            continue
        cells = split_quoted(line, separator)
        if cells is None:
            ahead.extend(itertools.islice(lines, _MAX_LINES_IN_CELL - len(ahead)))
            cells = _join_broken_cell(line, ahead, separator, is_quoted)
        elif not is_quoted and '"' in line:
            cells = line.split(separator)
        fault = None
        # Files with tabs or bars are often written with no quoting at all.
        if cells is None and separator in ",;":
            fault = RowFault("a quotation mark is never closed", 'close it, or write it twice: ""')
        cells = cells or line.split(separator)
        if not fault and any(map(str.strip, cells[width:])):
            cure = "put quotation marks around text that holds" if is_quoted else "remove the extra"
            fault = RowFault(
                f"the row has {len(cells)} cells, not {width}", f"{cure} {separator!r}"
            )
        if any(map(str.strip, cells)):
            yield number, cells, fault


def split_quoted(text: str, separator: str, *, strict: bool = False) -> list[str] | None:
    """The cells of one row, or None if a quotation is still open at its end."""
    if '"' not in text:
        return text.split(separator)
    reader = csv.reader([text, ""], delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    return cells if reader.line_num == 1 else None


def filled_cells(cells: Sequence[str]) -> int:
    """How many cells there are, but for empty ones at the end."""
    return max((count for count, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _join_broken_cell(
    text: str, ahead: collections.deque[tuple[int, str]], separator: str, is_quoted: bool
) -> list[str] | None:
    """Take the lines that finish a quoted cell, unless that would swallow another row."""
    for count, (_, line) in enumerate(ahead, 1):
        if len(text) + len(line) > csv.field_size_limit():
            break
        inside = line.partition('"')[0]
        # Where quotation marks are ordinary, a line with cells of its own is the next row.
        if AUDIO_NAME.search(inside) or (not is_quoted and separator in inside):
            break
        if not is_quoted and AUDIO_NAME.search(line) and AUDIO_NAME.search(text):
            break
        text += "\n" + line
        if '"' in line and (cells := split_quoted(text, separator, strict=True)):
            for _ in range(count):
                ahead.popleft()
            return cells
    return None
