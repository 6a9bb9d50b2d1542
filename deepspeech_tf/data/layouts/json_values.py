"""The entries of a JSON manifest with their lines. Only JSON Lines is read a line at a time."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from deepspeech_tf.data.layouts.column_mapping import audio_columns, column_name, text_columns
from deepspeech_tf.data.layouts.row_parsing import REMARK_STARTS, RowFault, is_remark
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import MAX_LINE_LENGTH, read_lines, read_pieces

# Numbers keep their spelling, for a transcript such as 1.10. Only NaN and Infinity become floats.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
_NEXT_VALUE = re.compile(r"[^\s,:\ufeff]")
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[\]}])')
_REMARK = "|".join(map(re.escape, REMARK_STARTS))
_OUTER_REMARKS = re.compile(rf"\A(?:\s*+(?:{_REMARK}).*+)++|^```\s*+\Z", re.MULTILINE)
_LIST_KEYS = ("samples", "data", "audios", "utterances")


class Entry(NamedTuple):
    """`value` is a RowFault if it cannot be read. `root` is the manifest's `root_path`."""

    line: int
    value: Any
    root: str = ""


def read_entries(file: str, head: str, config: ReadingConfig) -> Iterator[Entry]:
    if _spans_lines(without_remarks(head)):
        text = without_remarks("".join(read_pieces(file, config.text_encoding, MAX_LINE_LENGTH)))
        try:
            yield from _entries(_STRING_OR_TRAILING_COMMA.sub(r"\1", text), 1, config)
        except json.JSONDecodeError as error:
            place = f"{file}:{error.lineno}"
            raise UserError(f"{place} is not JSON ({_reason(error)}): correct it.") from None
        return
    # One line may hold a whole manifest, so the limit is on each entry.
    for number, line in read_lines(file, config.text_encoding, any_length=True):
        try:
            yield from () if is_remark(line) else _entries(line, number, config)
        except json.JSONDecodeError as error:
            reason = f"the line is not JSON ({_reason(error)})"
            yield Entry(number, RowFault(reason, "correct it, or remove it"))


def without_remarks(text: str) -> str:
    """Blanks the comments or Markdown fence around a document. Line numbers stay."""
    return _OUTER_REMARKS.sub(lambda found: "\n" * found[0].count("\n"), text)


def decode_value(text: str, start: int = 0) -> tuple[Any, int]:
    """The value at `start` and where it ends. Raises JSONDecodeError."""
    try:
        return _DECODER.raw_decode(text, start)
    except RecursionError:
        raise json.JSONDecodeError("nested too deeply", text, start) from None


def _spans_lines(head: str) -> bool:
    """Whether the first value goes on past its line. A first row that is cut short does not."""
    start = "\n".join(head.lstrip().split("\n")[:3]).rstrip()
    if start.partition("\n")[0].strip() in ("{", "["):
        return True
    try:
        return "\n" in start[: decode_value(start)[1]]
    except json.JSONDecodeError as error:
        return "\n" in start and (error.pos == len(start) or "Unterminated" in error.msg)


def _entries(text: str, line: int, config: ReadingConfig) -> Iterator[Entry]:
    counted = 0
    for start, end, value in _values(text, 0):
        if not isinstance(value, dict | list):
            raise json.JSONDecodeError("expecting an object", text, start)
        rows, root = _rows_inside(text, start, value, config)
        for row_start, row_end, row in [(start, end, value)] if rows is None else rows:
            line, counted = line + text.count("\n", counted, row_start), row_start
            if row_end - row_start > MAX_LINE_LENGTH:
                row = RowFault(f"the entry has over {MAX_LINE_LENGTH:,} characters", "shorten it")
            yield Entry(line, row, root if isinstance(root, str) else "")


def _rows_inside(
    text: str, start: int, value: Any, config: ReadingConfig
) -> tuple[Iterator[tuple[int, int, Any]] | None, object]:
    """The rows that the value at `start` holds, and their root. None if it is a row itself."""
    if isinstance(value, list):
        return _values(text, start + 1), None
    members = itertools.islice(_values(text, start + 1), 1, None, 2)
    for key in _LIST_KEYS:
        rows = value.get(key)
        if isinstance(rows, list) and _are_objects(rows[:1]) and not _is_row(value, config):
            list_start = next(at for at, _, member in members if member == rows)
            return _values(text, list_start + 1), value.get("root_path")
    # SpeechBrain puts each row under its id.
    if value and _are_objects(itertools.islice(value.values(), 2)):
        key, first = next(iter(value.items()))
        if _names_audio(first, config) and not _names_audio([key], config):
            return members, None
    return None, None


def _values(text: str, at: int) -> Iterator[tuple[int, int, Any]]:
    """The start, end and value of each item or key from `at` to the closing bracket, if any."""
    closing = ("]", "}") if at else ()
    while (found := _NEXT_VALUE.search(text, at)) and found[0] not in closing:
        value, at = decode_value(text, found.start())
        yield found.start(), at, value


def _is_row(value: dict[str, Any], config: ReadingConfig) -> bool:
    has_text = text_columns([*map(column_name, value)], config) or "segments" in value
    return _names_audio(value, config) and bool(has_text or not config.needs_text)


def _names_audio(keys: Iterable[str], config: ReadingConfig) -> bool:
    return bool(audio_columns([*map(column_name, keys)], config))


def _are_objects(values: Iterable[Any]) -> bool:
    return all(isinstance(value, dict) for value in values)


def _reason(error: json.JSONDecodeError) -> str:
    return error.msg.removesuffix(" at").removesuffix(" starting").lower()
