"""The work done so far, kept beside the output so that a stopped job can go on.

Each entry's key is a hash of all that its content depends on, so none can be stale.
"""

import contextlib
import hashlib
import importlib.metadata
import io
import json
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deepspeech_tf.artifacts.export_folder import find_version
from deepspeech_tf.config.decoding import DecoderConfig
from deepspeech_tf.config.inference.alignment import SegmentConfig
from deepspeech_tf.config.settings import part
from deepspeech_tf.data.duration_cache import DurationCache
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.long_audio.emissions import ClipRunner, Pending
from deepspeech_tf.inference.long_audio.timeline import thinned, widened
from deepspeech_tf.inference.segmenting.recordings import Segmented
from deepspeech_tf.inference.segmenting.spans import TextSpan

_FORMAT_VERSION = 2  # Raise it when the same inputs come to give other results.
_SECONDS_BETWEEN_SAVES = 2.0


class Journal:
    """Holds each finished recording's result, and the model's output for the one in hand."""

    def __init__(self, database: sqlite3.Connection, config: SegmentConfig) -> None:
        self._database, self._saved_at = database, -np.inf
        for table in ("results", "clips"):
            database.execute(f"CREATE TABLE IF NOT EXISTS {table} (key BLOB PRIMARY KEY, value)")
        model = _stamps(*sorted(find_version(config.export_dir).rglob("*")))
        self._model = _hash(_FORMAT_VERSION, importlib.metadata.version("deepspeech-tf"), model)
        decoder = vars(part(DecoderConfig, config)), _stamps(*filter(None, [config.lm_path]))
        self._job = _hash(self._model, decoder, config.max_duration, config.speech_only)

    def key(self, row: Utterance) -> bytes:
        return _hash(self._job, DurationCache.key(row), row.to_json())

    def get(self, key: bytes) -> Segmented | None:
        if (value := self._read("results", key)) is None:
            return None
        seconds, spans = json.loads(value)
        return Segmented(seconds, [TextSpan(*span) for span in spans])

    def put(self, key: bytes, result: Segmented) -> None:
        self._database.execute("DELETE FROM clips")
        self._write("results", key, json.dumps(result).encode())

    def get_clip(self, samples: np.ndarray) -> tuple[bytes, np.ndarray | None]:
        """A clip's key, and its thinned log-probabilities if they are here."""
        key = hashlib.sha256(self._model + samples.tobytes()).digest()
        value = self._read("clips", key)
        return key, None if value is None else np.load(io.BytesIO(value))

    def put_clip(self, key: bytes, log_probs: np.ndarray) -> None:
        np.save(value := io.BytesIO(), thinned(log_probs))
        self._write("clips", key, value.getvalue())

    def _read(self, table: str, key: bytes) -> bytes | None:
        found = self._database.execute(f"SELECT value FROM {table} WHERE key = ?", [key]).fetchone()
        return found[0] if found else None

    def _write(self, table: str, key: bytes, value: bytes) -> None:
        self._database.execute(f"REPLACE INTO {table} VALUES (?, ?)", [key, value])
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self._database.commit()
            self._saved_at = time.monotonic()


@contextlib.contextmanager
def open_journal(path: str, config: SegmentConfig) -> Iterator[Journal]:
    try:
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA auto_vacuum = FULL")
            try:
                yield Journal(database, config)
            finally:
                database.commit()
    except sqlite3.Error as error:
        raise UserError(
            f"Cannot keep the progress in {path} ({error}): check that the disk has room and that "
            "no other job has this --output_file, or remove that file to start afresh."
        ) from error


@dataclass(frozen=True)
class JournaledRunner:
    """Gives the model only the clips that the journal lacks."""

    runner: ClipRunner
    journal: Journal
    classes: int

    def submit(self, clips: Sequence[np.ndarray]) -> list[Pending]:
        found = [self.journal.get_clip(clip) for clip in clips]
        new = [clip for clip, (_, kept) in zip(clips, found, strict=True) if kept is None]
        running = iter(self.runner.submit(new))
        return [_Clip(self, key, next(running) if kept is None else kept) for key, kept in found]


@dataclass(frozen=True)
class _Clip:
    """Enters the journal when it is read, which happens in order and in the journal's thread."""

    owner: JournaledRunner
    key: bytes
    source: Pending | np.ndarray

    def result(self) -> np.ndarray:
        if isinstance(self.source, np.ndarray):
            return widened(self.source, self.owner.classes)
        self.owner.journal.put_clip(self.key, log_probs := self.source.result())
        return log_probs


def _stamps(*paths: str | Path) -> list[tuple[str, int, int]]:
    statuses = {os.path.abspath(path): os.stat(path) for path in paths if os.path.isfile(path)}
    return [(path, status.st_size, status.st_mtime_ns) for path, status in statuses.items()]


def _hash(*values: object) -> bytes:
    return hashlib.sha256(ascii(values).encode()).digest()
