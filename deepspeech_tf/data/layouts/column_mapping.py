"""Rows with named fields, from a table or from JSON: which name holds what."""

import dataclasses
import functools
import logging
import os
import re
import sys
from collections.abc import Mapping, Sequence

from deepspeech_tf.data.layouts.paths import (
    FileFinder,
    folders_around,
    in_nemo_shard,
    names_a_split,
)
from deepspeech_tf.data.layouts.probing import parse_channel, rate_and_channels
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault, find_audio
from deepspeech_tf.data.layouts.times import TimeColumns
from deepspeech_tf.data.layouts.transcript_files import read_transcript, text_or_its_file
from deepspeech_tf.data.settings import ReadingConfig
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
_TEXT_FILE_NAMES = ("transcript_path", "transcript_file", "text_path", "text_file", "text_filepath")
_SPEECHBRAIN_TEXT_NAMES = ("wrd", "words")
SPEAKER_NAMES = ("client_id", "speaker", "speaker_id", "spk_id")
CHANNEL_NAMES = ("channel", "channel_selector")
# SpeechBrain's stand-in for the corpus's folder.
_PLACEHOLDER = re.compile(r"(?:\$?\{\w+\}|\$\w+)[\\/]+")
# Layouts that fix both names, so that further text columns beside them are not ambiguous.
_FIXED_TEXT_NAMES = {
    "wav_filename": "transcript",
    "audio_filepath": "text",
    "wav_path": "transcript_path",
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
    asked, last = (
        [column_name(config.text_column or "")],
        _SPEECHBRAIN_TEXT_NAMES * ("wav" in names),
    )
    for group in (asked, fixed, _TEXT_NAMES, _TEXT_FILE_NAMES[:1], _TEXT_FILE_NAMES, last):
        if found := [name for name in names if name and name in group]:
            return found
    return []


def the_column(role: str, names: Sequence[str], place: str, config: ReadingConfig) -> str:
    found = (text_columns if role == "text" else audio_columns)(names, config)
    what, usual = ("transcript", "transcript") if role == "text" else ("audio", "wav_filename")
    flag = f"--{role}_column"
    if not found and role == "text" and not (config.needs_text or config.text_column):
        return ""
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
        self._file, self._config = file, config
        self.audio_column = the_column("audio", names, f"{file}:{line}", config)
        self._text_column = the_column("text", names, f"{file}:{line}", config)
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
        elif self.audio_column == "audio_file":  # As in Common Voice Spontaneous Speech.
            folders.append(os.path.join(folder, "audios"))
        self._audio_finder, self._text_finder = FileFinder(folders, suffixes), FileFinder(folders)
        self._rooted_finder = FileFinder(folders_around(folder))
        self._times = TimeColumns(f"{file}:{line}", names, self.audio_column, config.time_unit)
        self._channel_column = next((name for name in CHANNEL_NAMES if name in names), "")
        self._warned_of_channel = False

    def build(self, line: int, fields: Mapping[str, str]) -> Row:
        audio = fields.get(self.audio_column, "").strip()
        split = self._split(fields, audio)
        if "shard_id" in fields:
            audio = in_nemo_shard(self._file, fields["shard_id"], audio)
        try:
            audio = self._find(audio)
            speaker = next((fields[name] for name in SPEAKER_NAMES if name in fields), "")
            offset, duration = self._times.span(fields, audio)
            text = self._text(fields, audio)
        except RowFault as fault:
            return dataclasses.replace(fault.at(self._file, line, audio), split=split)
        speaker = sys.intern(speaker.strip())
        channel = self._channel(line, fields, audio) if self._channel_column else None
        about = speaker, channel, split, is_model_labelled(fields)
        return Utterance(audio, text, self._file, line, offset, duration, *about)

    def finds(self, name: str) -> bool:
        return os.path.isfile(self._audio_finder.find(name))

    def _find(self, name: str) -> str:
        if (root := _PLACEHOLDER.match(name)) and not self.finds(name):
            return self._rooted_finder.find(name[root.end() :])
        return find_audio(self._audio_finder, name)

    def _text(self, fields: Mapping[str, str], audio: str) -> str:
        name, encoding = self._text_column, self._config.text_encoding
        if not (self._config.needs_text or (name and fields.get(name))):
            return ""
        if name not in fields:
            raise RowFault(f"the row has no {name}", "add it, or remove the row", "missing_text")
        if name in _TEXT_FILE_NAMES:
            return read_transcript(self._text_finder.find(fields[name].strip()), encoding)
        return text_or_its_file(fields[name], audio, self._text_finder, encoding)

    def _channel(self, line: int, fields: Mapping[str, str], audio: str) -> int | None:
        name = fields.get(self._channel_column, "").strip()
        channel = parse_channel(name)
        if channel is None and name not in ("", "-1", "average"):
            # Not a fault, because the column may name a broadcaster or a kind of microphone.
            why = "is not a number from 0, A or B, or left or right, so all channels are mixed"
        elif channel and (rate_and_channels(audio) or (0, 0))[1] == 1:
            # Clips that were cut from one side of a call keep the name of that side.
            why = "is named for mono audio, whose one channel is read"
        else:
            return channel
        if not self._warned_of_channel:
            self._warned_of_channel = True
            log.warning("%s:%d: the channel %r %s.", self._file, line, name[:40], why)
        return None

    def _split(self, fields: Mapping[str, str], audio: str) -> str:
        """One manifest may mix train and test, by a column or by Hugging Face's folders."""
        split = fields.get("split", "").strip()
        if not split and self.audio_column == "file_name":
            split = next(filter(names_a_split, re.split(r"[\\/]", audio)[:-1]), "")
        return sys.intern(split)


def is_model_labelled(fields: Mapping[str, str]) -> bool:
    return fields.get("labelled_by", "").strip().casefold() == "model"
