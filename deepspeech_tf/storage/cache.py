"""The cache of whatever is slow to work out: durations, audio indexes, encoder states, progress.

A key names all that its entry depends on, so no entry is ever stale. Each is one file that appears
whole, so processes and hosts can share a folder without locks.
"""

import collections
import contextlib
import hashlib
import os
import shutil
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from deepspeech_tf.errors import UserError
from deepspeech_tf.storage.atomic import atomic_file

Stamp = tuple[str, int, int]
"""A file's name, size and modification time, which stand for its content in a key."""

_locks: dict[Path, threading.Lock] = collections.defaultdict(threading.Lock)
_failures: dict[Path, UserError] = {}


def stamp_of(path: str | Path, name: str | None = None) -> Stamp:
    """Of a file, or of the `name` that is stored in it. Raises OSError."""
    try:
        status = os.stat(path)
    except ValueError as error:
        raise OSError("Not a possible file name") from error
    return os.path.abspath(name or path), status.st_size, status.st_mtime_ns


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:24]


def cache_folder(name: str) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "deepspeech-tf", name)


class Cache:
    """A key is made of strings, numbers and tuples. Writing raises UserError if the disk fails."""

    def __init__(self, folder: str | Path, *, writes: bool = True) -> None:
        self.folder, self._writes = Path(folder), writes

    def __contains__(self, key: object) -> bool:
        return os.path.isfile(self._path(key))

    def get(self, key: object) -> dict[str, np.ndarray] | None:
        """The entry's arrays. One that fails its checksums is removed, to be made again."""
        try:
            with open(self._path(key), "rb") as file, np.load(file) as archive:
                return dict(archive)
        except OSError:
            return None
        except Exception:  # A damaged archive raises errors of many types.
            with contextlib.suppress(OSError):
                self._path(key).unlink()
            return None

    def put(self, key: object, **arrays: Any) -> None:
        if self._writes:
            with atomic_file(self._path(key), binary=True) as file:
                np.savez(file, **arrays)

    def array(self, key: object, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """For what is merely slow to compute again if it cannot be stored."""
        if entry := self.get(key):
            return entry["values"]
        values = compute()
        with contextlib.suppress(UserError):
            self.put(key, values=values)
        return values

    def copy_of(self, stamp: Stamp, kind: str, write: Callable[[IO[bytes]], None]) -> Path:
        """A large file that `write` makes from another, in place of any from its earlier content.

        Only one thread writes it, and a failure is not tried again.
        """
        path = self._path((stamp[0], kind)) / digest(stamp)
        with _locks[path]:
            if path in _failures:
                raise _failures[path].with_traceback(None)
            if not os.path.isfile(path):
                try:
                    with atomic_file(path, binary=True) as file:
                        write(file)
                except UserError as error:
                    _failures[path] = error
                    raise
                for outdated in set(path.parent.glob("[!.]*")) - {path}:
                    outdated.unlink(missing_ok=True)
        return path

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _path(self, key: object) -> Path:
        name = digest(key)
        return self.folder / name[:2] / name


def audio_cache() -> Cache:
    """Holds seek indexes and seekable copies of the files that are slow to seek in."""
    return Cache(cache_folder("audio"))
