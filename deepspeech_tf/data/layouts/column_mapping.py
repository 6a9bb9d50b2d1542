"""Rows with named fields, from a table or from JSON: which name holds what."""

import functools
import logging
import os
import re
import sys
from collections.abc import Mapping, Sequence

from deepspeech_tf.config.corpus import ReadingConfig
from deepspeech_tf.data.layouts.paths import FileFinder, names_a_split
from deepspeech_tf.data.layouts.row_parsing import (
    Row,
    RowFault,
    find_audio,
    parse_seconds,
    read_transcript,
)
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError

log = logging.getLogger(__name__)

# Each group is looked at only if the one before it has no match.
_AUDIO_NAMES = (
    ("wav_filename", "audio_filepath", "file_name", "wav_path"),
    ("path",),
    ("audio", "audio_path", "audio_file", "file", "filename", "file_path", "filepath", "wav"),
)
_TEXT_NAMES = ("transcript", "text", "sentence", "transcription")
_TEXT_FILE_NAME = "transcript_path"
_SPEAKER_NAMES = ("client_id", "speaker", "speaker_id")
# Layouts that fix both names, so that further text columns beside them are not ambiguous.
_FIXED_TEXT_NAMES = {
    "wav_filename": "transcript",
    "audio_filepath": "text",
    "wav_path": _TEXT_FILE_NAME,
}


@functools.lru_cache(maxsize=1024)
def column_name(written: str) -> str:
    return re.sub(r"[\s_-]+", "_", written.strip().casefold())


def audio_columns(names: Sequence[str], config: ReadingConfig) -> list[str]:
    """Those of `names` that could hold the audio's path."""
    for group in ((column_name(config.audio_column or ""),), *_AUDIO_NAMES):
        if found := [name for name in names if name and name in group]:
            return found
    return []


def text_columns(names: Sequence[str], config: ReadingConfig) -> list[str]:
    """Those of `names` that could hold the transcript."""
    fixed = [_FIXED_TEXT_NAMES.get(audio) for audio in audio_columns(names, config)]
    for group in ([column_name(config.text_column or "")], fixed, _TEXT_NAMES, [_TEXT_FILE_NAME]):
        if found := [name for name in names if name and name in group]:
            return found
    return []


def _the_column(role: str, names: Sequence[str], place: str, config: ReadingConfig) -> str:
    found = (text_columns if role == "text" else audio_columns)(names, config)
    what, usual = ("transcript", "transcript") if role == "text" else ("audio", "wav_filename")
    flag = f"--{role}_column"
    if not found:
        raise UserError(
            f"{place} has no {what} column among {', '.join(names)[:300]}: name one {usual}, or "
            f"choose one with {flag}=NAME."
        )
    if len(set(found)) > 1:
        raise UserError(
            f"{place} has several columns that could hold the {what} ({', '.join(found[:9])}): "
            f"choose one, as in {flag}={found[0]}."
        )
    if len(found) > 1:
        raise UserError(f"{place} has {len(found)} columns named {found[0]}: rename all but one.")
    asked = getattr(config, f"{role}_column")
    if asked and column_name(asked) != found[0]:
        # Not an error, because the flag may be meant for another of the corpora.
        log.warning("%s has no column %s (%s), so %s is read.", place, asked, flag, found[0])
    return found[0]


class RowBuilder:
    """Makes the rows of one manifest from their fields, which are keyed by `column_name`."""

    def __init__(
        self, file: str, line: int, names: Sequence[str], config: ReadingConfig, root: str = ""
    ) -> None:
        self._file, self._encoding = file, config.text_encoding
        self.audio_column = _the_column("audio", names, f"{file}:{line}", config)
        self._text_column = _the_column("text", names, f"{file}:{line}", config)
        folder = os.path.dirname(file)
        folders, suffixes = [folder], []
        if root:
            # A corpus that was moved still names its old root, and its files lie by the manifest.
            folders = [os.path.join(folder, root), root, folder]
        elif self.audio_column == "path":
            clips = os.path.join(folder, "clips")
            folders, suffixes = [clips, folder] if os.path.isdir(clips) else [folder], [".mp3"]
        elif self.audio_column == "audio_filepath":
            folders.append(os.curdir)
        self._audio_finder, self._text_finder = FileFinder(folders, suffixes), FileFinder(folders)
        self._first_split = ""
        self._warned_of_splits = False

    def build(self, line: int, fields: Mapping[str, str]) -> Row:
        audio = fields.get(self.audio_column, "").strip()
        self._watch_splits(line, fields, audio)
        try:
            audio = find_audio(self._audio_finder, audio)
            speaker = next((fields[name] for name in _SPEAKER_NAMES if name in fields), "")
            offset, duration = self._span(fields)
            text = self._text(fields)
        except RowFault as fault:
            return fault.at(self._file, line, audio)
        speaker = sys.intern(speaker.strip())
        return Utterance(audio, text, self._file, line, offset, duration, speaker)

    def _text(self, fields: Mapping[str, str]) -> str:
        name = self._text_column
        if name not in fields:
            raise RowFault(f"the row has no {name}", "add it, or remove the row", "missing_text")
        if name == _TEXT_FILE_NAME:
            return read_transcript(self._text_finder.find(fields[name].strip()), self._encoding)
        return fields[name]

    def _span(self, fields: Mapping[str, str]) -> tuple[float | None, float | None]:
        # Outside NeMo's layout, a duration with no offset only describes the file, often rounded.
        if "offset" not in fields and self.audio_column != "audio_filepath":
            return None, None
        offset, duration = fields.get("offset", "").strip(), fields.get("duration", "").strip()
        return (
            parse_seconds(offset, "offset") if offset else None,
            # NeMo reads a duration of 0 as "to the end".
            (parse_seconds(duration, "duration") or None) if duration else None,
        )

    def _watch_splits(self, line: int, fields: Mapping[str, str], audio: str) -> None:
        """One manifest may mix train and test, by a column or by Hugging Face's folders."""
        split = fields.get("split", "")
        if not split and self.audio_column == "file_name":
            split = next(filter(names_a_split, re.split(r"[\\/]", audio)[:-1]), "")
        self._first_split = self._first_split or split
        if split and split != self._first_split and not self._warned_of_splits:
            self._warned_of_splits = True
            log.warning(
                "%s:%d: this manifest mixes the splits %r and %r, and all its rows are read. To "
                "keep them apart, give each split a manifest of its own.",
                *(self._file, line, self._first_split[:40], split[:40]),
            )
