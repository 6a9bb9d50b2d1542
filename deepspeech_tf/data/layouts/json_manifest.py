"""JSON manifests: lines, a list, or one object, as NeMo, Hugging Face and SpeechBrain write."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

from deepspeech_tf.config.corpus import ReadingConfig
from deepspeech_tf.data.layouts.column_mapping import (
    RowBuilder,
    audio_columns,
    column_name,
    text_columns,
)
from deepspeech_tf.data.layouts.compressed import is_compressed
from deepspeech_tf.data.layouts.json_values import JsonStream, decode_value
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault, is_remark
from deepspeech_tf.data.layouts.time_columns import names_a_time
from deepspeech_tf.text.lines import read_lines

_Entry = tuple[int, dict[str, str] | RowFault]

_ENTRIES_THAT_NAME_COLUMNS = 100
_START_OF_JSON = re.compile(r'\s*(\{|\[\s*[\[{\]"])')
_LINE_WITH_OBJECT = re.compile(r'^[ \t]*\{[ \t]*"', re.MULTILINE)
_NEXT_VALUE = re.compile(r"[^\s,\ufeff]")
_KEY = re.compile(r'"([^"\\]{1,100})"\s*:')
_LIST_KEY = re.compile(r'"(samples|data|audios|utterances)"\s*:\s*\[\s*[{\]]')
_FIRST_MEMBER = re.compile(r'\{\s*"([^"]*)"\s*:\s*(?=\{)')
_NEXT_MEMBER = re.compile(r'\s*(,\s*"[^"]*"\s*:\s*\{|\}\s*$)')
# The keys of an object that stands for the audio, and the columns that they are read as.
_PATH_KEYS = ("path", "file", "filename", "file_name")
_SAMPLE_KEYS = {"start": "start_sample", "stop": "stop_sample"}


def is_json(head: str) -> bool:
    return bool(_START_OF_JSON.match(head) or _LINE_WITH_OBJECT.search(head))


def names_audio_and_text(head: str, config: ReadingConfig) -> bool:
    """Whether JSON that starts so is a manifest, rather than some other file of a corpus."""
    names = [column_name(key) for key in _KEY.findall(head)]
    return bool(audio_columns(names, config) and text_columns(names, config))


def read_json(file: str, head: str, config: ReadingConfig) -> Iterator[Row]:
    stream = functools.partial(JsonStream, file, config.text_encoding)
    root, head = "", head.lstrip()
    if head.startswith("[") and _START_OF_JSON.match(head):
        values = stream().entries(in_lists=True)
    elif _is_keyed_by_id(head, config):
        values = stream().members()
    elif key := _list_key(head, config):
        # The root may follow the samples, so it takes a pass of its own.
        roots = stream().values_of("root_path", list_key=key)
        root = next((value for _, value in roots if isinstance(value, str)), "")
        values = stream().values_of(key, list_key=key)
    # Objects of several lines each, as `jq` prints them.
    elif re.match(r'\{[ \t]*\n\s*"', head) or is_compressed(file):
        values = stream().entries(in_lists=False)
    else:
        values = _lines(file, config.text_encoding)
    entries = ((line, fields) for line, value in values for fields in _rows_of(value, config))
    return _build_rows(file, entries, root, config)


def _list_key(head: str, config: ReadingConfig) -> str | None:
    """The key under which the file's one object lists the rows."""
    found = _LIST_KEY.search(head) if head.startswith("{") else None
    if not found:
        return None
    keys_before = [column_name(key) for key in _KEY.findall(head, 0, found.start())]
    is_first_of_many = (
        found[1] != "samples" and _LINE_WITH_OBJECT.search(head, 1) and head[1] == '"'
    )
    return None if audio_columns(keys_before, config) or is_first_of_many else found[1]


def _is_keyed_by_id(head: str, config: ReadingConfig) -> bool:
    """Whether the file is one object with a row under each key, as SpeechBrain's are."""
    if not (first := _FIRST_MEMBER.match(head)) or audio_columns([column_name(first[1])], config):
        return False
    try:
        value, end = decode_value(head, first.end())
    except ValueError:
        return False
    return bool(audio_columns([*map(column_name, value)], config) and _NEXT_MEMBER.match(head, end))


def _build_rows(
    file: str, entries: Iterator[_Entry], root: str, config: ReadingConfig
) -> Iterator[Row]:
    first = list(itertools.islice(entries, _ENTRIES_THAT_NAME_COLUMNS))
    builder = None
    for line, fields in itertools.chain(first, entries):
        if isinstance(fields, RowFault):
            yield fields.at(file, line)
            continue
        if builder is None:
            examples = [fields, *(other for _, other in first if isinstance(other, dict))]
            names = list(dict.fromkeys(itertools.chain(*examples)))
            builder = RowBuilder(file, line, names, config, root)
        yield builder.build(line, fields)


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
    if isinstance(channels := items.get("channel"), list) and len(channels) == 1:
        fields["channel"] = str(channels[0])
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


def _lines(file: str, encoding: str | None) -> Iterator[tuple[int, Any]]:
    for number, line in read_lines(file, encoding):
        if is_remark(line):
            continue
        # Files joined with no line break at the seam leave two objects on a line.
        at = 0
        while following := _NEXT_VALUE.search(line, at):
            try:
                value, at = decode_value(line, following.start())
            except ValueError as error:
                value = RowFault(f"the line is not JSON ({error})", "correct it, or remove it")
            yield number, value
            if not isinstance(value, dict):
                break
