"""Writing files so that a reader sees the old content or the new, never a part."""

import contextlib
import errno
import fnmatch
import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import filelock

from deepspeech_tf.errors import UserError

_PARTIAL_SUFFIX = ".partial"
_LOCK, _CONTENT = "lock", "content"
_CROWDED_ENTRIES = 1000
_swept_crowded_folders: set[Path] = set()
# TensorFlow's errors have no number.
_EITHER_CURE = "Free some disk space, or choose a place that you can write to"
_WRITE_CURES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Free some disk space"),
    errno.ENAMETOOLONG: "Use a shorter name",
}
if sys.platform == "win32":
    _WRITE_CURES[errno.EACCES] = "Close any program that has it open, or choose another place"


class FileKept(Exception):
    """Nothing was written, because a file that may not be replaced has the name."""


@contextlib.contextmanager
def atomic_file(
    path: str | Path, *, binary: bool = False, may_replace: Callable[[], bool] = lambda: True
) -> Iterator[IO[Any]]:
    """Open a file that takes the name `path` only once it is whole and on disk.

    Text is UTF-8 with newlines as written. Missing folders are made. `may_replace` is asked at the
    last moment, and if it says no and the name is taken, FileKept is raised.
    """
    path = Path(path)
    options: dict[str, Any] = {"mode": "wb"}
    if not binary:
        options = {"mode": "w", "encoding": "utf-8", "newline": "", "errors": "backslashreplace"}
    with explain_write_errors(path):
        if path.exists() and not path.is_file():
            # A device or a pipe, such as /dev/stdout, must not be replaced.
            with open(path, **options) as file:
                yield file
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial_path(path.parent) as partial:
            with open(partial, **options) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            publish(partial, path, replace=may_replace())


@contextlib.contextmanager
def partial_path(folder: Path) -> Iterator[Path]:
    """A hidden path under `folder` to build a file or folder at. What is not published goes."""
    _remove_abandoned_partials(folder)
    # On Windows, a file from one of tempfile's folders would stay closed to other users.
    partial = folder / f".{secrets.token_hex(6)}{_PARTIAL_SUFFIX}"
    partial.mkdir()
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, partial, ignore_errors=True)
        with contextlib.suppress(OSError):  # Where nothing can be locked, nothing is swept.
            stack.enter_context(filelock.FileLock(partial / _LOCK))
        yield partial / _CONTENT


def _remove_abandoned_partials(folder: Path) -> None:
    """Clear what killed commands left: content whose writer no longer holds its lock."""
    if folder in _swept_crowded_folders:
        return
    with contextlib.suppress(OSError):  # A drop box can be written to, though not listed.
        names = os.listdir(folder)
        if len(names) > _CROWDED_ENTRIES:  # Listing it for each new file would be quadratic.
            _swept_crowded_folders.add(folder)
        for partial in map(folder.joinpath, fnmatch.filter(names, f".*{_PARTIAL_SUFFIX}")):
            if (partial / _CONTENT).exists() and not partial.is_symlink():
                with contextlib.suppress(OSError), filelock.FileLock(partial / _LOCK, timeout=0):
                    shutil.rmtree(partial)


def publish(partial: Path, path: Path, *, replace: bool = True) -> None:
    """Rename a finished file or folder into place, so that the rename survives a power cut."""
    if replace:
        os.replace(partial, path)
    else:
        _publish_new(partial, path)
    with contextlib.suppress(OSError):  # Some network file systems cannot sync a folder.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _publish_new(partial: Path, path: Path) -> None:
    try:
        try:
            os.link(partial, path)
        except OSError:  # FAT has no hard links, so there an empty file claims the name.
            path.touch(exist_ok=False)
            os.replace(partial, path)
    except FileExistsError:
        raise FileKept(path) from None


@contextlib.contextmanager
def explain_write_errors(path: str | Path) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a message that names `path`."""
    try:
        yield
    except OSError as error:
        unknown = "Choose a place that you can write to" if error.errno else _EITHER_CURE
        cure = _WRITE_CURES.get(error.errno or 0, unknown)
        raise UserError(
            f"Cannot write {path}: {error.strerror or error}. {cure}. Files written earlier are "
            "whole."
        ) from error


def write_text(path: str | Path, text: str) -> None:
    with atomic_file(path) as file:
        file.write(text)
