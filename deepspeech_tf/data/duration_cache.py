"""Durations and hashes measured earlier, so that a restart does not decode the corpus again."""

import contextlib
import hashlib
import logging
import os
import time
from pathlib import Path

import numpy as np

from deepspeech_tf.data.audio.sources import source_of
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.files import atomic_file

log = logging.getLogger(__name__)

# Part of the file's name. Raise it when decoding changes what a clip measures or whether it passes.
_FORMAT_VERSION = 2
_SECONDS_BETWEEN_SAVES = 60.0


class DurationCache:
    """The clips of one corpus that decoded well. A cache that fails is only a cache that misses."""

    def __init__(self, folder: str | Path, corpus: str, *, writes: bool) -> None:
        name = f"durations-v{_FORMAT_VERSION}-{_hash(os.path.abspath(corpus)):016x}.npz"
        self._path, self._writes = Path(folder, name), writes
        self._unused: dict[int, tuple[float, bytes]] = {}
        self._used: dict[int, tuple[float, bytes]] = {}
        self._has_news, self._saved_at = False, time.monotonic()
        # A damaged archive raises errors of many types, and its checksums catch the rest.
        with contextlib.suppress(Exception), open(self._path, "rb") as file, np.load(file) as saved:
            self._unused = dict(zip(saved["keys"].tolist(), saved["clips"].tolist(), strict=True))

    @staticmethod
    def key(row: Utterance) -> int | None:
        """Stands for the span and for the file's path, size and time. None if there is no file."""
        try:
            return _hash(*source_of(row.audio).stamp(), *row.part)
        except OSError:
            return None

    def get(self, key: int) -> float | None:
        if key in self._unused:
            self._used[key] = self._unused.pop(key)
        return self._used[key][0] if key in self._used else None

    def audio_hashes(self, key: int) -> bytes:
        """Of a clip that `get` has found."""
        return self._used[key][1]

    def put(self, key: int, seconds: float, audio_hashes: bytes = bytes(16)) -> None:
        self._used[key], self._has_news = (seconds, audio_hashes), True
        # A job that is killed while it checks a large corpus then goes on from about there.
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        """Store the clips that this run has asked for or measured, and forget the others."""
        if self._writes and self._has_news:
            keys = np.fromiter(self._used.keys(), np.uint64)
            clips = np.fromiter(self._used.values(), [("seconds", "<f8"), ("hashes", "V16")])
            try:
                with atomic_file(self._path, binary=True) as file:
                    np.savez(file, keys=keys, clips=clips)
            except UserError as error:
                log.debug("The checks of the corpus are not cached. %s", error)
        self._has_news, self._saved_at = False, time.monotonic()


def _hash(*values: object) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(values).encode(), digest_size=8).digest())
