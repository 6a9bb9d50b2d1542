"""Recognising the layout of a corpus that is named by one file."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from deepspeech_tf.data.layouts import (
    drafts,
    headerless,
    json_manifest,
    kaldi,
    ljspeech,
    shards,
    sidecars,
    sphinx,
    table,
)
from deepspeech_tf.data.layouts.annotations import reading as annotations
from deepspeech_tf.data.layouts.column_mapping import audio_columns
from deepspeech_tf.data.layouts.label_studio import is_label_studio
from deepspeech_tf.data.layouts.lhotse import SHAR_CURE
from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES
from deepspeech_tf.data.layouts.row_parsing import Row
from deepspeech_tf.data.layouts.shards import arrow
from deepspeech_tf.data.layouts.transcript_files import untimed_text
from deepspeech_tf.data.layouts.trees import read_recording
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import read_pieces
from deepspeech_tf.text.spreadsheets import is_spreadsheet

_HEAD_CHARACTERS = 65536
_HEAD_LINES = 100
_MANIFEST_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl")
_UNREAD_FORMATS = {
    r".*\.trs": ("a Transcriber file", "import it in ELAN, and save it as .eaf"),
    r".*\.flextext": ("a text from FLEx", "import it in ELAN, and save it as .eaf"),
    r"recording\.[0-9]{6}\.tar": ("a part of Lhotse Shar", SHAR_CURE),
}


class _File:
    """What the name and the first lines of a file show. It is read only if that is needed."""

    def __init__(self, path: str, config: ReadingConfig) -> None:
        self.path, self.config = path, config
        self.folder, self.name = os.path.split(path)

    @cached_property
    def head(self) -> str:
        pieces = read_pieces(self.path, self.config.text_encoding, _HEAD_CHARACTERS)
        return next(pieces, "").lstrip("\ufeff")

    @cached_property
    def lines(self) -> list[str]:
        return self.head.split("\n")[:_HEAD_LINES]

    @cached_property
    def header(self) -> table.Header | None:
        is_object = self.head.lstrip().startswith("{")
        return None if is_object else table.find_header(self.lines, self.config)

    @cached_property
    def shape(self) -> headerless.Shape | None:
        return headerless.find_shape(self.path, self.lines)

    def kaldi_folder(self) -> bool:
        has_scp = os.path.isfile(os.path.join(self.folder, "wav.scp"))
        return has_scp and self.name in kaldi.FILE_NAMES

    def certain_header(self) -> table.Header | None:
        """Below the first line, a lone "audio" or "path" is more likely a transcript."""
        header = self.header
        is_on_top = header and header.line == 1 and audio_columns(header.names, self.config)
        return header if header and (header.is_whole or is_on_top) else None

    def ljspeech_separator(self) -> str | None:
        """None for a list that only looks like LJSpeech's, as when sentences end with a bar."""
        separator, shape = ljspeech.find_separator(self.path, self.lines), self.shape
        if shape and shape.separator == separator:
            return None if shape.audio_index else separator
        return None if shape and separator == "|" and len(shape.examples[0]) > 1 else separator

    def headerless_shape(self) -> headerless.Shape | None:
        shape, header = self.shape, self.header
        return None if shape and header and header.line < shape.first_line else shape


def _read_audio(file: _File, _: object) -> Iterator[Row]:
    if file.config.needs_text:
        raise UserError(
            f"{file.path} is audio, not a corpus: give a manifest, or a folder in which each "
            "recording has a .txt of the same name."
        )
    return read_recording(file.path, file.config)


def _plain(read: Callable[[str, ReadingConfig], Iterator[Row]]) -> Callable[..., Iterator[Row]]:
    return lambda f, _: read(f.path, f.config)


# Each layout is a test and a reader, which gets what the test found. The first match is read.
_LAYOUTS: tuple[tuple[Callable[[_File], Any], Callable[[_File, Any], Iterator[Row]]], ...] = (
    (lambda f: shards.names_shards(f.path), _plain(shards.read_shards)),
    (
        lambda f: f.name in arrow.FILE_NAMES and arrow.is_saved_dataset(f.folder),
        lambda f, _: shards.read_saved_dataset(f.folder, f.config),
    ),
    (_File.kaldi_folder, lambda f, _: kaldi.read_kaldi(f.folder, f.config)),
    (lambda f: f.name.endswith(sphinx.SUFFIXES), _plain(sphinx.read_sphinx)),
    (lambda f: f.name.endswith(sidecars.CHAPTER_SUFFIX), _plain(sidecars.read_chapter)),
    (
        lambda f: f.name.lower().endswith(annotations.SUFFIXES),
        _plain(annotations.read_annotation_file),
    ),
    (lambda f: f.name.lower().endswith(AUDIO_SUFFIXES), _read_audio),
    (lambda f: not f.head.strip(), lambda f, _: iter(())),
    (
        lambda f: json_manifest.is_json(f.head) and not (f.header and f.header.is_whole),
        lambda f, _: drafts.mark_drafts(f.path, json_manifest.read_json(f.path, f.head, f.config)),
    ),
    (_File.certain_header, lambda f, header: table.read_table(f.path, header, f.config)),
    (
        _File.ljspeech_separator,
        lambda f, sep: ljspeech.read_ljspeech(f.path, f.lines, sep, f.config),
    ),
    (_File.headerless_shape, lambda f, shape: headerless.read_headerless(f.path, shape, f.config)),
    # Audacity's labels have no suffix of their own.
    (
        lambda f: untimed_text("", [*enumerate(f.lines)]) is None,
        _plain(annotations.read_annotation_file),
    ),
    (lambda f: f.header, lambda f, header: table.read_table(f.path, header, f.config)),
)


def read_manifest(path: str, config: ReadingConfig) -> Iterator[Row]:
    refuse_unread_format(path)
    file = _File(path, config)
    for test, read in _LAYOUTS:
        if found := test(file):
            return read(file, found)
    raise UserError(
        f"{path} is in no layout that is known. If it is a table, give it the header "
        "wav_filename,transcript, or name its columns with --audio_column and --text_column."
    )


def refuse_unread_format(path: str) -> None:
    for name, (what, cure) in _UNREAD_FORMATS.items():
        if re.fullmatch(name, os.path.basename(path), re.IGNORECASE):
            raise UserError(f"{path} is {what}, which is not read: {cure}.")


def is_manifest(path: str, config: ReadingConfig) -> bool:
    """Whether a file that was found in a folder surely lists a corpus."""
    name = os.path.basename(path).lower()
    if name.endswith(sphinx.SUFFIXES[0]) or name in ("metadata.csv", "metadata.jsonl"):
        return True
    if not name.endswith(_MANIFEST_SUFFIXES):
        return False
    file = _File(path, config)
    try:
        if json_manifest.is_json(file.head):
            return json_manifest.names_audio_and_text(file.head, config)
    except UserError:
        return True  # It may be one, and reading it will say what is wrong.
    if file.header:
        return file.header.is_whole
    return bool(file.head.strip() and ljspeech.find_separator(path, file.lines))


def may_be_manifest(path: str, config: ReadingConfig) -> bool:
    """A looser test, for a folder that holds no other corpus."""
    is_text = path.lower().endswith((*_MANIFEST_SUFFIXES, ".txt", ".lst", ".gz"))
    # Excel keeps a lock file beside an open workbook.
    if not (is_text or is_spreadsheet(path)) or os.path.basename(path).startswith("~$"):
        return False
    file = _File(path, config)
    try:
        if json_manifest.is_json(file.head):
            return json_manifest.names_audio_and_text(file.head, config, or_is_other=True)
    except UserError:
        return False
    header = file.header
    if header and (is_label_studio(header.names) or (header.is_whole and is_spreadsheet(path))):
        return True
    return bool(file.head.strip() and file.shape and len(file.shape.examples[0]) > 1)
