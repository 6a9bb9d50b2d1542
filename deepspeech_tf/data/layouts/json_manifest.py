"""JSON manifests: lines, a list, or one object, as NeMo, Hugging Face and SpeechBrain write."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from deepspeech_tf.data.layouts.column_mapping import (
    RowBuilder,
    audio_columns,
    column_name,
    text_columns,
)
from deepspeech_tf.data.layouts.json_values import Entry, read_entries, without_remarks
from deepspeech_tf.data.layouts.label_studio import is_label_studio, read_label_studio
from deepspeech_tf.data.layouts.lhotse import is_lhotse, read_lhotse
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault
from deepspeech_tf.data.layouts.times import names_a_time
from deepspeech_tf.data.settings import ReadingConfig

_ENTRIES_THAT_NAME_COLUMNS = 100
# An object or a list at the start, or a line with an object below a title.
_JSON = re.compile(r'\A\s*(\{|\[\s*[\[{\]"])|^[ \t]*\{[ \t]*"', re.MULTILINE)
_KEY = re.compile(r'"([^"\\]{1,100})"\s*:')
# The keys of an object that stands for the audio, and the columns that they are read as.
_PATH_KEYS = ("path", "file", "filename", "file_name")
_SAMPLE_KEYS = {"start": "start_sample", "stop": "stop_sample"}


def is_json(head: str) -> bool:
    return bool(_JSON.search(without_remarks(head)))


def names_audio_and_text(head: str, config: ReadingConfig, *, or_is_other: bool = False) -> bool:
    """Tells a manifest from the other JSON files in a folder, without loading any of them."""
    names = [column_name(key) for key in _KEY.findall(head)]
    has_columns = audio_columns(names, config) and text_columns(names, config)
    is_other = or_is_other and (is_lhotse(names) or is_label_studio(names))
    return bool(has_columns or is_other)


def read_json(file: str, head: str, config: ReadingConfig) -> Iterator[Row]:
    rest = read_entries(file, head, config)
    first = list(itertools.islice(rest, _ENTRIES_THAT_NAME_COLUMNS))
    entries = itertools.chain(first, rest)
    objects = [entry.value for entry in first if isinstance(entry.value, dict)]
    if any(map(is_label_studio, objects)):
        return read_label_studio(file, (entry[:2] for entry in entries), config)
    # A manifest that was converted from Lhotse's may keep its keys, beside a path of its own.
    if any(is_lhotse(each) and not audio_columns([*_cells(each)], config) for each in objects):
        return read_lhotse(file, head, entries, config)
    rows = (Entry(e.line, fields, e.root) for e in entries for fields in _rows_of(e.value, config))
    return _build_rows(file, rows, config)


def _build_rows(file: str, rows: Iterator[Entry], config: ReadingConfig) -> Iterator[Row]:
    first = list(itertools.islice(rows, _ENTRIES_THAT_NAME_COLUMNS))
    examples = [row.value for row in first if isinstance(row.value, dict)]
    builders: dict[str, RowBuilder] = {}
    for line, fields, root in itertools.chain(first, rows):
        if isinstance(fields, RowFault):
            yield fields.at(file, line)
            continue
        if root not in builders:
            names = list(dict.fromkeys(itertools.chain(fields, *examples)))
            builders[root] = RowBuilder(file, line, names, config, root)
        yield builders[root].build(line, fields)


def _rows_of(value: Any, config: ReadingConfig) -> list[dict[str, str] | RowFault]:
    """One row, or one for each of the `segments` of a recording that has no text of its own."""
    fields = _fields(value, config)
    if isinstance(fields, RowFault) or not isinstance(segments := value.get("segments"), list):
        return [fields]
    if not segments or text_columns([*fields], config):
        return [fields]
    shared = {name: item for name, item in fields.items() if name not in ("offset", "duration")}
    parts = (_fields(segment, config) for segment in segments)
    return [part if isinstance(part, RowFault) else shared | part for part in parts]


def _fields(value: Any, config: ReadingConfig) -> dict[str, str] | RowFault:
    if isinstance(value, RowFault):
        return value
    if not isinstance(value, dict):
        return RowFault("the entry is not a JSON object", "write it as one, or remove it")
    fields = _cells(value)
    if len(fields) == len(value):
        return fields
    items = {column_name(key): item for key, item in value.items() if item is not None}
    for name in ("offset", "duration"):
        if name in items and name not in fields:
            return RowFault(f"the {name} is not a number", "give seconds, as in 12.5", "bad_span")
    match items.get("channel"):
        case [str(channel)]:
            fields["channel"] = channel
    nested = [name for name, item in items.items() if isinstance(item, dict)]
    for name in audio_columns(nested, config) if not audio_columns([*fields], config) else []:
        inner = _cells(items[name])
        fields[name] = next(filter(None, map(inner.get, _PATH_KEYS)), "")
        fields |= {column: inner[key] for key, column in _SAMPLE_KEYS.items() if key in inner}
    return fields


def _cells(entry: dict[str, Any]) -> dict[str, str]:
    """The scalars by column name. NaN is a missing value from pandas, but as a time it may also
    be a failed computation, so there it is kept for the row to be rejected."""
    return {
        column_name(key): str(item)
        for key, item in entry.items()
        if isinstance(item, str) or (isinstance(item, float) and names_a_time(column_name(key)))
    }
