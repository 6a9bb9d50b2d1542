"""JSON manifests: NeMo's and Hugging Face's lines, deepspeech.pytorch's object, or a list."""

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
from deepspeech_tf.data.layouts.json_values import JsonStream, decode_value
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault, is_remark
from deepspeech_tf.text.lines import read_lines

_Entry = tuple[int, dict[str, str] | RowFault]

_ENTRIES_THAT_NAME_COLUMNS = 100
_START_OF_JSON = re.compile(r'\s*(\{|\[\s*[\[{\]"])')
_LINE_WITH_OBJECT = re.compile(r'^[ \t]*\{[ \t]*"', re.MULTILINE)
_NEXT_VALUE = re.compile(r"[^\s,\ufeff]")
_KEY = re.compile(r'"([^"\\]{1,100})"\s*:')
_SAMPLES_KEY = re.compile(r'"samples"\s*:\s*\[\s*[{\]]')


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
    elif _lists_samples(head, config):
        # The root may follow the samples, so it takes a pass of its own.
        roots = stream().values_of("root_path", list_key="samples")
        root = next((value for _, value in roots if isinstance(value, str)), "")
        values = stream().values_of("samples", list_key="samples")
    elif re.match(r'\{[ \t]*\n\s*"', head):  # Objects of several lines each, as `jq` prints them.
        values = stream().entries(in_lists=False)
    else:
        return _build_rows(file, _lines(file, config.text_encoding), root, config)
    return _build_rows(file, ((line, _fields(value)) for line, value in values), root, config)


def _lists_samples(head: str, config: ReadingConfig) -> bool:
    found = _SAMPLES_KEY.search(head) if head.startswith("{") else None
    if not found:
        return False
    keys_before = [column_name(key) for key in _KEY.findall(head, 0, found.start())]
    return not audio_columns(keys_before, config)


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


def _fields(value: Any) -> dict[str, str] | RowFault:
    if not isinstance(value, dict):
        return RowFault("the entry is not a JSON object", "write it as one, or remove it")
    fields = {column_name(key): item for key, item in value.items() if item is not None}
    for name in ("offset", "duration"):
        if not isinstance(fields.get(name, ""), str):
            return RowFault(f"the {name} is not a number", "give seconds, as in 12.5", "bad_span")
    return {name: item for name, item in fields.items() if isinstance(item, str)}


def _lines(file: str, encoding: str | None) -> Iterator[_Entry]:
    for number, line in read_lines(file, encoding):
        if is_remark(line):
            continue
        # Files joined with no line break at the seam leave two objects on a line.
        at = 0
        while following := _NEXT_VALUE.search(line, at):
            try:
                value, at = decode_value(line, following.start())
                fields = _fields(value)
            except ValueError as error:
                fields = RowFault(f"the line is not JSON ({error})", "correct it, or remove it")
            yield number, fields
            if isinstance(fields, RowFault):
                break
