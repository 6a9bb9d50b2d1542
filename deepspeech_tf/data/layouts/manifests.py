"""A corpus that is named by one file: which layout that file is."""

import os
from collections.abc import Iterator

from deepspeech_tf.config.corpus import ReadingConfig
from deepspeech_tf.data.layouts import (
    headerless,
    json_manifest,
    kaldi,
    lhotse,
    librispeech,
    ljspeech,
    shards,
    sphinx,
    table,
)
from deepspeech_tf.data.layouts.annotations import reading as annotations
from deepspeech_tf.data.layouts.column_mapping import audio_columns
from deepspeech_tf.data.layouts.compressed import is_compressed, read_unpacked
from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES
from deepspeech_tf.data.layouts.row_parsing import Row
from deepspeech_tf.data.layouts.transcript_files import untimed_text
from deepspeech_tf.data.layouts.trees import read_recording
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import TextFileError

_HEAD_CHARACTERS = 65536
_HEAD_LINES = 100


def read_manifest(file: str, config: ReadingConfig) -> Iterator[Row]:
    folder, name = os.path.split(file)
    if shards.names_shards(file):
        return shards.read_shards(file, config)
    if name in kaldi.FILE_NAMES and os.path.isfile(os.path.join(folder, "wav.scp")):
        return kaldi.read_kaldi(folder, config)
    if name.endswith(sphinx.SUFFIXES):
        return sphinx.read_sphinx(file, config)
    if name.endswith(librispeech.SUFFIX):
        return librispeech.read_chapter(file, config)
    if name.lower().endswith(annotations.SUFFIXES):
        return annotations.read_annotation_file(file, config)
    if name.lower().endswith(AUDIO_SUFFIXES):
        if not config.needs_text:
            return read_recording(file, config)
        raise UserError(
            f"{file} is audio, not a corpus: give a manifest, or a folder in which each recording "
            "has a .txt of the same name."
        )
    head, lines = _read_head(file, config)
    if not head.strip():
        return iter(())
    if lhotse.is_lhotse(head):
        return lhotse.read_lhotse(file, head, config)
    header = None if head.lstrip().startswith("{") else table.find_header(lines, config)
    is_table = header and header.is_whole
    if json_manifest.is_json(head) and not is_table:
        return json_manifest.read_json(file, head, config)
    if is_compressed(file):
        raise UserError(f"{file} is compressed, and only JSON is read so: unpack it.")
    # Further down, a cell such as "audio" or "path" is more likely a transcript than a heading.
    starts_with_header = header and header.line == 1 and audio_columns(header.names, config)
    has_header = starts_with_header or is_table
    if not has_header:
        shape = headerless.find_shape(file, lines)
        separator = ljspeech.find_separator(file, lines)
        if separator and not (shape and _is_other_list(shape, separator)):
            return ljspeech.read_ljspeech(file, lines, separator, config)
        if shape and not (header and header.line < shape.first_line):
            return headerless.read_headerless(file, shape, config)
        if untimed_text("", list(enumerate(lines))) is None:
            return annotations.read_annotation_file(file, config)
    if header:
        return table.read_table(file, header, config)
    raise UserError(
        f"{file} is in no layout that is known. If it is a table, give it the header "
        "wav_filename,transcript, or name its columns with --audio_column and --text_column."
    )


def _is_other_list(shape: headerless.Shape, separator: str) -> bool:
    """Whether a list only looks like LJSpeech's, such as one whose sentences end with a bar."""
    if shape.separator == separator:
        return shape.audio_index > 0
    return separator == "|" and len(shape.examples[0]) > 1


def is_manifest(file: str, config: ReadingConfig) -> bool:
    """Whether a file that was found in a folder lists a corpus."""
    name = os.path.basename(file).lower()
    if name.endswith(sphinx.SUFFIXES[0]) or name in ("metadata.csv", "metadata.jsonl"):
        return True
    if not name.endswith((".csv", ".tsv", ".json", ".jsonl")):
        return False
    try:
        head, lines = _read_head(file, config)
    except TextFileError:
        return True  # It may be one, and reading it will say what is wrong.
    if json_manifest.is_json(head):
        return json_manifest.names_audio_and_text(head, config)
    if header := table.find_header(lines, config):
        return header.is_whole
    return bool(head.strip() and ljspeech.find_separator(file, lines))


def may_be_manifest(file: str, config: ReadingConfig) -> bool:
    """For a folder with no other corpus: whether a file is one of the less certain lists."""
    if not file.lower().endswith((".csv", ".tsv", ".txt", ".lst", ".json", ".jsonl", ".gz")):
        return False
    try:
        head, lines = _read_head(file, config)
    except UserError:
        return False
    if json_manifest.is_json(head):
        return lhotse.is_lhotse(head) or json_manifest.names_audio_and_text(head, config)
    shape = headerless.find_shape(file, lines)
    return shape is not None and len(shape.examples[0]) > 1


def _read_head(file: str, config: ReadingConfig) -> tuple[str, list[str]]:
    head = next(read_unpacked(file, config.text_encoding, _HEAD_CHARACTERS), "").lstrip("\ufeff")
    return head, head.split("\n")[:_HEAD_LINES]
