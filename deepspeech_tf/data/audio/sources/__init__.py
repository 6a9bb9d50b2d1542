"""Where a row's audio is stored: in a file of its own, or in a shard as `SHARD#MEMBER`."""

import os
import re
from typing import IO, NamedTuple, Protocol

from deepspeech_tf.data.audio.sources.parquet import ParquetCell
from deepspeech_tf.data.audio.sources.tar import TAR_SUFFIXES, TarMember
from deepspeech_tf.storage.cache import Stamp, stamp_of
from deepspeech_tf.text.lines import open_regular_file

SHARD_SUFFIXES = (*TAR_SUFFIXES, ".parquet", ".arrow")

_END_OF_SHARD = re.compile(f"({'|'.join(map(re.escape, SHARD_SUFFIXES))})#", re.IGNORECASE)


class AudioSource(Protocol):
    """Both methods raise OSError, and `open` also AudioError."""

    def open(self) -> IO[bytes]:
        """The encoded audio, as a file that can seek."""

    def stamp(self) -> Stamp:
        """Changes whenever the audio may have. It reads nothing."""


def split_reference(audio: str) -> tuple[str, str] | None:
    """The shard and the member that `audio` names, unless it is the path of a file."""
    found = _END_OF_SHARD.search(audio)
    if not found or os.path.lexists(audio):
        return None
    return audio[: found.end() - 1], audio[found.end() :]


def source_of(audio: str) -> AudioSource:
    if not (reference := split_reference(audio)):
        return AudioFile(audio)
    return (TarMember if reference[0].lower().endswith(TAR_SUFFIXES) else ParquetCell)(*reference)


class AudioFile(NamedTuple):
    path: str

    def open(self) -> IO[bytes]:
        return open_regular_file(self.path)

    def stamp(self) -> Stamp:
        return stamp_of(self.path)
