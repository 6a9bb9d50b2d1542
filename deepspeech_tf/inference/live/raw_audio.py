"""Reading headerless samples from a pipe."""

import io
from collections.abc import Iterator

import numpy as np

from deepspeech_tf.errors import UserError

_FILE_SIGNATURES = (b"RIFF", b"RF64", b"fLaC", b"OggS", b"NIST", b"FORM", b"ID3\x03", b"ID3\x04")
_READ_BYTES = 1 << 16


class RawAudio:
    """Blocks of little-endian 16-bit samples, as soon as they arrive.

    Ctrl-C while waiting ends the blocks and sets `interrupted`: it is how a live recording ends.
    """

    def __init__(self, pipe: io.BufferedIOBase) -> None:
        self._pipe = pipe
        self.interrupted = False

    def __iter__(self) -> Iterator[np.ndarray]:
        try:
            data = self._pipe.read(4)
            if data in _FILE_SIGNATURES:
                raise UserError(
                    "Standard input holds an audio file, and - reads raw 16-bit samples: give "
                    "the file's path, or have the sender write raw audio (ffmpeg -f s16le -ac 1)."
                )
            while True:
                whole = len(data) // 2
                yield np.frombuffer(data, "<i2", whole)
                if not (more := self._pipe.read1(_READ_BYTES)):
                    return
                data = data[2 * whole :] + more
        except KeyboardInterrupt:
            self.interrupted = True
