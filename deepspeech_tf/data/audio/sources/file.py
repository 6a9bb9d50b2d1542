"""Audio in a file of its own."""

from typing import IO, NamedTuple

from deepspeech_tf.data.audio.cache import Stamp, stamp_of
from deepspeech_tf.text.lines import open_regular_file


class AudioFile(NamedTuple):
    path: str

    def open(self) -> IO[bytes]:
        return open_regular_file(self.path)

    def stamp(self) -> Stamp:
        return stamp_of(self.path)
