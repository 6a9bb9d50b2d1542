"""The audio cache: seek indexes and seekable copies of files that are slow to seek in.

An entry is named by the file's path, size and time, so it is never stale.
"""

import collections
import contextlib
import functools
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np

from deepspeech_tf.errors import UserError
from deepspeech_tf.files import atomic_file, cache_folder

Stamp = tuple[str, int, int]
"""The name, size and modification time of some audio."""

# Part of every name. Raise it when what an entry holds changes.
_VERSION = 1
_ARRAYS_IN_MEMORY = 256

_locks: dict[Path, threading.Lock] = collections.defaultdict(threading.Lock)
_failures: dict[Path, UserError] = {}


def stamp_of(path: str, name: str | None = None) -> Stamp:
    """Of a file, or of the `name` that is stored in it. Raises OSError."""
    try:
        status = os.stat(path)
    except ValueError as error:
        raise OSError("Not a possible file name") from error
    return os.path.abspath(name or path), status.st_size, status.st_mtime_ns


def cached_file(stamp: Stamp, kind: str, write: Callable[[IO[bytes]], None]) -> Path:
    """The entry that `write` makes if it is missing. Raises UserError, and never retries."""
    name, size, time = stamp
    digest = hashlib.sha256(ascii((name, kind)).encode()).hexdigest()[:32]
    path = cache_folder("audio") / digest / f"v{_VERSION}-{size}-{time}"
    if os.path.isfile(path):
        return path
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
            for outdated in set(path.parent.glob("v*")) - {path}:
                outdated.unlink(missing_ok=True)
    return path


def remembered(stamp: Stamp | None, kind: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """A small array of integers. If the cache fails, it is computed again."""
    if stamp is None:
        return compute()
    if not (slot := _slot(stamp, kind)):
        with contextlib.suppress(Exception):  # A damaged archive raises errors of many types.
            path = cached_file(stamp, kind, lambda file: np.savez(file, values=compute()))
            with np.load(path) as entry:
                slot.append(entry["values"])
        slot += [] if slot else [compute()]
    return slot[0]


@functools.lru_cache(maxsize=_ARRAYS_IN_MEMORY)
def _slot(*_key: object) -> list[np.ndarray]:
    return []
